// Dense, Dropout and the containers, spelled as a user would beside the standard library's names.

#include <cmath>
#include <complex>
#include <sstream>

#include "support.hpp"

using namespace ebb;
using namespace std;
using testing::check_layer, testing::relative_error, testing::same;

namespace {

struct Gated {
    Dense inner;
    Param gain{ones({1})};
    EBB_FIELDS(inner, gain)
    Tensor operator()(const Tensor& x) const { return inner(x) * gain; }
};

struct Scaled {
    double factor;
    Tensor operator()(const Tensor& x) const { return x * factor; }
    string label() const { return fmt::format("times {}", factor); }
};

struct Model {
    Chain encoder;
    vector<Dense> heads;
    optional<Dense> extra;
    Param temperature{ones({})};
    EBB_FIELDS(encoder, heads, extra, temperature)
};

using Names = vector<string>;

}  // namespace

TEST_CASE("Dense takes a vector or any leading axes") {
    const Dense dense{tensor({1, 2, 3, 4, 5, 6}, {3, 2}), tensor({1, 0, -20}), relu};
    CHECK(same(dense(tensor({1, 1})), tensor({4, 7, 0})));
    CHECK(dense(ones({4, 5, 2})).shape() == Shape{4, 5, 3});
    CHECK(dense(ones({0, 2})).shape() == Shape{0, 3});
    for (const Shape& input : {Shape{4}, Shape{3, 4}, Shape{2, 3, 4}}) check_layer(Dense{4, 3, tanh}, input);
    check_layer(Dense{4, 3, {.bias = false}}, {2, 4});
}

TEST_CASE("Dense's options") {
    const Dense plain{vector<int>(50).size(), 20};
    CHECK(plain.weight.shape() == Shape{20, 50});
    CHECK(max(abs(plain.weight)) <= std::sqrt(6.0 / 70));
    CHECK(same(plain.bias, zeros({20})));

    const Dense bare{5, 1, {.bias = false, .dtype = f64}};
    CHECK(params(bare).names() == Names{"weight"});
    CHECK_FALSE(clone(bare).bias.has_value());
    CHECK(Dense{5, 1, relu, {.dtype = f64}}.bias.dtype() == f64);

    Rng first{7}, second{7};
    CHECK(same(Dense{3, 2, {.init = kaiming_normal, .rng = &first}}.weight, kaiming_normal({2, 3}, f32, second)));
    CHECK_ERROR((Dense{0, 3}), "Dense", "input size", "0");
    CHECK_ERROR((Dense{2, 3, {.dtype = i64}}), "Dense", "i64");
    CHECK_ERROR((Dense{ones({3, 2}), ones({2})}), "[3, 2]", "[2]");
    CHECK_ERROR(Dense{}(ones({2})), "Dense", "weight");
}

TEST_CASE("Dense ties given Params and passes gradients to given tensors") {
    const Dense first{2, 2}, tied{first.weight, first.bias, tanh};
    CHECK(same_cell(first.weight, tied.weight));
    CHECK(parameter_count(Chain{first, tied}) == 6);
    check_op(
        [](const Tensor& w, const Tensor& b, const Tensor& x) {
            return Dense{w, b, tanh}(x);
        },
        {{3, 2}, {3}, {4, 2}});
    check_op([](const Tensor& w, const Tensor& x) { return Dense{w, tanh}(x); }, {{3, 2}, {2}});
}

TEST_CASE("The two styles give one gradient") {
    Chain model{Dense{6, 5, relu}, Dropout{0.1}, Dense{5, 3}};
    const Tensor x = randn({4, 6}), labels = tensor({0, 2, 1, 2}, i64);
    seed(1);
    auto [loss, g] = value_and_gradient([&](const Chain& m) { return cross_entropy(m(x), labels); }, model);
    seed(1);
    const Grads gs = gradient([&] { return cross_entropy(model(x), labels); }, params(model));
    CHECK(loss > 0);
    CHECK(same(g.at<Dense>(0).weight, gs[model.at<Dense>(0).weight]));
    CHECK(same(g.at<Dense>(2).bias, gs[model.at<Dense>(-1).bias]));
}

TEST_CASE("A Chain holds layers, activations, lambdas and chains") {
    const double shift = 1;
    const Chain inner{Dense{2, 3}, tanh};
    const Chain model{inner, Gated{Dense{3, 2}}, Scaled{2}, [shift](const auto& x) { return x + shift; }, softmax};
    CHECK(params(model).names() == Names{"0.0.weight", "0.0.bias", "1.inner.weight", "1.inner.bias", "1.gain"});
    const Tensor x = randn({4, 2});
    CHECK(same(model(x), softmax(model.at<Gated>(1)(inner(x)) * 2 + 1)));
    CHECK(same(Chain{}(x), x));
    check_layer(model, {3, 2});
    CHECK_ERROR(model.at<Dense>(1), "layer 1", "Dense", "Gated");
    CHECK_ERROR(model[5], "layer 5");
}

TEST_CASE("An activation after a Dense is the same as one inside it") {
    const Dense dense{4, 8};
    const Tensor x = randn({3, 4});
    CHECK(same(Chain{dense, tanh}(x), Dense{dense.weight, dense.bias, tanh}(x)));
    CHECK(relative_error(Chain{dense, relu, sigmoid, softmax}(x), softmax(sigmoid(relu(dense(x))))) < 1e-6);
    CHECK(relative_error(Chain{Dense{dense.weight, relu}, sigmoid}(x), sigmoid(relu(dense(x)))) < 1e-6);
}

TEST_CASE("A list of exactly one container is a copy") {
    const Chain chain{Dense{2, 2}, relu};
    CHECK(params(Chain{chain}).names() == Names{"0.weight", "0.bias"});
    CHECK(Chain{chain, chain}.size() == 2);
    CHECK(Chain{relu}.size() == 1);
    const Parallel parallel{chain, tanh};
    CHECK(Parallel{parallel}.size() == 2);
    const SkipConnection skip{chain};
    CHECK(params(SkipConnection{skip}).names() == params(skip).names());
}

TEST_CASE("A Chain is built, sliced and edited at run time") {
    Chain model;
    for (int i = 0; i < 20; ++i) {
        model.push_back(Dense{3, 3});
        model.push_back(tanh);
    }
    const Tensor x = randn({2, 3});
    CHECK(relative_error(model.slice(7)(model.slice(0, 7)(x)), model(x)) < 1e-6);
    CHECK(same_cell(model.slice(-2).at<Dense>(0).weight, model.at<Dense>(38).weight));
    CHECK_ERROR(model.slice(3, 41), "40", "41");

    model[-2] = Dense{3, 7};
    CHECK(model(x).shape() == Shape{2, 7});
    Chain nested{model, relu};
    nested[0] = nested.at<Chain>(0)[0];
    CHECK(parameter_count(nested) == 12);
    Chain outer{model.slice(0, 2), relu, relu};
    outer = outer.at<Chain>(0);
    CHECK(same(outer(x), model.slice(0, 2)(x)));
}

TEST_CASE("A Param captured by a lambda in a Chain is reported") {
    const Chain model{Dense{2, 2}, [hidden = Dense{2, 2}](const Tensor& x) { return hidden(x); }};
    CHECK_ERROR(params(model), "EBB_FIELDS");
}

TEST_CASE("A wrong shape names the layer's path and both shapes") {
    const Tensor x = ones({4, 2});
    const Chain broken{Dense{2, 3}, relu, Chain{Dropout{0}, Dense{5, 1}}};
    CHECK_ERROR(broken(x), "2.1", "Dense{5, 1}", "[..., 5]", "[4, 3]");
    CHECK_ERROR(broken(cast(x, f64)), "layer 0:", "f32", "f64");

    const Model model{broken, {Dense{2, 1}, Dense{7, 1}}, {}};
    CHECK_ERROR(gradient([&](const Model& m) { return sum(m.encoder(x)); }, model), "encoder.2.1", "[4, 3]");
    CHECK_ERROR(gradient([&] { return sum(model.heads[1](x)); }, params(model)), "heads.1", "[..., 7]", "[4, 2]");

    CHECK_ERROR((Chain{relu, Gated{Dense{3, 3}}}(x)), "1.inner", "[4, 2]");
    CHECK_ERROR((Chain{relu, relu, Parallel{relu, SkipConnection{Dense{3, 3}}}}(x)), "2.1.layer", "[4, 2]");
    const auto reshaper = [](const Tensor& in) { return reshape(in, {5}); };
    CHECK_ERROR((Chain{relu, Chain{relu, relu, reshaper}}(x)), "1.2", "reshape");
}

TEST_CASE("An error of the user's own type passes through a Chain") {
    struct Own : Error {
        using Error::Error;
    };
    CHECK_THROWS_AS(Chain{[](const Tensor&) -> Tensor { throw Own("mine"); }}(ones({1})), Own);
}

TEST_CASE("Branches are joined") {
    const Tensor x = tensor({-1, 2}, {1, 2});
    CHECK(same(Parallel{relu, abs, Scaled{10}}(x), tensor({-9, 24}, {1, 2})));
    CHECK(same(Parallel{maximum, {negative, Scaled{2}}}(x), tensor({1, 4}, {1, 2})));
    CHECK(same(SkipConnection{relu, Join::concat}(x), tensor({0, 2, -1, 2}, {1, 4})));
    CHECK(same(SkipConnection{abs, Join::multiply}(x), tensor({-1, 4}, {1, 2})));
    CHECK(SkipConnection{relu, Join::concat_channels}(ones({2, 3, 4, 4})).shape() == Shape{2, 6, 4, 4});
    CHECK_ERROR((SkipConnection{Dense{2, 1}}(x)), "[1, 1]", "[1, 2]");
    check_layer(Parallel{Join::concat, {Dense{3, 2, tanh}, SkipConnection{Dense{3, 3, sigmoid}}}}, {2, 3});
}

TEST_CASE("Flatten and Embedding") {
    CHECK(Flatten{}(ones({2, 3, 4})).shape() == Shape{2, 12});
    CHECK(Flatten{}(ones({0, 3, 4})).shape() == Shape{0, 12});
    CHECK(Flatten{-2}(ones({2, 3, 4, 5})).shape() == Shape{2, 3, 20});
    CHECK_ERROR(Flatten{}(ones({3})), "Flatten", "[3]");
    check_layer(Flatten{}, {2, 3, 2});

    check_op([](const Tensor& table) { return Embedding{table}(tensor({2, 0, 2}, u8)); }, {{4, 3}});
    CHECK_ERROR((Embedding{4, 3}(tensor({1, 17}, i64))), "Embedding{4, 3}", "17");
    CHECK_ERROR((Embedding{4, 3}(tensor({1}))), "Embedding{4, 3}", "f32");
}

TEST_CASE("Dropout drops independently at its rate, and rescales") {
    const DType dtype = GENERATE(f32, f64);
    const Index count = 200'000;
    const Dropout dropout{0.25};
    seed(3);
    const Tensor y = dropout(ones({count}, dtype)), kept = cast(y != 0, f64), again = cast(dropout(y + 1) != 0, f64);
    CHECK_THAT(value(max(y)), WithinRel(4.0 / 3, 1e-6));
    CHECK_THAT(value(mean(kept)), WithinAbs(0.75, 0.005));
    CHECK_THAT(value(mean(kept * again)), WithinAbs(0.75 * 0.75, 0.005));
    for (const Index lag : {1, 2, 16, 256, 4096}) {
        CHECK_THAT(value(mean(slice(kept, 0, lag, count) * slice(kept, 0, 0, count - lag))),
                   WithinAbs(0.75 * 0.75, 0.005));
    }
}

TEST_CASE("Dropout follows its mode, its generator and its edge rates") {
    const Chain model{Dropout{0.5}};
    const Tensor x = ones({100});
    eval_mode(model);
    CHECK(same(model(x), x));
    CHECK(same(gradient([&](const Tensor& in) { return sum(model(in)); }, x), x));
    train_mode(model);
    CHECK_FALSE(same(model(x), model(x)));
    check_op(
        [](const Tensor& in) {
            Rng rng{5};
            return square(Dropout{0.4}(in, rng));
        },
        {{3, 7}});
    CHECK(same(Dropout{0}(x), x));
    CHECK(same(Dropout{1}(x), zeros({100})));
    CHECK_ERROR(Dropout{1.5}, "Dropout", "1.5");
}

TEST_CASE("Printing shows layers and parameter counts") {
    const Chain chain{Dense{784, 256, relu}, Dropout{0.1}, Dense{256, 10, {.bias = false}}, softmax};
    ostringstream stream;
    stream << chain;
    CHECK(stream.str() ==
          "Chain                         203,520 parameters\n"
          "  0: Dense{784, 256, relu}    200,960\n"
          "  1: Dropout{0.1}\n"
          "  2: Dense{256, 10, no bias}    2,560\n"
          "  3: softmax");
    CHECK(fmt::format("{}", chain) == stream.str());
    CHECK(to_string(Conv2d{1, 6, 5, relu, {.padding = 2}}) == "Conv2d{1, 6, 5, relu, padding 2}  156 parameters");

    const Dense head{2, 1};
    freeze(head);
    const Model model{Chain{Gated{Dense{1, 2}}, Scaled{2}, [](const Tensor& x) { return x; }}, {head, head}, {}};
    CHECK(summary(model) ==
          "Model                     9 parameters (3 frozen)\n"
          "  encoder: Chain          5\n"
          "    0: Gated              5\n"
          "      inner: Dense{1, 2}  4\n"
          "      gain: Param [1]     1\n"
          "    1: times 2\n"
          "    2: function\n"
          "  heads: vector           3 (3 frozen)\n"
          "    0: Dense{2, 1}        3 (3 frozen)\n"
          "    1: Dense{2, 1}        3 (3 frozen) (tied to heads.0)\n"
          "  temperature: Param []   1");
}

TEST_CASE("Initialisers have their variances") {
    const Shape shape{60, 40, 5, 5};
    const pair<Initialiser, double> expected[] = {{glorot_uniform, 2.0 / 2500},  {glorot_normal, 2.0 / 2500},
                                                  {kaiming_uniform, 2.0 / 1000}, {kaiming_normal, 2.0 / 1000},
                                                  {lecun_uniform, 1.0 / 1000},   {lecun_normal, 1.0 / 1000},
                                                  {truncated_normal, 0.77374}};
    Rng rng{1};
    for (const auto& [init, spread] : expected) {
        const Tensor weight = init(shape, f32, rng);
        CHECK_THAT(value(mean(square(weight))), WithinRel(spread, 0.03));
        CHECK_THAT(value(mean(weight)), WithinAbs(0, 0.02 * std::sqrt(spread)));
    }
    CHECK(max(abs(truncated_normal(shape))) <= 2);
    CHECK_ERROR(glorot_uniform({5}), "glorot_uniform", "[5]");

    const Tensor wide = reshape(orthogonal({6, 2, 2, 2}, f64), {6, 8}), tall = orthogonal({50, 49}, f64);
    CHECK(relative_error(matmul(wide, transpose(wide)), eye(6, f64)) < 1e-14);
    CHECK(relative_error(matmul(transpose(tall), tall), eye(49, f64)) < 1e-14);
}
