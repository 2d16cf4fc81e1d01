// Trains the MLP on the digits in a folder, and fails unless it learns. It uses each library behind ebb, so that one
// missing from a package shows: zlib to read, oneDNN to multiply, and those for pictures and archives.

#include <fmt/format.h>

#include <ebb/ebb.hpp>

#ifdef WITH_onnx
#include <ebb/onnx.hpp>
#endif
#ifdef WITH_pretrained
#include <ebb/pretrained.hpp>
#include <fstream>
#endif

using namespace ebb;

namespace {

Tensor pixels(const Tensor& images) { return reshape(cast(images, f32), {images.shape()[0], 784}) / 255.0; }

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        fmt::print(stderr, "usage: train_mlp MNIST_FOLDER\n");
        return 2;
    }
    seed(1);
    const Mnist mnist = load_mnist(argv[1]);
    Chain model{Dense{784, 256, relu}, Dense{256, 128, relu}, Dense{128, 10}};
    Adam optimiser{1e-3};

    for (int epoch = 0; epoch < 3; ++epoch) {
        for (const LabelledImages& batch : batches(mnist.train, 128)) {
            const auto loss = [&](const Chain& m) { return cross_entropy(m(pixels(batch.images)), batch.labels); };
            optimiser.step(model, gradient(loss, model));
        }
    }

    write_png("weights.png", model.at<Dense>(0).weight);
    write_npz("weights.npz", {{"picture", read_image("weights.png")}});
#ifdef WITH_onnx
    save_onnx("model.onnx", model, zeros({1, 784}));
    model = Chain{load_onnx("model.onnx")};
#endif
#ifdef WITH_pretrained
    std::ofstream("tokenizer.json") << R"({"model": {"vocab": {"a": 0, "aa": 1}, "merges": ["a a"]}})";
    if (load_tokenizer(".").encode("aaa").size() != 2) return 1;
#endif
    const Tensor is_right = argmax(model(pixels(mnist.test.images)), 1) == mnist.test.labels;
    const double accuracy = value(mean(cast(is_right, f64)));
    fmt::print("test accuracy {:.2f}%\n", 100 * accuracy);
    return accuracy > 0.85 ? 0 : 1;
}
