// Classifies handwritten digits with a multilayer perceptron or with LeNet, in either parameter style.

#include <algorithm>
#include <ebb/ebb.hpp>

#include "support/digits.hpp"
#include "support/onnx.hpp"
#include "support/plot.hpp"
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

Real loss_of(const Chain& model, const Tensor& images, const Tensor& labels) {
    return cross_entropy(model(pixels(images)), labels);
}

// `world.value_and_gradient(f, model, batch...)` is `value_and_gradient`, with the batch shared among any MPI ranks.

/// The loss is a function of the model, and its gradient is another `Chain`.
double explicit_step(World& world, const Chain& model, Adam& opt, const LabelledImages& batch) {
    const auto [loss, g] = world.value_and_gradient(loss_of, model, batch.images, batch.labels);
    opt.step(model, g);
    return loss;
}

/// The loss captures the model, and its gradient is a `Grads` for a registry of parameters.
double implicit_step(World& world, const Chain& model, Adam& opt, const LabelledImages& batch) {
    const Params ps = params(model);
    const auto closure = [&](const Tensor& images, const Tensor& labels) { return loss_of(model, images, labels); };
    const auto [loss, gs] = world.value_and_gradient(closure, ps, batch.images, batch.labels);
    opt.step(ps, gs);
    return loss;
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
    save_plots(path, {history.loss_curves("Cross-entropy", "test_loss"), accuracies});
}

void train(World& world, int argc, char** argv) {
    TrainingOptions options{.epochs = 5, .batch = 128, .out = "out/mlp"};
    std::string architecture = "mlp", style = "explicit";
    Flags flags("Trains a classifier of handwritten digits.");
    options.add_to(flags, digits_help);
    flags.add("--model", architecture, "The network; lenet starts from --batch 64 and --lr 0.002, and lowers its rate",
              {"mlp", "lenet"});
    flags.add("--style", style, "How gradients are taken; the result is the same", {"explicit", "implicit"});
    OnnxFile onnx(flags, "the classifier, for [batch, 1, 28, 28] pixels from 0 to 1,");
    flags.parse(argc, argv);
    onnx.require_possible();
    options.more_outputs = onnx.outputs();
    if (architecture == "lenet" && !flags.given("--batch")) options.batch = 64;
    if (architecture == "lenet" && !flags.given("--lr")) options.lr = 2e-3;

    DigitTraining training(world, flags, options);
    training.pin("--model", architecture);
    Chain model = architecture == "lenet" ? lenet() : perceptron();
    Adam opt{options.lr};
    training.start(model, opt);
    fmt::print("{}\n", model);

    const auto step = style == "explicit" ? explicit_step : implicit_step;
    auto loader = batches(training.data().train, options.batch, {.seed = options.seed});
    loader.seek(opt.steps());
    while (training.next_period()) {
        for (const LabelledImages& batch : loader) {
            const double loss = step(world, model, opt, batch);
            if (architecture == "lenet") opt.set_lr(0.9993 * opt.lr());  // halves every 1,000 steps
            training.end_step(loss);
        }
        training.end_epoch([&](const Tensor& images, const Tensor& labels) -> Metrics {
            const Tensor logits = model(pixels(images));
            return {{"test_loss", value(cross_entropy(logits, labels))}, {"test_accuracy", accuracy(logits, labels)}};
        });
    }

    if (!world.is_root()) return;
    onnx.save(model, zeros({1, 1, 28, 28}));
    draw_curves(options.out / "curves.png", training.history());
    draw_mistakes(options.out / "mistakes.png", model, training.data().test);
    fmt::print("pictures, metrics and weights are in {}\n", options.out.string());
    fmt::print("test accuracy {:.2f}%\n", 100 * training.history()["test_accuracy"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { train(world, argc, argv); });
}
