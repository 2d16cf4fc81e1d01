// Checkpoints that earlier releases wrote. Each holds `Net` after one call of `train`, and the loss of the next call.

#include "ebb/ebb.hpp"
#include "support/catch.hpp"

using namespace ebb;

namespace {

struct Gain {
    Param scale{ones({8})};
    EBB_FIELDS(scale)
    Tensor operator()(const Tensor& x) const { return x * scale; }
};

struct Net {
    Embedding tokens{5, 4};
    Chain features{Conv2d{1, 2, 3, relu, {.padding = 1}},
                   BatchNorm{2},
                   MaxPool2d{2},
                   Flatten{},
                   LayerNorm{8},
                   Gain{},
                   Dropout{0.25}};
    Dense head{8, 3, {.bias = false}};
    EBB_FIELDS(tokens, features, head)

    Tensor operator()(const Tensor& x) const { return head(features(reshape(tokens(x), {-1, 1, 4, 4}))); }
};

/// Three steps, in both styles. Returns the last loss.
double train(Net& net, Optimiser& opt) {
    const Tensor x =
        cast(fmod(reshape(square(arange(24, f32)), {6, 4}) + floor(reshape(arange(24, f32), {6, 4}) / 7), 5), i64);
    const Tensor labels = tensor({0, 1, 2, 2, 1, 0}, i64);
    const auto loss = [&](const Net& model) { return cross_entropy(model(x), labels, {.label_smoothing = 0.1}); };
    Net slopes = gradient(loss, net);
    clip_by_norm(slopes, 1.0);
    opt.step(net, slopes);
    const Params ps = params(net);
    opt.step(ps, gradient([&] { return loss(net); }, ps));
    const auto [last, g] = compile(loss)(net);
    opt.step(net, g);
    return last;
}

}  // namespace

TEST_CASE("a run goes on from the checkpoint of each release") {
    for (const std::string commit : {"34e4dbf", "f6df245"}) {
        CAPTURE(commit);
        Net net;
        AdamW opt;
        double loss_to_come = 0;
        load(EBB_FIXTURES "/releases/" + commit + ".safetensors",
             Checkpoint(net).add("optimiser", opt).add("rng", default_rng()).add("loss_to_come", loss_to_come));
        CHECK(opt.steps() == 3);
        CHECK(train(net, opt) == Approx(loss_to_come).epsilon(1e-4));
    }
}
