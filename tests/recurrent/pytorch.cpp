// The recurrent layers against PyTorch's, in both dtypes. fixtures/recurrent.py made the numbers.

#include "ebb/io/checkpoint.hpp"
#include "support.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace {

struct Reference {
    AnyRecurrent layer, gradient;
    std::map<std::string, State> data;
    EBB_FIELDS(layer, gradient, data)
};

/// Room for one case of the fixture. A ragged one has lengths and a first state.
Reference blank(const AnyRecurrent& layer, bool ragged) {
    const Tensor x = zeros({3, 4, 2}, f64);
    const auto [y, last] = layer.run(x);
    Reference reference{layer, clone(layer), {{"x", State{x}}, {"dx", State{x}}, {"y", State{y}}}};
    for (const std::string part : {"h", "c"}) {
        if (part == "c" && !is_lstm(layer)) continue;
        reference.data.emplace("last_" + part, last.h);
        if (!ragged) continue;
        reference.data.emplace(part, last.h);
        reference.data.emplace("d" + part, last.h);
    }
    return reference;
}

void compare(const Reference& reference, DType dtype) {
    const auto expect = [&](const std::string& name, const Tensor& got, const Tensor& expected) {
        INFO(fmt::format("{} in {}: {}", reference.layer.label(), dtype, name));
        CHECK(relative_error(cast(got, f64), expected) < (dtype == f32 ? 1e-5 : 1e-12));
    };
    const auto expect_data = [&](const std::string& name, const Tensor& got) {
        if (reference.data.contains(name)) expect(name, got, reference.data.at(name));
    };
    const auto given = [&](const std::string& name) {
        return reference.data.contains(name) ? cast(reference.data.at(name).tensor(), dtype) : Tensor{};
    };
    const auto loss = [&](const AnyRecurrent& layer, const Tensor& x, const Tensor& h, const Tensor& c) {
        RecurrentRunOptions options{.state = {h, c}};
        if (reference.data.contains("h")) options.lengths = tensor({2, 4, 1}, i64);
        const auto [y, last] = layer.run(x, options);
        expect_data("y", y);
        expect_data("last_h", last.h);
        expect_data("last_c", last.c);
        return sum(sin(y)) + sum(sin(last.h + 1)) + sum(sin(last.c + 2));
    };
    const AnyRecurrent layer = cast(reference.layer, dtype);
    const auto [dlayer, dx, dh, dc] = gradient(loss, layer, given("x"), given("h"), given("c"));
    expect("the weights' gradient", flatten(dlayer), flatten(reference.gradient));
    expect_data("dx", dx);
    expect_data("dh", dh);
    expect_data("dc", dc);

    const Grads implicit = gradient([&] { return loss(layer, given("x"), given("h"), given("c")); }, params(layer));
    CHECK(same(flatten(implicit), flatten(dlayer)));
}

}  // namespace

TEST_CASE("recurrent layers load PyTorch's state_dicts, and give its values and gradients") {
    const std::map<std::string, Reference> references{
        {"lstm", blank(Lstm{2, 3, {.dtype = f64}}, false)},
        {"lstm_deep", blank(Lstm{2, 3, {.layers = 2, .bidirectional = true, .dropout = 0.5, .dtype = f64}}, true)},
        {"gru", blank(Gru{2, 3, {.bias = false, .dtype = f64}}, false)},
        {"gru_deep", blank(Gru{2, 3, {.layers = 2, .bidirectional = true, .dtype = f64}}, true)},
        {"tanh", blank(Rnn{2, 3, {.layers = 3, .dtype = f64}}, true)},
        {"relu", blank(Rnn{2, 3, relu, {.bidirectional = true, .dtype = f64}}, false)}};
    load(EBB_FIXTURES "/recurrent.safetensors", references);
    eval_mode(references);
    for (const auto& entry : references) {
        for (const DType dtype : {f32, f64}) compare(entry.second, dtype);
    }
}
