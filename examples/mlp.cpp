// Classifies handwritten digits with a multilayer perceptron or with LeNet, in either parameter style.

#include <algorithm>
#include <ebb/ebb.hpp>

#include "support/curves.hpp"
#include "support/digits.hpp"
#include "support/onnx.hpp"
#include "support/ranks.hpp"

using namespace ebb;
using namespace examples;

namespace {

Chain perceptron() { return {Flatten{}, Dense{784, 256, relu}, Dense{256, 128, relu}, Dense{128, 10}}; }

Chain lenet() {
    return {Conv2d{1, 6, 5, relu, {.padding = 2, .init = kaiming_uniform}},
            MaxPool2d{2},
            Conv2d{6, 16, 5, relu, {.init = kaiming_uniform}},
            MaxPool2d{2},
            Flatten{},
            Dense{400, 120, relu},
            Dense{120, 84, relu},
            Dense{84, 10}};
}

/// The data stays in bytes, and only a batch at a time becomes floats from 0 to 1.
Tensor pixels(const Tensor& images) { return reshape(cast(images, f32), {-1, 1, 28, 28}) / 255; }

Real loss_of(const Chain& model, const LabelledImages& batch) {
    return cross_entropy(model(pixels(batch.images)), batch.labels);
}

LossWithMetrics loss_and_accuracy(const Chain& model, const LabelledImages& batch) {
    const Tensor logits = model(pixels(batch.images));
    return {cross_entropy(logits, batch.labels), {{"accuracy", accuracy(logits, batch.labels)}}};
}

/// The test images on which the model was most surely wrong.
void draw_mistakes(const std::filesystem::path& path, const Chain& model, const LabelledImages& test) {
    std::vector<Tensor> parts;
    for (const Tensor& images : batches(test.images, 250, {.shuffle = false})) parts.push_back(model(pixels(images)));
    const Tensor logits = concat(parts), guesses = argmax(logits, 1);
    const Tensor losses = cross_entropy(logits, test.labels, {.reduction = Reduction::none});

    std::vector<Index> wrong;
    for (Index i = 0; i < test.size(); ++i) {
        if (guesses[i] != test.labels[i]) wrong.push_back(i);
    }
    std::sort(wrong.begin(), wrong.end(), [&](Index a, Index b) { return losses[a] > losses[b]; });
    wrong.resize(std::min<std::size_t>(wrong.size(), 40));

    GridOptions grid{.title = "Worst mistakes"};
    for (const Index i : wrong)
        grid.captions.push_back(fmt::format("{} as {}", value(test.labels[i]), value(guesses[i])));
    save_grid(path, squeeze(pixels(gather(test.images, wrong)), 1), grid);
}

void draw_curves(const std::filesystem::path& path, const History& history) {
    const Tensor percent = 100 * tensor(history["test_accuracy"]);
    Plot accuracies{{.title = "Test accuracy", .x_label = "epoch", .y_label = "%"}};
    accuracies.line(history["epoch"], percent, {.colour = orange})
        .points(history["epoch"], percent, {.colour = orange});
    save_plots(path, {loss_curves(history, "Cross-entropy", "test_loss"), accuracies});
}

void train(World& world, int argc, char** argv) {
    RunSettings settings{.epochs = 5, .batch = 128, .out = "out/mlp"};
    std::string architecture = "mlp", style = "explicit";
    Flags flags("Trains a classifier of handwritten digits.");
    settings.add_to(flags, digits_help);
    flags.add("--model", architecture, "The network; lenet starts from --batch 64 and --lr 0.002, and lowers its rate",
              {"mlp", "lenet"});
    flags.add("--style", style, "How gradients are taken; the result is the same", {"explicit", "implicit"});
    OnnxFile onnx(flags, "the classifier, for [batch, 1, 28, 28] pixels from 0 to 1,");
    flags.parse(argc, argv);
    onnx.require_possible();
    if (architecture == "lenet" && !flags.given("--batch")) settings.batch = 64;
    if (architecture == "lenet" && !flags.given("--lr")) settings.lr = 2e-3;

    Run run(world, flags, settings);
    const Mnist digits = load_digits(settings.data);
    run.pin("--model", architecture);
    run.pin_data(digits.train.labels);
    Chain model = architecture == "lenet" ? lenet() : perceptron();
    Adam opt{settings.lr};
    FitOptions options = run.fit_options(onnx.outputs());
    options.epochs = settings.epochs;
    options.schedule = run.rate(opt, architecture == "lenet" ? 0.9993 : 1);  // LeNet's halves every 1,000 steps.
    options.validation_name = "test";
    fmt::print("{}\n", model);

    auto loader = batches(digits.train, settings.batch, {.seed = settings.seed});
    const auto test = [&] { return evaluate(model, loss_and_accuracy, batches(digits.test, 250), {.world = &world}); };
    // Explicit: the loss is a function of the model. Implicit: it captures the model, and `fit` gets the parameters.
    const auto closure = [&](const LabelledImages& batch) { return loss_of(model, batch); };
    const History history = style == "explicit" ? fit(model, opt, loss_of, loader, test, options)
                                                : fit(params(model), opt, closure, loader, test, options);
    exit_if_interrupted(history);

    if (!world.is_root()) return;
    onnx.save(model, zeros({1, 1, 28, 28}));
    draw_curves(settings.out / "curves.png", history);
    draw_mistakes(settings.out / "mistakes.png", model, digits.test);
    fmt::print("pictures, metrics and weights are in {}\n", settings.out.string());
    fmt::print("test accuracy {:.2f}%\n", 100 * history["test_accuracy"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { train(world, argc, argv); });
}
