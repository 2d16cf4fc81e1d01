// Single operators, at the edges of what each opset defines. Expected values are worked out from the specification.

#include "files/files.hpp"
#include "subjects.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

using detail::onnx::GraphNode;
using detail::onnx::Ints;
using detail::onnx::NodeAttributes;
namespace element = detail::onnx::element;

constexpr std::int64_t huge = 1700000000123456789, lowest = std::numeric_limits<std::int64_t>::min();

/// A file of these nodes, which read the constants "a", "b" and so on, and give "y".
OnnxModel model_of(Index opset, const Tensors& constants, const std::vector<GraphNode>& nodes) {
    detail::onnx::Graph graph{.opset = opset, .outputs = {{"y"}}};
    for (const Tensor& x : constants) {
        const std::string name(1, static_cast<char>('a' + graph.nodes.size()));
        graph.nodes.push_back({"Constant", {}, {name}, {{"value", x}}});
    }
    graph.nodes.insert(graph.nodes.end(), nodes.begin(), nodes.end());
    const TemporaryFolder folder;
    detail::onnx::write_graph({"test", folder / "model.onnx"}, graph);
    return load_onnx(folder / "model.onnx");
}

Tensor result_of(Index opset, const char* op, const Tensors& inputs, const NodeAttributes& attributes = {}) {
    GraphNode node{op, {}, {"y"}, attributes};
    while (node.inputs.size() < inputs.size()) node.inputs.emplace_back(1, static_cast<char>('a' + node.inputs.size()));
    return model_of(opset, inputs, {node}).run({})[0];
}

Tensor longs(const std::vector<std::int64_t>& numbers) { return tensor(numbers, i64); }
Tensor one_long(std::int64_t number) { return tensor({number}, {}, i64); }

void check_exact(const Tensor& got, const Tensor& expected) {
    INFO(fmt::format("got {}, expected {}", got, expected));
    CHECK(detail::onnx::identical(got, expected));
}

template <class Model>
OnnxModel through_file(const Model& model, const Tensor& example, const OnnxOptions& options = {}) {
    const TemporaryFolder folder;
    save_onnx(folder / "model.onnx", model, example, options);
    return load_onnx(folder / "model.onnx");
}

}  // namespace

TEST_CASE("before opset 13 a softmax takes all the axes from its own on") {
    const Tensor x = log(tensor({1, 3, 2, 2}, {1, 2, 2})), all = tensor({0.125, 0.375, 0.25, 0.25}, {1, 2, 2});
    const Tensor last = tensor({0.25, 0.75, 0.5, 0.5}, {1, 2, 2});
    CHECK(relative_error(result_of(9, "Softmax", {x}), all) < 1e-6);
    CHECK(relative_error(result_of(12, "LogSoftmax", {x}), log(all)) < 1e-6);
    CHECK(relative_error(result_of(11, "Softmax", {x}, {{"axis", 2}}), last) < 1e-6);
    CHECK(relative_error(result_of(13, "Softmax", {x}), last) < 1e-6);
    check_exact(result_of(11, "Hardmax", {x}), tensor({0, 1, 0, 0}, {1, 2, 2}));

    // It is not taken for the softmax of an attention.
    const OnnxModel mixed = model_of(11, {x, reshape(eye(2), {1, 2, 2})},
                                     {{"MatMul", {"a", "b"}, {"scores"}},
                                      {"Softmax", {"scores"}, {"weights"}},
                                      {"MatMul", {"weights", "b"}, {"y"}}});
    CHECK(relative_error(mixed.run({})[0], all) < 1e-6);
}

TEST_CASE("the operators of opsets 9 to 12 keep their meaning") {
    const Tensor x = tensor({4, 1, 3, 2});
    check_exact(result_of(9, "Slice", {x}, {{"starts", Ints{1}}, {"ends", Ints{-1}}}), tensor({1, 3}));
    check_exact(result_of(10, "Pad", {x}, {{"pads", Ints{1, -2}}, {"value", 0.5}}), tensor({0.5, 4, 1}));
    check_exact(result_of(10, "Clip", {x}, {{"max", 2.5}}), tensor({2.5, 1, 2.5, 2}));
    check_exact(model_of(9, {x}, {{"TopK", {"a"}, {"best", "y"}, {{"k", 2}}}}).run({})[0], longs({0, 2}));
    check_exact(result_of(9, "Scatter", {x, longs({2}), tensor({9})}), tensor({4, 1, 9, 2}));
    check_exact(result_of(9, "Dropout", {x}, {{"ratio", 0.5}}), x);
    check_exact(model_of(9, {x}, {{"Dropout", {"a"}, {"kept", "y"}}}).run({})[0], ones({4}));
    check_exact(result_of(9, "Upsample", {x, tensor({1.5})}), tensor({4, 4, 1, 3, 3, 2}));
    check_exact(result_of(9, "Upsample", {tensor({0, 4}), tensor({2})}, {{"mode", "linear"}}), tensor({0, 2, 4, 4}));
    check_exact(result_of(10, "Resize", {x, tensor({0.6})}), tensor({4, 3}));

    const Tensors labels{longs({-1}), one_long(3), tensor({0, 1})};
    check_exact(result_of(9, "OneHot", labels), zeros({1, 3}));
    check_exact(result_of(11, "OneHot", labels), tensor({0, 0, 1}, {1, 3}));
}

TEST_CASE("LRN divides by the squares of the neighbouring channels") {
    const Tensor x = tensor({1, 2, 3}, {1, 3, 1, 1});
    CHECK(relative_error(result_of(9, "LRN", {x}, {{"size", 3}, {"alpha", 3.}, {"beta", 1.}}),
                         tensor({1. / 6, 2. / 15, 3. / 14}, x.shape())) < 1e-6);
    CHECK(relative_error(result_of(9, "LRN", {x}, {{"size", 2}, {"alpha", 2.}, {"beta", 1.}, {"bias", 0.}}),
                         tensor({1. / 5, 2. / 13, 3. / 9}, x.shape())) < 1e-6);
}

TEST_CASE("attributes and empty outputs mean what the specification says") {
    const Tensor two = full({1, 1}, 2);
    check_exact(result_of(13, "Gemm", {two, two, full({1}, std::nan(""))}, {{"beta", 0.}}), full({1, 1}, 4));
    CHECK_THROWS_WITH(result_of(13, "DepthToSpace", {ones({1, 4, 1, 1})}, {{"blocksize", 2}, {"mode", "dcr"}}),
                      ContainsSubstring("expected its mode to be DCR or CRD, got 'dcr'"));

    const Tensor x = tensor({1, 5}, {2, 1});
    const auto normalised = [&](Index opset, const std::vector<std::string>& outputs, NodeAttributes attributes) {
        attributes["epsilon"] = 0.;
        return model_of(opset, {x, ones({1}), zeros({1}), zeros({1}), ones({1})},
                        {{"BatchNormalization", {"a", "b", "c", "d", "e"}, outputs, attributes}})
            .run({})[0];
    };
    check_exact(normalised(15, {"y", "", ""}, {{"training_mode", 0}}), x);
    check_exact(normalised(9, {"y", "", "", "", ""}, {}), x);
    check_exact(normalised(15, {"y", "", ""}, {{"training_mode", 1}}), tensor({-1, 1}, {2, 1}));
    check_exact(normalised(9, {"y", "m", "v", "n", "w"}, {}), tensor({-1, 1}, {2, 1}));
}

TEST_CASE("arithmetic on integers is exact") {
    const Tensor pair = longs({huge, -huge});
    check_exact(result_of(13, "Mod", {pair, one_long(1000)}), longs({789, 211}));
    check_exact(result_of(13, "Mod", {pair, one_long(1000)}, {{"fmod", 1}}), longs({789, -789}));
    check_exact(result_of(13, "Div", {pair, one_long(10)}), longs({huge / 10, -huge / 10}));
    check_exact(result_of(13, "Div", {longs({lowest}), one_long(-1)}), longs({lowest}));
    CHECK_THROWS_WITH(result_of(13, "Mod", {pair, one_long(0)}), ContainsSubstring("divides an integer by 0"));
    check_exact(result_of(13, "Pow", {longs({3, 2, -1}), longs({39, -1, -3})}), longs({4052555153018976267, 0, -1}));
    check_exact(result_of(13, "Pow", {longs({3, 10}), tensor({39, 0.5})}), longs({4052555153018976267, 3}));
    check_exact(result_of(13, "Abs", {pair}), longs({huge, huge}));
    check_exact(result_of(13, "Neg", {pair}), longs({-huge, huge}));
    check_exact(result_of(14, "Relu", {pair}), longs({huge, 0}));
    check_exact(result_of(13, "Clip", {pair, one_long(1 - huge), one_long(huge - 1)}), longs({huge - 1, 1 - huge}));
    check_exact(result_of(13, "Pad", {longs({1}), longs({0, 1}), one_long(huge)}), longs({1, huge}));
    check_exact(result_of(13, "Range", {one_long(huge), one_long(huge - 3), one_long(-2)}), longs({huge, huge - 2}));
    check_exact(result_of(13, "Sub", {tensor({1}, u8), tensor({2}, u8)}), tensor({255}, u8));
}

TEST_CASE("a cast to a narrow integer wraps around, and so does arithmetic on the result") {
    const NodeAttributes to_int32{{"to", element::int32}};
    check_exact(result_of(13, "Cast", {longs({4294967301, 2147483648, -5})}, to_int32), longs({5, -2147483648, -5}));
    check_exact(result_of(13, "Cast", {longs({-1, 300})}, {{"to", element::uint8}}), tensor({255, 44}, u8));
    check_exact(result_of(13, "Cast", {tensor({-1.5, 2.5})}, to_int32), longs({-1, 2}));
    check_exact(result_of(13, "Cast", {longs({200, -129})}, {{"to", element::int8}}), longs({-56, 127}));
    check_exact(result_of(13, "Cast", {longs({40000})}, {{"to", element::int16}}), longs({-25536}));
    check_exact(result_of(13, "Cast", {longs({-1})}, {{"to", element::uint16}}), longs({65535}));
    check_exact(result_of(13, "Cast", {longs({-1})}, {{"to", element::uint32}}), longs({4294967295}));
    const GraphNode narrow{"Cast", {"a"}, {"n"}, to_int32};
    check_exact(model_of(13, {longs({65537})}, {narrow, {"Mul", {"n", "n"}, {"y"}}}).run({})[0], longs({131073}));
    check_exact(model_of(15, {longs({4294967301})}, {narrow, {"CastLike", {"a", "n"}, {"y"}}}).run({})[0], longs({5}));
}

TEST_CASE("reductions and products of integers are exact") {
    const Tensor x = longs({huge, huge + 2, huge - 5}), matrix = tensor({huge, 1, huge + 1, 2}, {2, 2}, i64);
    check_exact(result_of(13, "ReduceSum", {x}), longs({3 * huge - 3}));
    check_exact(result_of(13, "ReduceMean", {x}), longs({huge - 1}));
    check_exact(result_of(13, "ReduceMax", {x}), longs({huge + 2}));
    check_exact(result_of(13, "ReduceMin", {x}), longs({huge - 5}));
    check_exact(result_of(13, "ReduceMax", {longs({})}), longs({lowest}));
    check_exact(result_of(13, "ReduceProd", {longs({huge, 3})}), longs({3 * huge}));
    check_exact(result_of(13, "ArgMax", {x}), longs({1}));
    check_exact(result_of(13, "CumSum", {x, one_long(0)}, {{"exclusive", 1}}), longs({0, huge, 2 * huge + 2}));
    check_exact(result_of(13, "MatMul", {matrix, longs({1, -1})}), longs({huge - 1, huge - 1}));
    check_exact(result_of(13, "Gemm", {matrix, eye(2, i64)}, {{"transA", 1}}), transpose(matrix));

    check_exact(sum(matrix, 0), longs({2 * huge + 1, 3}));
    check_exact(argmin(-matrix, 0), longs({1, 1}));
    check_exact(cumsum(matrix, 0), tensor({huge, 1, 2 * huge + 1, 3}, {2, 2}, i64));
    check_exact(cumprod(matrix, 1), tensor({huge, huge, huge + 1, 2 * huge + 2}, {2, 2}, i64));
    check_exact(longs({9007199254740993}) > 0x1p53, ones({1}, boolean));
    const Tensor a = randint({2, 3, 4}, -9, 9), b = randint({2, 4, 3}, -9, 9);
    for (const char* equation : {"bik,bkj->bij", "bki,bjk->bij", "bik,bkj->bji", "aik,bkj->j"}) {
        check_exact(einsum(equation, a, b), cast(einsum(equation, cast(a, f64), cast(b, f64)), i64));
    }
}

TEST_CASE("Resize finds its lengths and its nearest elements without a rounding error") {
    const Tensor none = zeros({0});
    CHECK(result_of(13, "Resize", {zeros({10}), none, tensor({0.7})}).size() == 7);
    check_exact(result_of(13, "Resize", {tensor({100, 200}, u8), none, none, longs({4})}, {{"mode", "linear"}}),
                tensor({100, 125, 175, 200}, u8));
    check_exact(result_of(13, "Resize", {arange(14), none, none, longs({9})}, {{"nearest_mode", "round_prefer_ceil"}}),
                longs({0, 2, 3, 5, 7, 8, 10, 11, 13}));

    const auto signal = [](Index length) { return reshape(arange(length, f32), {1, 1, length}); };
    CHECK(sum(Upsample{41}(signal(2))) == 41);
    CHECK(Upsample{1.1}(signal(40))(0, 0, 33) == 30);
    for (Index to = 1; to < 100; ++to) {
        const Tensor places = resize(signal(14), to) * to, exact = signal(to) * 14;
        CHECK(all_true((places <= exact) & (exact < places + to)));
    }
}

TEST_CASE("the mask of stochastic depth is drawn in train mode, and is 1 in eval mode") {
    seed(1);
    const Tensors constants{zeros({4000}), full({}, 0.75)};
    std::vector<GraphNode> nodes{{"RandomUniformLike", {"a"}, {"draws"}},
                                 {"Less", {"draws", "b"}, {"below"}},
                                 {"Cast", {"below"}, {"mask"}, {{"to", element::float32}}},
                                 {"Div", {"mask", "b"}, {"y"}}};
    const OnnxModel depth = model_of(17, constants, nodes);
    const Tensor factors = depth.run({})[0];
    CHECK(all_true((factors == 0) | (abs(factors - 4. / 3) < 1e-6)));
    CHECK_THAT(value(mean(factors)), WithinAbs(1, 0.04));
    eval_mode(depth);
    check_exact(depth.run({})[0], ones({4000}));

    nodes.back().outputs = {"factors"};
    nodes.insert(nodes.end(), {{"RandomNormalLike", {"a"}, {"noise"}}, {"Add", {"factors", "noise"}, {"y"}}});
    const OnnxModel noisy = model_of(17, constants, nodes);
    CHECK(noisy.run({})[0].size() == 4000);
    eval_mode(noisy);
    CHECK_THROWS_WITH(noisy.run({}), ContainsSubstring("does not say what becomes of these draws in eval mode"));
}

TEST_CASE("draws have the distribution that their node asks for") {
    seed(2);
    const Tensor normal = result_of(17, "RandomNormal", {}, {{"shape", Ints{4000}}, {"mean", 3.}, {"scale", 2.}});
    CHECK_THAT(value(mean(normal)), WithinAbs(3, 0.15));
    CHECK_THAT(value(variance(normal)), WithinAbs(4, 0.4));
    const Tensor flat = result_of(17, "RandomUniformLike", {normal}, {{"low", 2.}, {"high", 4.}});
    CHECK_THAT(value(min(flat)), WithinAbs(2, 0.01));
    CHECK_THAT(value(max(flat)), WithinAbs(4, 0.01));
    CHECK_THAT(value(mean(result_of(17, "Bernoulli", {full({4000}, 0.2)}))), WithinAbs(0.2, 0.03));
    CHECK_THROWS_WITH(result_of(17, "Bernoulli", {flat}, {{"seed", 1.}}), ContainsSubstring("Bernoulli with seed"));
}

TEST_CASE("an export keeps the tail of erfc") {
    const Tensor x = linspace(-3, 9, 49), exact = log(erfc(cast(x, f64)));
    const auto model = [](const Tensor& input) { return log(erfc(input)); };
    CHECK(max(abs(cast(through_file(model, x)(x), f64) - exact)) < 2e-5);
    CHECK(max(abs(through_file(model, cast(x, f64))(cast(x, f64)) - exact)) < 1e-13);
}

TEST_CASE("exported resizing and adaptive pools follow a free length") {
    constexpr ResizeOptions linear{Interpolation::linear}, aligned{Interpolation::linear, true};
    const Chain layers{Upsample{1.1, linear}, Upsample{2.3, aligned}, Upsample{1.25, linear}, Upsample{1.1},
                       Upsample{2.3},         AdaptiveMeanPool{7},    AdaptiveMaxPool{7}};
    for (std::size_t k = 0; k < layers.size(); ++k) {
        const auto layer = [&](const Tensor& x) { return layers[k](x); };
        const OnnxModel net = through_file(layer, randn({1, 2, 28}), {.free_axes = {{0, 2, "length"}}});
        for (const Index length : {1, 3, 7, 10, 14, 30, 49, 50}) {
            INFO("layer " << k << ", length " << length);
            const Tensor x = randn({2, 2, length});
            CHECK(relative_error(net(x), layer(x)) < 1e-5);
        }
    }
}

TEST_CASE("an exported pool with a long stride and same padding starts at the first element") {
    const MaxPool1d pool{2, {.stride = 4, .padding = "same"}};
    const OnnxModel net = through_file(pool, randn({1, 1, 10}), {.free_axes = {{0, 2, "length"}}});
    check_exact(net(reshape(arange(16, f32), {1, 1, 16})), tensor({1, 5, 9, 13}, {1, 1, 4}));
}
