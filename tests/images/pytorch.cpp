// The layers against PyTorch's, in both dtypes and both styles. fixtures/images.py made the numbers.

#include "nn/support.hpp"
#include "support/reference.hpp"

using namespace ebb;

namespace {

void check_twin(const std::string& name, const AnyLayer& layer) {
    for (const DType dtype : {f64, f32}) {
        testing::Reference torch("images", name, dtype);
        const AnyLayer model = torch.loaded(layer), spare = clone(model);
        const Tensor x = torch["x"], dy = torch["d y"];
        const auto again = checkpoint([&](const Tensor& in) { return spare(in); });
        torch.expect("y", spare(x));
        torch.expect("d x", gradient([&](const Tensor& in) { return sum(again(in) * dy); }, x));
        if (parameter_count(model) == 0) {
            torch.expect("y", model(x));
            torch.expect_trees(model, model);
        } else {
            torch.expect_trees(gradient([&](const AnyLayer& m) { return sum(m(x) * dy); }, model), model);
            const Params registry = params(spare);
            const Grads grads = gradient([&] { return sum(again(x) * dy); }, registry);
            for (const std::string& path : registry.names()) torch.expect("d " + path, grads[registry[path]]);
        }
        torch.expect_all_used();
    }
}

auto resizing_to(const Shape& size, const ResizeOptions& options = {}) {
    return [=](const Tensor& x) { return resize(x, size, options); };
}

}  // namespace

TEST_CASE("Convolutions of signals and volumes match PyTorch") {
    check_twin("conv1d", Conv1d{4, 2, 3, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}});
    check_twin("conv3d", Conv3d{2, 2, {2, 3, 2}, {.stride = {1, 2, 1}, .padding = {1, 1, 0}, .dilation = {2, 1, 1}}});
    check_twin("transposed conv1d", ConvTranspose1d{2, 3, 3, {.stride = 3, .padding = 1, .output_padding = 2}});
    check_twin(
        "transposed conv3d",
        ConvTranspose3d{2, 1, {2, 1, 3}, {.stride = {2, 1, 2}, .padding = {0, 0, 1}, .output_padding = {1, 0, 0}}});
}

TEST_CASE("Same and unequal padding match PyTorch") {
    check_twin("same conv2d", Conv2d{1, 2, {2, 4}, {.padding = "same", .dilation = {3, 1}}});
    check_twin("same conv1d with a stride", Conv1d{1, 2, 3, {.stride = 2, .padding = "same"}});
    check_twin("same transposed conv1d", ConvTranspose1d{2, 1, 5, {.stride = 2, .padding = "same"}});
    check_twin("unequal conv2d", Conv2d{2, 1, 3, {.padding = {{0, 1}, {2, 0}}}});
    check_twin("unequal transposed conv2d", ConvTranspose2d{1, 2, 3, {.padding = {{0, 1}, {2, 0}}}});
    check_twin("same max pool", MaxPool2d{3, {.stride = 2, .padding = "same"}});
    check_twin("unequal mean pool", MeanPool1d{4, {.stride = 1, .padding = {{2, 1}}}});
}

TEST_CASE("Pools match PyTorch, ties included") {
    check_twin("max pool 1d", MaxPool1d{3, {.stride = 2, .padding = 1}});
    check_twin("max pool 3d", MaxPool3d{2, {.padding = {1, 0, 0}}});
    check_twin("mean pool 1d", MeanPool1d{2});
    check_twin("mean pool 3d", MeanPool3d{{3, 1, 2}, {.stride = 1, .padding = {1, 0, 1}}});
    check_twin("adaptive max pool", AdaptiveMaxPool{{2, 3}});
    check_twin("adaptive max pool 3d", AdaptiveMaxPool{2});
    check_twin("adaptive mean pool", AdaptiveMeanPool{{3, 5}});
    check_twin("adaptive mean pool to one", AdaptiveMeanPool{1});
    check_twin("global max pool", GlobalMaxPool{});
    check_twin("global mean pool", GlobalMeanPool{});
}

TEST_CASE("Resizing matches PyTorch") {
    constexpr ResizeOptions linear{.mode = Interpolation::linear},
        aligned{.mode = Interpolation::linear, .align_corners = true};
    check_twin("nearest", Upsample{2});
    check_twin("nearest by scales", Upsample{{1.7, 0.6}});
    check_twin("nearest to a size", resizing_to({3, 2, 5}));
    check_twin("linear", Upsample{2.3, linear});
    check_twin("bilinear to a size", resizing_to({5, 2}, linear));
    check_twin("bilinear aligned", resizing_to({1, 7}, aligned));
    check_twin("trilinear", Upsample{{1.2, 2, 0.7}, linear});
    check_twin("trilinear aligned", Upsample{1.5, aligned});
}

TEST_CASE("GroupNorm and InstanceNorm match PyTorch, running statistics included") {
    check_twin("group norm", GroupNorm{2, 4});
    check_twin("group norm of rows", GroupNorm{2, 6, {.epsilon = 0.1, .affine = false}});
    check_twin("instance norm", InstanceNorm{2});
    check_twin("instance norm with state",
               InstanceNorm{2, {.momentum = 0.25, .affine = true, .track_running_stats = true}});
    const InstanceNorm resting{2, {.track_running_stats = true}};
    eval_mode(resting);
    check_twin("instance norm in eval mode", resting);
}

TEST_CASE("Activations match PyTorch, at their kinks too") {
    check_twin("prelu", PRelu{});
    check_twin("prelu by channel", PRelu{3});
    check_twin("gelu_tanh", Chain{gelu_tanh});
    check_twin("hard_swish", Chain{hard_swish});
}
