// Teaches an image classifier from an ONNX file new classes, from a folder of pictures with a subfolder for each.

#include <ebb/ebb.hpp>
#include <ebb/onnx.hpp>

#include "support/flags.hpp"
#include "support/main.hpp"

using namespace ebb;
using namespace examples;
namespace fs = std::filesystem;

namespace {

struct Settings {
    fs::path model, data, out = "out/finetune";
    std::string cut, pixels = "auto";
    Index epochs = 5, frozen_epochs = 1, batch = 32, side = 224;
    double lr = 1e-3;
    std::uint64_t seed = 1;
    ImageFolderOptions folder;
};

Settings read_settings(int argc, char** argv) {
    Settings s;
    int background = 255;
    Flags flags("Puts a new head on an image classifier from an ONNX file, and trains it on a folder of pictures.");
    flags.add("--model", s.model, "The ONNX file, with one input: [batch, channels, height, width]")
        .add("--data", s.data, "A folder of JPEG or PNG files, with a subfolder for each class")
        .add("--cut", s.cut, "The value that feeds the new head; otherwise the one that fed the old")
        .add("--pixels", s.pixels,
             "How the model wants them: from 0 to 1, or as for ImageNet; auto takes that for colour",
             {"auto", "unit", "imagenet"})
        .add("--side", s.side, "The pictures' height and width, where the file leaves them free",
             {.min = 1, .max = 4096})
        .add("--white-level", s.folder.image.white_level, "The level that is white in 16-bit pictures",
             {.min = 0, .max = 65535})
        .add("--background", background, "The grey behind what is transparent", {.min = 0, .max = 255})
        .add("--allow-padding", s.folder.image.allow_padding, "Read JPEGs that have bytes left over after their pixels")
        .add("--allow-skipping", s.folder.allow_skipping, "Leave out pictures that are not JPEG or PNG")
        .add("--epochs", s.epochs, "Passes through the data, in all", {.min = 1, .max = 1e6})
        .add("--frozen-epochs", s.frozen_epochs, "Of those, the first that train only the head", {.min = 0})
        .add("--batch", s.batch, "Pictures in a step", {.min = 1, .max = 1e6})
        .add("--lr", s.lr, "The head's learning rate; the rest gets a tenth", {.min = 1e-12})
        .add("--seed", s.seed, "Seeds the head, the order and the pictures that are held out")
        .add("--out", s.out, "The folder for the new model and the metrics");
    flags.parse(argc, argv);
    if (s.model.empty() || s.data.empty()) throw Error("expected --model and --data; --help says what they are");
    if (flags.given("--background")) s.folder.image.background = background;
    return s;
}

/// Some of a folder's pictures, as the model wants them. It is a data set for `batches`.
struct Pictures {
    Index size() const { return std::ssize(rows); }
    LabelledImages batch(std::vector<Index> some) const {
        for (Index& row : some) row = rows[row];
        const auto [images, labels] = folder.batch(some);
        return {as_imagenet ? normalize_images(images, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})
                            : cast(images, f32) / 255,
                labels};
    }

    const ImageFolder& folder;
    std::vector<Index> rows;
    bool as_imagenet;
};

ImageFolder open_folder(const Settings& s, const OnnxModel& net) {
    const Shape shape = net.inputs().size() == 1 ? net.inputs()[0].shape.value_or(Shape{}) : Shape{};
    if (shape.rank() != 4)
        throw Error(fmt::format("--model: expected one input of four axes, got the shape {}", shape));
    const auto length = [&](Index axis, Index otherwise) { return shape[axis] > 0 ? shape[axis] : otherwise; };
    ImageFolderOptions options = s.folder;
    options.height = length(2, s.side);
    options.width = length(3, s.side);
    options.channels = static_cast<int>(length(1, 3));
    return ImageFolder(s.data, options);
}

/// Sets aside any run in `--out`. If its model is the one to start from, that stays too, with what belongs to it.
void start_run(const Settings& s) {
    const auto files_of = [](const fs::path& model) {
        return Paths{model, model.string() + ".data", model.parent_path() / "classes.csv"};
    };
    RunFolder(s.out).start_run(with_pictures(s.out, files_of(s.out / "model.onnx")), {.inputs = files_of(s.model)});
}

LossWithMetrics loss_of(const Chain& model, const LabelledImages& batch) {
    const Tensor logits = model(batch.images);
    return {cross_entropy(logits, batch.labels), {{"accuracy", accuracy(logits, batch.labels)}}};
}

void finetune(const Settings& s) {
    seed(s.seed);
    prepare_output(s.out);
    const OnnxModel net = load_onnx(s.model), body = s.cut.empty() ? net.without_head() : net.cut(s.cut);
    const ImageFolder folder = open_folder(s, net);
    if (folder.size() < 5) throw Error(fmt::format("--data: expected at least 5 pictures, got {}", folder.size()));

    const std::vector<Index> order = permutation(folder.size()).to_vector<Index>();
    const auto first_held_out = order.end() - folder.size() / 5;
    const bool as_imagenet = s.pixels == "auto" ? folder.batch({0}).images.shape(1) == 3 : s.pixels == "imagenet";
    const Pictures train{folder, {order.begin(), first_held_out}, as_imagenet},
        test{folder, {first_held_out, order.end()}, as_imagenet};

    const Tensor example = train.batch({0}).images;
    eval_mode(body);
    const Chain model{body, Flatten{}, Dense{body(example).size(), folder.classes().size()}};
    fmt::print("{}\n{} pictures to train on and {} held out\n", model, train.size(), test.size());

    Adam opt{s.lr};
    opt.add_group(body, {.lr = s.lr / 10});
    start_run(s);
    MetricsLog log(s.out);
    Index logged = 0;
    const auto after_epoch = [&](const History& history) {
        for (; logged < history.steps(); ++logged) log.add(logged + 1, {{"loss", history.step_losses()[logged]}});
        log.add(logged, {{"accuracy", history["held_out_accuracy"].back()}});
        if (history.size() == s.frozen_epochs) unfreeze(body);
    };
    s.frozen_epochs > 0 ? freeze(body) : unfreeze(body);
    const History history =
        fit(model, opt, loss_of, batches(train, s.batch, {.prefetch = true}), batches(test, 32, {.shuffle = false}),
            {.epochs = s.epochs, .after_epoch = after_epoch, .validation_name = "held_out"});

    save_onnx(s.out / "model.onnx", model, example);
    write_csv(s.out / "classes.csv", Table().add("class", folder.classes()));
    fmt::print("the model, its classes and the metrics are in {}\nheld-out accuracy {:.2f}%\n", s.out.string(),
               100 * history["held_out_accuracy"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_main([&] { finetune(read_settings(argc, argv)); });
}
