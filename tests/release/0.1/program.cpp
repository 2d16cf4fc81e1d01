// A user's program as of release 0.1, commit 34e4dbf. Built with that release, `program write run.safetensors` made the
// file beside it. With any later one, `program read run.safetensors` must go on from there to the same result.

#include <ebb/ebb.hpp>
#include <string_view>

using namespace ebb;

namespace {

void expect(bool holds, const char* what) {
    if (!holds) throw Error(fmt::format("this no longer holds: {}", what));
}

bool near(const Real& a, double b, double tolerance = 1e-5) { return abs(a - b) <= tolerance * (1 + std::abs(b)); }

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

struct SignStep {
    static constexpr const char* name = "SignStep";
    std::vector<RuleState> state() const { return {}; }

    template <class T>
    void update(const RuleStep<T>& step) const {
        step.for_each([lr = T(step.lr)](T& w, T g) { w -= g > 0 ? lr : -lr; });
    }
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

void use_tensors() {
    Tensor x = tensor({1, 2, 3, 4}, {2, 2}, f64);
    x(0, 1) += 1;
    expect(near(sum(matmul(x, inverse(x)) - eye(2, f64)), 0), "inverse");
    expect(near(logdet(matmul(transpose(x), x)), std::log(25.0)), "logdet");
    expect(near(sum(where(x > 2, x, 0)) + max(gather(x, {1})) + mean(concat({row(x, 0), row(x, 1)})), 16.75),
           "indexing");
    expect(near(sum(softmax(x)) + logsumexp(log(x)) + round(Real(2.5)), 5 + std::log(11.0)), "softmax");
    const Activation activation = softplus;
    expect(near(sum(Dense{eye(2), activation}(zeros({2}))), 2 * std::log(2.0)), "activations");
    set_threads(1);
    expect(thread_count() == 1 && memory_stats().in_use > 0, "threads and memory");
}

void use_derivatives() {
    const auto loop = [](const Tensor& v) {
        Real total = 0;
        for (Index i = 0; i < v.size(); ++i) total += pow(v[i], 3);
        return total;
    };
    const Tensor at = tensor({1, 2}, f64), along = ones({2}, f64);
    expect(near(sum(gradient(checkpoint(loop), at)), 15) && near(jvp(loop, at, along).second, 15), "first derivatives");
    expect(near(trace(hessian(loop, at)), 18) && near(sum(hvp(loop, at, along)), 18), "second derivatives");
    const auto cube = custom_rule(
        "cube", [](double v) { return v * v * v; }, [](Real dy, Real, Real v) { return 3 * dy * v * v; });
    expect(near(gradient(cube, 2.0), 12) && near(forward_gradient([](auto v) { return v * exp(v); }, 0.0), 1), "rules");
    const auto [y, back] = pullback([](const Tensor& v) { return elementwise([](auto e) { return e * e; }, v); }, at);
    expect(near(sum(y) + sum(back(along)), 11), "pullback");

    const Param w{ones({2})};
    OptimiserWith<SignStep> opt{0.5};
    opt.step(w, gradient([](const Param& p) { return mse(p, zeros({2})); }, w));
    expect(near(sum(w), 1), "a rule of one's own");
}

void use_models() {
    expect(near(Normal{0, 2}.logpdf(1.0) + Poisson{2}.logpdf(0.0), -3.7370857), "densities");
    const auto model = [](Trace& m) { m.observe(Normal{m.sample("mu", Normal{0, 1}), 1}, tensor({2.0}, f64)); };
    const Draws draws = sample(model, Nuts{}, {.draws = 500, .warmup = 200, .chains = 2, .seed = 1, .progress = false});
    expect(near(mean(draws["mu"]), 1, 0.1), "sampling");
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    Net net;
    AdamW opt{0.01, {.weight_decay = 0.1}};
    double loss_to_come = 0;
    Checkpoint run(net);
    run.add("optimiser", opt).add("rng", default_rng()).add("loss_to_come", loss_to_come);
    if (std::string_view(argv[1]) == "write") {
        train(net, opt);
        save(argv[2], run);
        const double loss = train(net, opt);
        load(argv[2], run);
        loss_to_come = loss;
        save(argv[2], run);
    }
    load(argv[2], run);
    expect(opt.steps() == 3 && near(train(net, opt), loss_to_come, 1e-4), "a run goes on from its checkpoint");
    use_tensors();
    use_derivatives();
    use_models();
}
