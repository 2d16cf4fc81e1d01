#include <ebb/io.hpp>
#include <ebb/nn.hpp>
#include <ebb/onnx.hpp>
#include <thread>

#include "core/common.hpp"
#include "support/files.hpp"

TEST_CASE("threads serve one imported model") {
    const OnnxModel net = load_onnx(EBB_FIXTURES "/onnx/resnet_script17.onnx");
    const Tensor x = read_npy(EBB_FIXTURES "/onnx/resnet_x.npy");
    std::array<Tensor, 2> served;
    std::thread other([&] { served[0] = net(x); });
    served[1] = net(x);
    other.join();
    for (const Tensor& logits : served) CHECK(relative_error(logits, net(x)) < 1e-6);
}

TEST_CASE("an export refuses a model that computes on another thread") {
    const TemporaryFolder folder;
    const auto elsewhere = [](T x) {
        Tensor y;
        std::thread([&] { y = exp(x); }).join();
        return y;
    };
    CHECK_THROWS_WITH(save_onnx(folder / "model.onnx", elsewhere, zeros({1, 4}), {.free_batch = false}),
                      ContainsSubstring("changes from run to run"));
}
