#include "ebb/core/detail/tape/tracer.hpp"
#include "support.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace {

AnyRecurrent all_halves(const AnyRecurrent& layer) { return unflatten(layer, full({parameter_count(layer)}, 0.5)); }

}  // namespace

TEST_CASE("the reverse direction starts at a sequence's own end") {
    const auto [y, last] = all_halves(Lstm{1, 1, {.bidirectional = true}})
                               .run(tensor({1, 2, not_a_number}, {1, 3, 1}), {.lengths = tensor({2}, i64)});
    CHECK_THAT(value(last.h(0, 0, 0)), WithinAbs(0.8281, 5e-5));
    CHECK_THAT(value(last.h(1, 0, 0)), WithinAbs(0.7835, 5e-5));
    CHECK(same(slice(y, 1, 2, 3), zeros({1, 1, 2})));
}

TEST_CASE("a GRU resets after its product") {
    const RecurrentResult next = all_halves(Gru{1, 1}).step(ones({1, 1}), {ones({1, 1, 1})});
    CHECK_THAT(value(next.outputs), WithinAbs(0.9946, 5e-5));
}

TEST_CASE("padding reaches no value and no derivative") {
    const Tensor lengths = tensor({1, 3, 2}, i64), x = randn({3, 4, 2}, f64), v = randn({3, 4, 2}, f64);
    const Tensor within = unsqueeze(unsqueeze(lengths, 1) > arange(4), 2);
    for (const AnyRecurrent& layer : every_cell(2, 3, {.layers = 2, .bidirectional = true, .dtype = f64})) {
        INFO(layer.label());
        const auto loss = [&](const AnyRecurrent& m, const Tensor& at) {
            return sum(sin(joined(m.run(at, {.lengths = lengths}))));
        };
        const auto everything = [&](const Tensor& at) {
            const auto [dlayer, dx] = gradient(loss, layer, at);
            const auto slope = [&](const AnyRecurrent& m) { return sum(v * std::get<1>(gradient(loss, m, at))); };
            CHECK(same(where(within, 0, dx), zeros_like(x)));
            return concat({joined(layer.run(at, {.lengths = lengths})), flatten(dlayer), reshape(dx, {-1}),
                           flatten(gradient(slope, layer))});
        };
        const Tensor expected = everything(x);
        for (const double padding : {not_a_number, inf}) CHECK(same(everything(where(within, x, padding)), expected));
    }
}

TEST_CASE("a NaN stays within its sequence, and large inputs saturate") {
    Tensor x = randn({2, 3, 2});
    x(0, 1, 0) = not_a_number;
    for (const AnyRecurrent& layer : every_cell(2, 3)) {
        const Tensor y = layer(x);
        CHECK(same(sum(isnan(y), 2), tensor({0, 3, 3, 0, 0, 0}, {2, 3}, i64)));
        const auto loss = [](const AnyRecurrent& m) { return sum(m(full({1, 3, 2}, 1e30))); };
        CHECK(value(sum(isnan(flatten(gradient(loss, layer))))) == 0);
    }
}

TEST_CASE("steps, and runs over pieces, add up to the whole run") {
    const Tensor x = randn({5, 6, 4}, f64);
    for (const AnyRecurrent& layer : every_cell(4, 19, {.layers = 2, .dtype = f64})) {
        INFO(layer.label());
        const auto whole = [&](const AnyRecurrent& m) { return joined(m.run(x)); };
        const auto pieces = [&](const AnyRecurrent& m) {
            RecurrentResult so_far = m.run(slice(x, 1, 0, 3));
            for (Index t = 3; t < 6; ++t) {
                const auto [y, next] = m.step(squeeze(slice(x, 1, t, t + 1), 1), so_far.state);
                so_far = {concat({so_far.outputs, unsqueeze(y, 1)}, 1), next};
            }
            return joined(so_far);
        };
        const auto [y, back] = pullback(whole, layer);
        const auto [pieced, back_through_pieces] = pullback(pieces, layer);
        CHECK(relative_error(pieced, y) < 1e-14);
        CHECK(relative_error(flatten(back_through_pieces(y)), flatten(back(y))) < 1e-13);
        CHECK(same(layer(x), layer.run(x).outputs));
    }
}

TEST_CASE("stop_gradient cuts a state off from what came before") {
    const Lstm lstm{2, 3};
    const auto loss = [&](const Tensor& x) {
        return sum(lstm.step(ones({1, 2}), stop_gradient(lstm.run(x).state)).outputs);
    };
    CHECK(same(gradient(loss, randn({1, 4, 2})), zeros({1, 4, 2})));
}

TEST_CASE("a state that is left empty may be differentiated") {
    const Tensor x = randn({40, 2, 2}, f64);
    for (const AnyRecurrent& layer : every_cell(2, 30, {.dtype = f64})) {
        const auto loss = [&](const Tensor& at, const Tensor& h) { return sum(layer.run(at, {.state = {h}}).outputs); };
        const auto [dx, dh] = gradient(loss, x, Tensor{});
        CHECK(same(dx, std::get<0>(gradient(loss, x, zeros({1, 40, 30}, f64)))));
        CHECK(dh.size() == 0);
    }
}

TEST_CASE("no sequences, or no steps, leave the state alone and the gradient zero") {
    for (const AnyRecurrent& layer : every_cell(2, 3, {.bidirectional = true})) {
        for (const Shape& shape : {Shape{0, 4, 2}, Shape{2, 0, 2}}) {
            const Tensor x = zeros(shape), h = randn({2, shape[0], 3});
            CHECK(layer(x).shape() == Shape{shape[0], shape[1], 6});
            CHECK(jvp([&](const AnyRecurrent& m) { return m(x); }, layer, layer).second.shape() == layer(x).shape());
            const auto last = [&](const AnyRecurrent& m, const Tensor& first) {
                return m.run(x, {.state = {first}}).state.h;
            };
            const auto [y, back] = pullback(last, layer, h);
            CHECK(same(y, h));
            CHECK(same(flatten(std::get<0>(back(h))), zeros({parameter_count(layer)})));
            CHECK(same(std::get<1>(back(h)), h));
            CHECK(same(jvp([&](const Tensor& first) { return last(layer, first); }, h, h).second, h));
        }
    }
}

TEST_CASE("an adjoint that fades through a long sequence is never subnormal") {
    Rnn halving{1, 1, {.bias = false}};
    halving.weights[0].weight_ih = ones({1, 1});
    halving.weights[0].weight_hh = full({1, 1}, 0.5);
    const Tensor dx = gradient([&](const Tensor& x) { return sum(halving.run(x).state.h); }, zeros({1, 140, 1}));
    CHECK(value(dx(0, 139 - 126, 0)) == 0x1p-126);
    CHECK(value(dx(0, 139 - 127, 0)) == 0);
    CHECK(value(full({}, 0x1p-126) * 0.5) == 0x1p-127);
}

TEST_CASE("dropout acts between recurrent layers, in train mode") {
    const Tensor x = randn({2, 3, 4});
    const Gru deep{4, 4, {.layers = 2, .dropout = 0.25}};
    Gru lower{4, 4}, upper{4, 4};
    lower.weights[0] = deep.weights[0];
    upper.weights[0] = deep.weights[1];
    seed(5);
    const auto [y, last] = deep.run(x);
    seed(5);
    CHECK(same(y, upper(Dropout{0.25}(lower(x)))));
    CHECK(same(slice(last.h, 0, 0, 1), lower.run(x).state.h));
    eval_mode(deep);
    CHECK(same(deep(x), upper(lower(x))));
}

TEST_CASE("recurrent layers go into a Chain, a summary and predict") {
    const Chain model{Lstm{2, 3, {.layers = 2, .bidirectional = true, .dropout = 0.1}}, Gru{6, 4, {.bias = false}},
                      Rnn{4, 5, relu}};
    CHECK_THAT(summary(model), ContainsSubstring("0: Lstm{2, 3, 2 layers, bidirectional, dropout 0.1}  432"));
    CHECK_THAT(summary(model), ContainsSubstring("1: Gru{6, 4, no bias}"));
    CHECK(to_string(Rnn{4, 5, relu, {.dtype = f64}}) == "Rnn{4, 5, relu, f64}  55 parameters");

    const Tensor x = randn({1, 3, 2});
    std::vector<float> y(15);
    CHECK_ERROR(predict(model, x.data<float>(), x.shape(), y), "expected eval mode");
    eval_mode(model);
    CHECK(predict(model, x.data<float>(), x.shape(), y) == Shape{1, 3, 5});
    CHECK(y == model(x).to_vector<float>());
    CHECK(predict(Gru{2, 5}, x.data<float>(), x.shape(), y) == Shape{1, 3, 5});
}

TEST_CASE("a tracer sees one op for each direction of each layer") {
    struct Names final : detail::Tracer {
        void see(const char* name, const detail::Attributes& attributes, std::span<const detail::Value>,
                 detail::Value) override {
            seen += name;
            for (const auto& [key, setting] : attributes.listed) {
                if (const Index* number = std::get_if<Index>(&setting); number && *number == 1)
                    seen += fmt::format(" {}", key);
            }
            seen += ";";
        }
        std::string seen;
    };
    const Rnn rnn{2, 3, relu, {.bidirectional = true}};
    const Tensor x = randn({1, 3, 2});
    Names names;
    rnn(x);
    CHECK_THAT(names.seen, StartsWith("Rnn relu;Rnn reverse relu;concat"));
}

TEST_CASE("recurrent layers say what they expected, and what came") {
    CHECK_ERROR((Lstm{0, 3}), "Lstm: expected a positive input size, got 0");
    CHECK_ERROR((Gru{2, -1}), "Gru: expected a positive hidden size, got -1");
    CHECK_ERROR((Rnn{2, 3, {.layers = 0}}), "Rnn: expected a positive number of layers, got 0");
    CHECK_ERROR((Gru{2, 3, {.dropout = 0.5}}), "between layers", "put a Dropout after it");
    CHECK_ERROR((Gru{2, 3, {.dropout = not_a_number}}), "Gru: expected a dropout in [0, 1], got nan");
    CHECK_ERROR((Gru{2, 3, {.dtype = i64}}), "Gru: expected the dtype f32 or f64, got i64");
    CHECK_ERROR((Rnn{2, 3, gelu}), "Rnn: expected the activation tanh or relu, got gelu");

    Lstm lstm{2, 3};
    const Tensor x = zeros({4, 5, 2}), h = zeros({1, 4, 3});
    CHECK_ERROR(lstm(zeros({5, 2})), "Lstm{2, 3}: expected an input of shape [batch, time, 2], got [5, 2]");
    CHECK_ERROR((Chain{Dense{2, 7}, lstm}(x)), "1", "Lstm{2, 3}", "[batch, time, 2], got [4, 5, 7]");
    CHECK_ERROR(lstm.step(x), "Lstm{2, 3}: expected an input of shape [batch, 2], got [4, 5, 2]");
    CHECK_ERROR(lstm(cast(x, f64)), "Lstm{2, 3}: expected an input of dtype f32, got f64");
    CHECK_ERROR(lstm.run(x, {.state = {zeros({4, 3})}}), "Lstm{2, 3}", "state h of f32 [1, 4, 3]", "got f32 [4, 3]");
    CHECK_ERROR(lstm.run(x, {.state = {h, cast(h, f64)}}), "state c of f32 [1, 4, 3]", "got f64 [1, 4, 3]");
    CHECK_ERROR((Gru{2, 3}.run(x, {.state = {h, h}})), "Gru{2, 3}: expected a state without c");
    CHECK_ERROR(lstm.run(x, {.lengths = tensor({5, 5}, i64)}), "Lstm{2, 3}", "lengths of i64 [4]", "got i64 [2]");
    CHECK_ERROR(lstm.run(x, {.lengths = ones({4})}), "lengths of i64 [4]", "got f32 [4]");
    CHECK_ERROR(lstm.run(x, {.lengths = tensor({5, 6, 1, 1}, i64)}), "from 0 to 5", "got 6 for sequence 1");
    CHECK_ERROR(lstm.run(x, {.lengths = tensor({5, 5, -1, 1}, i64)}), "got -1 for sequence 2");
    CHECK_ERROR((Gru{2, 3, {.bidirectional = true}}.step(zeros({4, 2}))), "bidirectional}: expected one direction");

    lstm.weights[0].weight_hh = Param{zeros({3, 3})};
    CHECK_ERROR(lstm(x), "Lstm{2, 3}: expected its weight_hh_l0 to be f32 [12, 3], got f32 [3, 3]");
    lstm.weights.clear();
    CHECK_ERROR(lstm(x), "Lstm{2, 3}: expected weights.size() to be 1, got 0");
}
