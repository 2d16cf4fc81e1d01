#include "support.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace {

/// `both` holds h and c, of which only an LSTM takes the second.
RecurrentState state_for(const AnyRecurrent& layer, const Tensor& both) {
    return {row(both, 0), is_lstm(layer) ? row(both, 1) : Tensor{}};
}

/// One bidirectional layer as its formulas have it, a sequence and a step at a time.
Tensor by_hand(const AnyRecurrent& layer, const Tensor& x, const std::vector<Index>& lengths, const Tensor& first) {
    const Index n = first.shape(-1);
    const std::string label = layer.label();
    const auto gate = [&](const Tensor& all, Index k) { return slice(all, 0, k * n, (k + 1) * n); };
    Tensor y = zeros({2 * x.shape(0) * x.shape(1), n}, x.dtype());
    std::vector<Tensor> last_h, last_c;
    for (Index way = 0; way < 2; ++way) {
        const AnyRecurrent::Weights& w = layer.weights[way];
        for (Index b = 0; b < x.shape(0); ++b) {
            const Tensor all_u = matmul(row(x, b), transpose(w.weight_ih)) + w.bias_ih;
            Tensor h = row(row(row(first, 0), way), b), c = row(row(row(first, 1), way), b);
            for (Index step = 0; step < lengths[b]; ++step) {
                const Index t = way == 0 ? step : lengths[b] - 1 - step;
                const Tensor u = row(all_u, t), v = matmul(w.weight_hh, h) + w.bias_hh;
                if (label.starts_with("Lstm")) {
                    c = sigmoid(gate(u + v, 1)) * c + sigmoid(gate(u + v, 0)) * tanh(gate(u + v, 2));
                    h = sigmoid(gate(u + v, 3)) * tanh(c);
                } else if (label.starts_with("Gru")) {
                    const Tensor z = sigmoid(gate(u + v, 1));
                    h = (1 - z) * tanh(gate(u, 2) + sigmoid(gate(u + v, 0)) * gate(v, 2)) + z * h;
                } else {
                    h = label.find("relu") != std::string::npos ? relu(u + v) : tanh(u + v);
                }
                set_row(y, (b * x.shape(1) + t) * 2 + way, h);
            }
            last_h.push_back(h);
            last_c.push_back(c);
        }
    }
    return joined({y, {stack(last_h), is_lstm(layer) ? stack(last_c) : Tensor{}}});
}

}  // namespace

TEST_CASE("recurrent layers have every derivative") {
    for (const AnyRecurrent& layer : every_cell(2, 3, {.bias = false})) {
        for (const Index time : {1, 3}) check_layer(layer, {2, time, 2}, {.low = -1, .high = 1});
    }
    for (const AnyRecurrent& layer : every_cell(2, 2, {.layers = 2, .bidirectional = true})) {
        INFO(layer.label());
        const auto run = [&](const Tensor& x, const Tensor& first, const Tensor& flat) {
            const RecurrentRunOptions options{.lengths = tensor({2, 0, 3}, i64), .state = state_for(layer, first)};
            return joined(unflatten(layer, flat).run(x, options));
        };
        check_op(run, {{3, 3, 2}, {2, 4, 3, 2}, {parameter_count(layer)}}, {.low = -1, .high = 1});
    }
}

TEST_CASE("recurrent layers are right over many blocks of steps and panels of gates, however threads share them") {
    Rng rng(3);
    const std::vector<Index> lengths{40, 3, 17, 40, 0, 39, 25, 1, 33, 8, 36, 21, 30};
    const Tensor x = randn({13, 40, 35}, f64, rng), first = randn({2, 2, 13, 70}, f64, rng);
    const auto results = [&](const AnyRecurrent& layer, auto run) {
        const auto [y, back] = pullback(run, layer, x, first);
        const auto [dlayer, dx, dfirst] = back(cos(y));
        return std::vector{y, flatten(dlayer), dx, dfirst};
    };
    const int threads = thread_count();
    set_threads(3);
    for (const AnyRecurrent& layer : every_cell(35, 70, {.bidirectional = true, .dtype = f64})) {
        const auto expected = results(layer, [&](const AnyRecurrent& m, const Tensor& input, const Tensor& both) {
            return under(as_if_small, [&] { return by_hand(m, input, lengths, both); });
        });
        // By default each thread takes some of the sequences; as if large, some of each step.
        for (const detail::Thresholds& forced : {as_if_small, detail::Thresholds{}, as_if_large}) {
            for (const DType dtype : {f32, f64}) {
                INFO(fmt::format("{} in {}, with threads from {} ns", layer.label(), dtype, forced.thread_nanoseconds));
                const auto run = [&](const AnyRecurrent& m, const Tensor& input, const Tensor& both) {
                    const RecurrentRunOptions options{tensor(lengths, i64), state_for(m, cast(both, dtype))};
                    return cast(joined(cast(m, dtype).run(cast(input, dtype), options)), f64);
                };
                const auto got = under(forced, [&] { return results(layer, run); });
                for (std::size_t k = 0; k < got.size(); ++k) {
                    CHECK(relative_error(got[k], expected[k]) < (dtype == f32 ? 1e-5 : 1e-13));
                }
            }
        }
    }
    set_threads(threads);
}

TEST_CASE("a sequence alone gets what it gets in a batch") {
    const Tensor x = randn({2, 4, 3}, f64), first = slice(x, 0, 0, 1);
    for (const AnyRecurrent& layer : every_cell(3, 270, {.dtype = f64})) {
        const auto [y, back] = pullback([&](const Tensor& at) { return layer(at); }, x);
        const auto [alone, back_alone] = pullback([&](const Tensor& at) { return layer(at); }, first);
        CHECK(relative_error(row(alone, 0), row(y, 0)) < 1e-14);
        CHECK(relative_error(row(back_alone(alone), 0), row(back(y), 0)) < 1e-13);
    }
}

TEST_CASE("a frozen recurrent weight gets no gradient, and leaves the others' alone") {
    const Tensor x = randn({2, 3, 2});
    for (const AnyRecurrent& layer : every_cell(2, 3)) {
        const auto loss = [&](const AnyRecurrent& m) { return sum(sin(m(x))); };
        const AnyRecurrent::Weights all = gradient(loss, layer).weights[0];
        freeze(layer.weights[0].weight_ih);
        freeze(layer.weights[0].bias_hh);
        const AnyRecurrent::Weights some = gradient(loss, layer).weights[0];
        CHECK((some.weight_ih.unused() && some.bias_hh.unused()));
        CHECK(same(some.weight_hh, all.weight_hh));
        CHECK(same(some.bias_ih, all.bias_ih));
    }
}

TEST_CASE("recurrent layers work under checkpoint and compile, with their dropout") {
    const Tensor x = randn({2, 5, 2}, f64), v = randn({2, 5, 2}, f64);
    for (const AnyRecurrent& layer : every_cell(2, 3, {.layers = 2, .dropout = 0.5, .dtype = f64})) {
        INFO(layer.label());
        const auto derivatives = [&](const auto& forward) {
            const auto loss = [&](const Tensor& at) { return sum(sin(forward(at))); };
            seed(1);
            const Tensor dx = gradient(loss, x), tangent = jvp(forward, x, v).second, curvature = hvp(loss, x, v);
            const Grads dw = gradient([&] { return loss(x); }, params(layer));
            return concat({reshape(concat({dx, tangent, curvature}, 2), {-1}), flatten(dw)});
        };
        CHECK(relative_error(derivatives(checkpoint(layer)), derivatives(layer)) < 1e-13);

        eval_mode(layer);
        const auto loss = [&](const AnyRecurrent& m) { return sum(sin(m(2 * x))); };
        const AnyRecurrent fused = under(only_fused, [&] { return compile(loss)(layer).gradient; });
        CHECK(relative_error(flatten(fused), flatten(gradient(loss, layer))) < 1e-13);
    }
}
