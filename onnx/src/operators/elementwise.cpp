#include <numbers>

#include "ebb/nn/dropout.hpp"
#include "kernels/elementwise.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

using std::numbers::sqrt2;

/// The functions that ONNX and ebb define alike.
struct Twin {
    const char* name;
    Function function;
};
constexpr Twin twins[] = {{"Acos", Function::acos},         {"Acosh", Function::acosh},
                          {"Asin", Function::asin},         {"Asinh", Function::asinh},
                          {"Atan", Function::atan},         {"Atanh", Function::atanh},
                          {"Ceil", Function::ceil},         {"Cos", Function::cos},
                          {"Cosh", Function::cosh},         {"Erf", Function::erf},
                          {"Exp", Function::exp},           {"Floor", Function::floor},
                          {"Log", Function::log},           {"Sin", Function::sin},
                          {"Sinh", Function::sinh},         {"Sqrt", Function::sqrt},
                          {"Tan", Function::tan},           {"Tanh", Function::tanh},
                          {"Abs", Function::abs},           {"Neg", Function::negative},
                          {"Sign", Function::sign},         {"Relu", Function::relu},
                          {"Sigmoid", Function::sigmoid},   {"Round", Function::round_even},
                          {"Softplus", Function::softplus}, {"HardSwish", Function::hard_swish}};

template <std::size_t k>
Tensor run_twin(const Run& x) {
    return through_floats(x[0], [](const Tensor& y) { return map(twins[k].function, y); });
}

/// ebb's arithmetic on bytes gives i64, and ONNX's wraps around.
Tensor wrapped(Tensor y, DType dtype) {
    if (dtype != u8) return y;
    const Tensor wide = cast(y, f64);
    return cast(wide - 256 * floor(wide / 256), u8);
}

template <Function f>
Tensor folded(const Run& x) {
    Tensor y = x[0];
    for (std::size_t k = 1; k < x.count(); ++k) y = map(f, y, x[k]);
    return wrapped(std::move(y), x[0].dtype());
}

Tensor run_div(const Run& x) {
    return through_floats(x[0], [&](const Tensor& a) { return a / x[1]; });
}

Tensor run_mod(const Run& x) {
    return through_floats(x[0], [&](const Tensor& a) {
        const Tensor rest = fmod(a, x[1]);
        return x.flag("fmod") ? rest : where(rest * x[1] < 0, rest + x[1], rest);
    });
}

Tensor run_pow(const Run& x) {
    // As a number, an exponent of 2 takes the quick way.
    const bool is_number = x[1].rank() == 0 && !is_tracing();
    return through_floats(x[0],
                          [&](const Tensor& a) { return is_number ? pow(a, x[1]()) : pow(a, cast(x[1], a.dtype())); });
}

Tensor run_clip(const Run& x) {
    if (x.has(1) && x.has(2)) {
        const Real high = only_element("max", x[2]);
        return clamp(x[0], minimum(only_element("min", x[1]), high), high);
    }
    if (x.has(1)) return where(x[0] < x[1], x[1], x[0]);
    return x.has(2) ? where(x[0] > x[2], x[2], x[0]) : x[0];
}

Tensor run_dropout(const Run& x) {
    const bool drops = x.conditions.training && x.has(2) && any_true(x[2]);
    const double rate = !drops ? 0 : x.has(1) ? value(x[1]) : 0.5;
    if (rate != 0 && x.node.attributes.contains("seed")) fail("ebb cannot repeat the draws of its seed");
    if (rate == 0 && !x.wants(1)) return x[0];
    const Tensor factors = Dropout(rate)(ones_like(x[0]));
    x.give(1, factors != 0);
    return strong_product(x[0], factors);
}

Tensor run_shrink(const Run& x) {
    const double edge = x.number("lambd", 0.5), bias = x.number("bias", 0);
    return where(x[0] < -edge, x[0] + bias, where(x[0] > edge, x[0] - bias, 0));
}

Wire call(const char* op, const Wire& x) { return node(op, {x}); }
Wire truncated(const Wire& x) { return call("Sign", x) * call("Floor", call("Abs", x)); }

// Near 0 these two keep the digits that a sum with 1 would lose.
Wire exp_less_one(const Wire& x) { return call("Tanh", x * 0.5) * (call("Exp", x) + 1); }
Wire log_of_one_more(const Wire& x) {
    const Wire sum = x + 1, log = call("Log", sum);
    return chosen(node(boolean, "Equal", {sum, constant(1, x->dtype)}), x, chosen(x < 1, log * (x / (sum - 1)), log));
}

/// Positions' angles are f64, for which ONNX Runtime has a sine but no cosine.
Wire write_cosine(const Wire& x) {
    if (x->dtype == f32) return call("Cos", x);
    const Wire half = call("Sin", x * 0.5);
    return 1 - 2 * (half * half);
}

Wire with_sign_of(const Wire& x, const Wire& other) {
    const Wire size = call("Abs", x);
    return chosen(other + 1 / other < 0, call("Neg", size), size);  // The quotient tells -0 from 0.
}

Wire write_atan2(const Wire& y, const Wire& x) {
    const Wire rise = call("Abs", y), acute = chosen(0 < rise, call("Atan", rise / call("Abs", x)), rise);
    return with_sign_of(chosen(x + 1 / x < 0, std::numbers::pi - acute, acute), y);
}

Wire write_logaddexp(const Wire& a, const Wire& b) {
    const Wire gap = chosen(node(boolean, "Equal", {a, b}), constant(0, a->dtype), call("Abs", a - b));
    return node("Max", {a, b}) + log_of_one_more(call("Exp", call("Neg", gap)));
}

Wire write_hypot(const Wire& a, const Wire& b) {
    const Wire sides[] = {call("Abs", a), call("Abs", b)}, longer = node("Max", {sides[0], sides[1]});
    const Wire shorter = node("Min", {sides[0], sides[1]});
    const Wire ratio = chosen(shorter < longer, shorter / longer, constant(1, a->dtype));
    return longer * call("Sqrt", 1 + ratio * ratio);
}

Wire write_strong_product(const Wire& a, const Wire& b) {
    const Wire zero = constant(0, a->dtype);
    return chosen(node("Or", {node(boolean, "Equal", {a, zero}), node(boolean, "Equal", {b, zero})}), zero, a * b);
}

Export of_one(const char* name, Wire (*write)(const Wire&)) {
    return {name, [=](const Applied& x) { return write(x[0]); }};
}
Export of_two(const char* name, Wire (*write)(const Wire&, const Wire&)) {
    return {name, [=](const Applied& x) { return write(x[0], x[1]); }};
}
Export renamed(const char* name, const char* op) {
    return {name, [=](const Applied& x) { return node(op, x.inputs); }};
}

}  // namespace

Family elementwise_family() {
    Family family{
        "elementwise",
        {{"Add", 7, "", folded<Function::add_2>},
         {"Sub", 7, "", folded<Function::subtract_2>},
         {"Mul", 7, "", folded<Function::multiply_2>},
         {"Div", 7, "", run_div},
         {"Mod", 10, "fmod", run_mod},
         {"Pow", 7, "", run_pow, from_input(1)},
         {"Max", 8, "", folded<Function::maximum_2>},
         {"Min", 8, "", folded<Function::minimum_2>},
         {"Sum", 8, "", folded<Function::add_2>},
         {"Mean", 8, "", [](const Run& x) { return folded<Function::add_2>(x) / static_cast<double>(x.count()); }},
         {"Reciprocal", 6, "", [](const Run& x) { return 1 / x[0]; }},
         {"Clip", 11, "", run_clip, from_input(1)},
         {"Dropout", 10, "ratio seed", run_dropout, from_input(1)},
         {"Elu", 6, "alpha", [](const Run& x) { return elu(x[0], x.number("alpha", 1)); }},
         {"Celu", 12, "alpha", [](const Run& x) { return x.number("alpha", 1) * elu(x[0] / x.number("alpha", 1)); }},
         {"Selu", 6, "alpha gamma",
          [](const Run& x) {
              return x.number("gamma", 1.0507009873554805) * elu(x[0], x.number("alpha", 1.6732632423543772));
          }},
         {"LeakyRelu", 6, "alpha", [](const Run& x) { return leaky_relu(x[0], x.number("alpha", 0.01)); }},
         {"PRelu", 7, "", [](const Run& x) { return leaky_relu(x[0], x[1]); }},
         {"ThresholdedRelu", 10, "alpha", [](const Run& x) { return where(x[0] > x.number("alpha", 1), x[0], 0); }},
         {"Shrink", 9, "bias lambd", run_shrink},
         {"Softsign", 1, "", [](const Run& x) { return x[0] / (1 + abs(x[0])); }},
         {"HardSigmoid", 6, "alpha beta",
          [](const Run& x) { return clamp(x.number("alpha", 0.2) * x[0] + x.number("beta", 0.5), 0, 1); }},
         {"Gelu", 20, "approximate",
          [](const Run& x) { return x.text("approximate", "none") == "tanh" ? gelu_tanh(x[0]) : gelu(x[0]); }},
         {"Mish", 18, "", [](const Run& x) { return mish(x[0]); }},
         {"Swish", 24, "alpha",
          [](const Run& x) {
              const double slope = x.number("alpha", 1);
              return slope == 1 ? silu(x[0]) : x[0] * sigmoid(slope * x[0]);
          }}},
        {renamed("add", "Add"),
         renamed("subtract", "Sub"),
         renamed("multiply", "Mul"),
         renamed("divide", "Div"),
         renamed("pow", "Pow"),
         renamed("maximum", "Max"),
         renamed("minimum", "Min"),
         renamed("selu", "Selu"),
         {"leaky_relu", [](const Applied& x) { return node(x.inputs.size() == 1 ? "LeakyRelu" : "PRelu", x.inputs); }},
         {"elu",
          [](const Applied& x) {
              return x.inputs.size() == 1 ? call("Elu", x[0]) : chosen(0 < x[0], x[0], x[1] * call("Elu", x[0]));
          }},
         {"fmod",
          [](const Applied& x) {
              return node("Mod", x.inputs, {{"fmod", 1}});
          }},
         {"clamp",
          [](const Applied& x) {
              const auto bound = [&](const char* name) { return constant(x.number(name), x.dtype); };
              return node("Clip", {x[0], bound("low"), bound("high")});
          }},
         of_one("square", [](const Wire& x) { return x * x; }),
         of_one("cbrt",
                [](const Wire& x) {
                    return call("Sign", x) * node("Pow", {call("Abs", x), constant(1. / 3, x->dtype)});
                }),
         of_one("exp2",
                [](const Wire& x) {
                    return node("Pow", {constant(2, x->dtype), x});
                }),
         of_one("expm1", exp_less_one),
         of_one("log1p", log_of_one_more),
         of_one("log2", [](const Wire& x) { return call("Log", x) * std::numbers::log2e; }),
         of_one("log10", [](const Wire& x) { return call("Log", x) * std::numbers::log10e; }),
         of_one("erfc", [](const Wire& x) { return 1 - call("Erf", x); }),
         of_one("trunc", truncated),
         of_one("round",
                [](const Wire& x) {
                    const Wire whole = truncated(x);
                    return chosen(call("Abs", x - whole) < 0.5, whole, whole + call("Sign", x));
                }),
         of_one("gelu", [](const Wire& x) { return x * (call("Erf", x / sqrt2) + 1) * 0.5; }),
         of_one("gelu_tanh",
                [](const Wire& x) {
                    const Wire cubic = x + 0.044715 * (x * (x * x));
                    return x * (call("Tanh", sqrt2 * std::numbers::inv_sqrtpi * cubic) + 1) * 0.5;
                }),
         of_one("silu", [](const Wire& x) { return x * call("Sigmoid", x); }),
         of_one("mish", [](const Wire& x) { return x * call("Tanh", call("Softplus", x)); }),
         of_two("atan2", write_atan2),
         of_two("copysign", with_sign_of),
         of_two("hypot", write_hypot),
         of_two("logaddexp", write_logaddexp),
         of_two("strong_product", write_strong_product)}};
    [&]<std::size_t... k>(std::index_sequence<k...>) {
        (family.imports.push_back({twins[k].name, 1, "", run_twin<k>}), ...);
    }
    (std::make_index_sequence<std::size(twins)>{});
    for (const auto& [name, f] : twins) {
        family.exports.push_back(f == Function::cos ? of_one("cos", write_cosine) : renamed(describe(f).name, name));
    }
    return family;
}

}  // namespace ebb::detail::onnx
