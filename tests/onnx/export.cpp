#include <sstream>

#include "subjects.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

/// What `save_onnx` says of `model`. It must leave the file that was there.
template <class Model>
std::string refusal(const Model& model, const Tensor& example = randn({3, 4}), const OnnxOptions& options = {}) {
    const TemporaryFolder folder;
    try {
        save_onnx(folder.write("model.onnx", "before"), model, example, options);
    } catch (const Error& error) {
        CHECK(file_bytes(folder / "model.onnx") == "before");
        return error.what();
    }
    return "none";
}

struct TwoHeads {
    std::pair<Tensor, Tensor> operator()(const Tensor& x, const Tensor& gain) const {
        const Tensor h = body(reshape(x, {x.shape(0), 4}));
        return {left(h) * gain, right(h)};
    }

    Chain body{Dense{4, 3, tanh}, BatchNorm{3}};
    Dense left{3, 3}, right{left.weight, Param(zeros({3}))};
    EBB_FIELDS(body, left, right)
};

}  // namespace

TEST_CASE("each layer and op comes back from its file, and is right at other sizes") {
    const TemporaryFolder folder;
    for (const Subject& subject : subjects()) {
        INFO(subject.name);
        // Stated limits keep the tracing short.
        OnnxOptions options = subject.options;
        const Tensors longest = subject.inputs(7, 13);
        options.max_lengths["batch"] = 7;
        for (const FreeAxis& free : options.free_axes)
            options.max_lengths[free.name] = longest[free.input].shape(free.axis);
        save_onnx(folder / "model.onnx", subject.model, subject.inputs(1, 8), options);
        std::istringstream operators(subject.operators);
        for (std::string op; operators >> op;) CHECK(file_bytes(folder / "model.onnx").find(op) != std::string::npos);

        const OnnxModel net = load_onnx(folder / "model.onnx");
        for (const Tensors& inputs : {longest, subject.inputs(1, 1)}) {
            const Tensors got = net.run(inputs), expected = subject.model(inputs);
            REQUIRE(got.size() == expected.size());
            for (std::size_t k = 0; k < got.size(); ++k) {
                INFO("output " << k);
                CHECK(got[k].dtype() == expected[k].dtype());
                CHECK(relative_error(cast(got[k], f64), cast(expected[k], f64)) < 1e-4);
            }
        }
    }
}

TEST_CASE("weights keep their paths and ties, and inputs and outputs get their names") {
    const TemporaryFolder folder;
    const DType dtype = GENERATE(f32, f64);
    const TwoHeads model = cast(TwoHeads{}, dtype);
    eval_mode(model);
    save_onnx(folder / "model.onnx", model, {randn({1, 2, 2}, dtype), ones({3}, dtype)},
              {.inputs = {"x", "gain"}, .outputs = {"a", "b"}});
    const OnnxModel net = load_onnx(folder / "model.onnx");
    CHECK(params(net).names() == params(model).names());
    CHECK(net.inputs()[0].shape == Shape{-1, 2, 2});
    CHECK(net.inputs()[1].shape == Shape{3});
    CHECK(net.outputs()[1].name == "b");
    CHECK(net.outputs()[1].axes == std::vector<std::string>{"batch", ""});

    const Tensor x = randn({6, 2, 2}, dtype), gain = randn({3}, dtype);
    const auto theirs = gradient([&](const OnnxModel& m) { return sum(sin(concat(m.run({x, gain})))); }, net);
    const auto ours =
        gradient([&](const TwoHeads& m) { return sum(sin(m(x, gain).first)) + sum(sin(m(x, gain).second)); }, model);
    CHECK(relative_error(flatten(theirs), flatten(ours)) < 1e-5);
}

TEST_CASE("what no graph can do is refused, with its place") {
    using T = const Tensor&;
    const Dense layer{4, 4};
    CHECK_THAT(refusal(Chain{layer, [](T x) { return x(0, 0) > 0 ? x : -x; }}),
               ContainsSubstring("reads numbers out of the result of Dense (after 0.bias)") ||
                   ContainsSubstring("(after 0.weight)"));
    CHECK_THAT(refusal([](T x) { return any_true(isnan(x)) ? zeros_like(x) : x; }), ContainsSubstring("reads numbers"));
    CHECK_THAT(refusal([](T x) { return tensor(x.to_vector(), x.shape()); }),
               ContainsSubstring("reads numbers out of an input"));
    CHECK_THAT(refusal([](T x) { return x * argmax(x); }), ContainsSubstring("argmax"));
    CHECK_THAT(refusal([](T x) { return x / max(x); }), ContainsSubstring("the result of max"));
    CHECK_THAT(refusal([](T x) { return x - mean(x); }), ContainsSubstring("mean gives a Real"));
    CHECK_THAT(refusal([](T x) { return lgamma(x); }), ContainsSubstring("lgamma has no ONNX form"));
    CHECK_THAT(refusal([](T x) { return elementwise([](auto y) { return y * y; }, x); }),
               ContainsSubstring("elementwise has no"));
    CHECK_THAT(refusal([](T x) { return masked_select(x, x > 0); }), ContainsSubstring("no ONNX form"));
    CHECK_THAT(refusal([](T x) { return gradient([](T y) { return sum(sin(y)); }, x); }),
               ContainsSubstring("takes a gradient"));
    CHECK_THAT(refusal([](T x) { return x + randn(x.shape()); }), ContainsSubstring("drawn at random"));
    CHECK_THAT(refusal([](T x) { return x + randn({4}); }, ones({1, 4}), {.free_batch = false}),
               ContainsSubstring("drawn at random"));
    CHECK_THAT(refusal(Chain{layer, Dropout{0.5}}), ContainsSubstring("(at 1.mode): a layer is in train mode"));
    const BatchNorm norm{4};
    CHECK_THAT(refusal([&](T x) { return norm(x); }), ContainsSubstring("train mode"));
    CHECK(value(norm.num_batches_tracked.tensor()) == 0);

    CHECK_THAT(refusal([](T x) { return x.shape(0) > 2 ? exp(x) : sin(x); }),
               ContainsSubstring("in another way at another size"));
    CHECK_THAT(refusal([](T x) { return x.shape(0) == 1 ? exp(x) : sin(x); }),
               ContainsSubstring("[1, 4] the graph gives another result"));
    CHECK_THAT(refusal([](T x) { return reshape(x, {12}); }), ContainsSubstring(".free_batch = false"));
    CHECK(refusal([](T x) { return reshape(x, {12}); }, ones({3, 4}), {.free_batch = false}) == "none");
    const auto swallowing = [](T x) {
        try {
            return x * x(0, 0);
        } catch (const Error&) {
            return x;
        }
    };
    CHECK_THAT(refusal(swallowing), ContainsSubstring("reads numbers"));

    CHECK_THAT(refusal(layer, ones({2, 5})), ContainsSubstring("expected an input of shape [..., 4]"));
    CHECK_THAT(refusal(layer, ones({2, 4}), {.outputs = {"a", "b"}}), ContainsSubstring("each of 1 outputs, got 2"));
    CHECK_THAT(refusal(layer, ones({2, 4}), {.inputs = {"weight"}}), ContainsSubstring("'weight' twice"));
    CHECK_THAT(refusal(layer, ones({2, 4}), {.free_axes = {{0, 1, "width"}}}), ContainsSubstring("free axis 'width'"));
}

TEST_CASE("what depends on the weights alone is worked out beforehand") {
    const TemporaryFolder folder;
    const Param w{eye(4) + 0.1};
    const auto cube = custom_rule(
        "cube", [](const Tensor& x) { return x * x * x; }, [](Tensor dy, const Tensor&, const Tensor&) { return dy; });
    const auto model = [&](const Tensor& x) { return cube(matmul(x, cholesky(w))) / norm(w) + w(0, 1); };
    save_onnx(folder / "model.onnx", model, ones({1, 4}));
    const Tensor x = randn({5, 4});
    CHECK(relative_error(load_onnx(folder / "model.onnx")(x), model(x)) < 1e-5);
}
