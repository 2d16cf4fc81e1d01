// Layers, losses and a whole VAE against PyTorch, in both dtypes. fixtures/nn.py made the numbers.

#include "ebb/core.hpp"
#include "ebb/nn.hpp"
#include "support/gradient_check.hpp"
#include "support/reference.hpp"

using namespace ebb;
using testing::Reference;

namespace {

void check_layer(const std::string& name, const AnyLayer& layer) {
    for (const DType dtype : {f64, f32}) {
        Reference torch("nn", name, dtype);
        const AnyLayer model = torch.loaded(layer), spare = clone(model);
        const Tensor x = torch["x"], dy = torch["d y"];
        torch.expect("y", clone(model)(x));
        if (torch.has("d x")) torch.expect("d x", gradient([&](const Tensor& in) { return sum(spare(in) * dy); }, x));
        if (parameter_count(model) != 0) {
            torch.expect_trees(gradient([&](const AnyLayer& m) { return sum(m(x) * dy); }, model), model);
        }
        torch.expect_all_used();
    }
}

/// `loss(a, b, reduction)` in its three reductions.
template <class Loss>
void check_loss(const std::string& name, Loss loss) {
    for (const DType dtype : {f64, f32}) {
        Reference torch("nn", name, dtype);
        const Tensor a = torch["a"], b = torch["b"], dy = torch["d y"];
        const auto weighed = [&](const Tensor& p, const Tensor& t) { return sum(loss(p, t, Reduction::none) * dy); };
        torch.expect("y", loss(a, b, Reduction::none));
        torch.expect("mean", full({}, loss(a, b, Reduction(Reduction::mean)), dtype));
        CHECK_THAT(value(loss(a, b, Reduction(Reduction::sum))), WithinRel(value(sum(torch["y"])), 1e-5));
        torch.expect("d a", gradient([&](const Tensor& p) { return weighed(p, b); }, a));
        if (torch.has("d b")) torch.expect("d b", gradient([&](const Tensor& t) { return weighed(a, t); }, b));
        torch.expect_all_used();
    }
}

struct Vae {
    Chain encoder{Dense{9, 5}, softplus, Dense{5, 5}, softplus};
    Dense mu{5, 2}, log_variance{5, 2};
    Chain decoder{Dense{2, 5}, softplus, Dense{5, 5}, softplus, Dense{5, 9}};
    EBB_FIELDS(encoder, mu, log_variance, decoder)

    Real loss(const Tensor& x, const Tensor& noise) const {
        const Tensor hidden = encoder(x), centre = mu(hidden), spread = log_variance(hidden);
        const Tensor logits = decoder(centre + exp(spread / 2) * noise);
        return binary_cross_entropy(logits, x, {.reduction = Reduction::sum}) / 4 + gaussian_kl(centre, spread);
    }
};

}  // namespace

TEST_CASE("Dense, activations, containers and Embedding match PyTorch") {
    check_layer("dense", Dense{5, 3});
    std::vector<AnyLayer> branches;
    for (const Activation activation :
         std::initializer_list<Activation>{relu, leaky_relu, elu, selu, gelu, silu, mish, softplus, sigmoid, tanh}) {
        branches.emplace_back(Chain{Dense{2, 2}, activation});
    }
    check_layer("activations", Parallel{Join::concat, branches});
    check_layer("residual", SkipConnection{Chain{Dense{3, 3, {.bias = false}}, tanh}});
    check_layer("embedding", Embedding{5, 3});
}

TEST_CASE("Normalisation layers match PyTorch, running statistics included") {
    check_layer("layer norm", LayerNorm{19});
    check_layer("layer norm of planes", LayerNorm{{2, 3}, {.epsilon = 0.1, .bias = false}});
    check_layer("rms norm", RmsNorm{5});
    check_layer("batch norm", BatchNorm{3, {.momentum = 0.25}});
    check_layer("batch norm of images", BatchNorm{2});
    const BatchNorm resting{3};
    eval_mode(resting);
    check_layer("batch norm in eval mode", resting);
}

TEST_CASE("Convolution and pooling match PyTorch") {
    check_layer("convolution", Conv2d{2, 3, 3});
    check_layer(
        "convolution with options",
        Conv2d{4, 2, {3, 2}, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2, .bias = false}});
    check_layer("transposed convolution", ConvTranspose2d{3, 2, 3, {.stride = 2, .padding = 1}});
    check_layer(
        "transposed convolution with options",
        ConvTranspose2d{
            2, 4, {2, 3}, {.stride = {2, 1}, .padding = {1, 0}, .output_padding = 1, .dilation = {1, 2}, .groups = 2}});
    check_layer("max pool", MaxPool2d{2});
    check_layer("max pool with options", MaxPool2d{{3, 2}, {.stride = {2, 1}, .padding = 1}});
    check_layer("mean pool", MeanPool2d{2});
    check_layer("mean pool with options", MeanPool2d{{3, 2}, {.stride = {1, 3}, .padding = 1}});
    check_layer("small network",
                Chain{Conv2d{1, 2, 3, {.padding = 1}}, BatchNorm{2}, relu, MaxPool2d{2}, Flatten{}, Dense{8, 3}});
}

#define LOSS(name, ...) \
    [&](const Tensor& a, const Tensor& b, auto how) { return name(a, b, {.reduction = how, __VA_ARGS__}); }

TEST_CASE("Losses match PyTorch") {
    const Tensor weights = tensor({0.5, 2, 1});
    check_loss("mse", LOSS(mse, ));
    check_loss("mae", LOSS(mae, ));
    check_loss("huber", LOSS(huber_loss, .delta = 0.75));
    check_loss("cross entropy", LOSS(cross_entropy, ));
    for (const char* name : {"weighted cross entropy", "soft cross entropy"}) {
        check_loss(name, LOSS(cross_entropy, .class_weights = weights, .label_smoothing = 0.2));
    }
    check_loss("binary cross entropy", LOSS(binary_cross_entropy, ));
    check_loss("weighted binary cross entropy", LOSS(binary_cross_entropy, .positive_weight = 3));
    check_loss("focal", LOSS(focal_loss, ));
    check_loss("binary focal", LOSS(binary_focal_loss, .gamma = 1.5));
    check_loss("hinge", LOSS(hinge_loss, ));
    check_loss("poisson", LOSS(poisson_loss, ));
    check_loss("kl", LOSS(kl_divergence, ));
    check_loss("gaussian kl", LOSS(gaussian_kl, ));
}

TEST_CASE("A VAE's whole gradient matches PyTorch's, in both styles") {
    const DType dtype = GENERATE(f64, f32);
    Reference torch("nn", "vae", dtype);
    const Vae model = torch.loaded(Vae{});
    const Tensor x = torch["x"], noise = torch["noise"];

    const auto [loss, tree] = value_and_gradient([&](const Vae& m) { return m.loss(x, noise); }, model);
    torch.expect("loss", full({}, loss, dtype));
    torch.expect_trees(tree, model);
    torch.expect_all_used();

    const Params registry = params(model);
    const Grads grads = gradient([&] { return model.loss(x, noise); }, registry);
    for (const std::string& name : registry.names()) torch.expect("d " + name, grads[registry[name]]);
}
