#ifdef EBB_WITH_ONNX

#include <ebb/ebb.hpp>
#include <ebb/onnx.hpp>

#include "training.hpp"

using namespace ebb;

TEST_CASE("the examples write ONNX files, and finetune teaches one new classes") {
    const TemporaryFolder folder;
    const LabelledImages digits = load_mnist(EBB_SAMPLE_DATA).test;
    const Outcome trained = succeed(folder, "mlp", {"--epochs", "1", "--onnx", "files/mlp.onnx"});
    const Tensor logits = load_onnx(folder / "files/mlp.onnx")(unsqueeze(cast(digits.images, f32), 1) / 255);
    CHECK_THAT(100 * accuracy(logits, digits.labels), WithinAbs(number_after(trained.last_line(), "accuracy "), 0.11));

    succeed(folder, "vae", {"--epochs", "1", "--onnx", "vae.onnx"});
    CHECK(load_onnx(folder / "vae.onnx").run({zeros({3, 784})})[0].shape() == Shape{3, 20});
    succeed(folder, "gpt", {"--steps", "1", "--length", "1", "--onnx", "gpt.onnx"});
    CHECK(load_onnx(folder / "gpt.onnx")(zeros({3, 5}, i64)).shape(1) == 5);
    check_refusal(run(folder, "mlp", {"--onnx", "files"}), "--onnx: cannot write files");

    for (Index i = 0; i < digits.size(); i += 3) {
        const std::filesystem::path kind = folder / (digits.labels[i] < 5 ? "pictures/low" : "pictures/high");
        std::filesystem::create_directories(kind);
        write_png(kind / fmt::format("{}.png", i), row(digits.images, i));
    }
    const Outcome tuned =
        succeed(folder, "finetune", {"--model", "files/mlp.onnx", "--data", "pictures", "--lr", "0.01"});
    CHECK(number_after(tuned.last_line(), "held-out accuracy ") > 75);
    CHECK(load_onnx(folder / "out/finetune/model.onnx")(zeros({3, 1, 28, 28})).shape() == Shape{3, 2});
    CHECK(file_bytes(folder / "out/finetune/classes.csv") == "class\nhigh\nlow\n");

    const std::string model = file_bytes(folder / "out/finetune/model.onnx");
    const Arguments again{"--model", "out/finetune/model.onnx", "--data", "pictures", "--epochs", "1"};
    check_refusal(run(folder, "finetune", again + Arguments{"--lr", "1e38"}), "try a lower --lr");
    CHECK((file_bytes(folder / "out/finetune/model.onnx") == model));
    succeed(folder, "finetune", again);
    CHECK((file_bytes(folder / "out/finetune/earlier-1/model.onnx") == model));
    CHECK(read_csv(folder / "out/finetune/earlier-1/metrics.csv").size() > 5);
    check_refusal(run(folder, "finetune", {"--model", "vae.onnx", "--data", "pictures"}),
                  "--model: expected one input of four axes");
}

#endif
