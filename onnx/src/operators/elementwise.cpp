#include <numbers>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/nn/dropout.hpp"
#include "operators/integers.hpp"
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
    constexpr Function f = twins[k].function;
    if (!is_floating(x[0].dtype())) {
        if (f == Function::abs || f == Function::negative) return wrapped_like(map(f, x[0]), x[0]);
        if (f == Function::relu) return wrapped_like(maximum(x[0], 0), x[0]);
    }
    return through_floats(x[0], [](const Tensor& y) { return map(twins[k].function, y); });
}

template <Function f>
Tensor folded(const Run& x) {
    Tensor y = x[0];
    for (std::size_t k = 1; k < x.count(); ++k) y = map(f, y, x[k]);
    return wrapped_like(y, x[0]);
}

Tensor run_div(const Run& x) {
    return is_floating(x[0].dtype()) ? x[0] / x[1] : wrapped_like(integer_quotient(x[0], x[1]), x[0]);
}

Tensor run_mod(const Run& x) {
    const Tensor &a = x[0], &b = x[1];
    if (!is_floating(a.dtype())) {
        return wrapped_like(x.flag("fmod") ? a - integer_quotient(a, b) * b : integer_modulo(a, b), a);
    }
    const Tensor rest = fmod(a, b);
    return x.flag("fmod") ? rest : where(rest * sign(b) < 0, rest + b, rest);
}

Tensor run_pow(const Run& x) {
    const Tensor &base = x[0], &exponent = x[1];
    if (is_floating(base.dtype())) {
        // As a number, an exponent of 2 takes the quick way.
        return exponent.rank() == 0 && !is_tracing() ? pow(base, exponent()) : pow(base, cast(exponent, base.dtype()));
    }
    if (!is_floating(exponent.dtype())) return wrapped_like(integer_power(base, exponent), base);
    const Tensor power = cast(exponent, f64), is_whole = (power == trunc(power)) & (abs(power) < 0x1p63);
    const Tensor rounded = cast(pow(cast(base, f64), where(is_whole, 0, power)), i64);
    return wrapped_like(where(is_whole, integer_power(base, cast(where(is_whole, power, 0), i64)), rounded), base);
}

Tensor run_clip(const Run& x) {
    if (x.has(1) && x.has(2) && is_floating(x[0].dtype())) {
        const Real high = only_element("max", x[2]);
        return clamp(x[0], minimum(only_element("min", x[1]), high), high);
    }
    const Tensor raised = x.has(1) ? where(x[0] < x[1], x[1], x[0]) : x[0];
    return x.has(2) ? where(raised > x[2], x[2], raised) : raised;
}

Tensor run_prelu(const Run& x) {
    return is_floating(x[0].dtype()) ? leaky_relu(x[0], x[1]) : where(x[0] < 0, x[0] * x[1], x[0]);
}

Tensor run_dropout(const Run& x) {
    const bool drops = x.conditions.training && x.has(2) && any_true(x[2]);
    const double rate = !drops ? 0 : x.has(1) ? value(x[1]) : 0.5;
    if (rate != 0 && x.node.attributes.contains("seed")) fail("ebb cannot repeat the draws of its seed");
    if (rate == 0 && !x.wants(1)) return x[0];
    const Tensor factors = Dropout(rate)(ones_like(x[0]));
    x.give(1, cast(factors != 0, x.opset < 10 ? x[0].dtype() : boolean));
    return strong_product(x[0], factors);
}

Tensor run_shrink(const Run& x) {
    const double edge = x.number("lambd", 0.5), bias = x.number("bias", 0);
    const auto shrunk = [&](const Tensor& y) { return where(y < -edge, y + bias, where(y > edge, y - bias, 0)); };
    return bias == std::trunc(bias) ? wrapped_like(shrunk(x[0]), x[0]) : through_floats(x[0], shrunk);
}

Wire call(const char* op, const Wire& x) { return node(op, {x}); }
Wire truncated(const Wire& x) { return call("Sign", x) * call("Floor", call("Abs", x)); }

// Near 0 these two keep the digits that a sum with 1 would lose.
Wire exp_less_one(const Wire& x) { return call("Tanh", x * 0.5) * (call("Exp", x) + 1); }
Wire log_of_one_more(const Wire& x) {
    const Wire sum = x + 1, log = call("Log", sum);
    return chosen(node(boolean, "Equal", {sum, constant(1, x->dtype)}), x, chosen(x < 1, log * (x / (sum - 1)), log));
}

/// ONNX Runtime's sigmoid is 0 below -18, where its softplus is still exact.
Wire write_log(const Wire& x) {
    if (x->kind != Term::Kind::node || x->name != "Sigmoid") return call("Log", x);
    return call("Neg", call("Softplus", call("Neg", x->inputs[0])));
}

/// 1 - erf(x) cancels as x grows, so from 1.5 on this is the even part of Laplace's continued fraction.
Wire write_erfc(const Wire& x) {
    constexpr double start = 1.5, underflow = 30;
    const Wire far = node("Clip", {x, constant(start, x->dtype), constant(underflow, x->dtype)}), square = far * far;
    const int depth = x->dtype == f32 ? 10 : 45;
    Wire fraction = square + (2 * depth + 0.5);
    for (int k = depth; k > 0; --k) fraction = square + (2 * k - 1.5) - k * (k - 0.5) / fraction;
    const Wire tail = call("Exp", call("Neg", square)) * (far * std::numbers::inv_sqrtpi / fraction);
    return chosen(start < x, tail, 1 - call("Erf", x));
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
         {"Max", 6, "", folded<Function::maximum_2>},
         {"Min", 6, "", folded<Function::minimum_2>},
         {"Sum", 6, "", folded<Function::add_2>},
         {"Mean", 6, "", [](const Run& x) { return folded<Function::add_2>(x) / static_cast<double>(x.count()); }},
         {"Reciprocal", 6, "", [](const Run& x) { return 1 / x[0]; }},
         {"Clip", 6, "", run_clip, from_input(1)},
         {"Dropout", 7, "ratio seed", run_dropout, from_input(1)},
         {"Elu", 6, "alpha", [](const Run& x) { return elu(x[0], x.number("alpha", 1)); }},
         {"Celu", 12, "alpha", [](const Run& x) { return x.number("alpha", 1) * elu(x[0] / x.number("alpha", 1)); }},
         {"Selu", 6, "alpha gamma",
          [](const Run& x) {
              return x.number("gamma", 1.0507009873554805) * elu(x[0], x.number("alpha", 1.6732632423543772));
          }},
         {"LeakyRelu", 6, "alpha", [](const Run& x) { return leaky_relu(x[0], x.number("alpha", 0.01)); }},
         {"PRelu", 7, "", run_prelu},
         {"ThresholdedRelu", 10, "alpha", [](const Run& x) { return where(x[0] > x.number("alpha", 1), x[0], 0); }},
         {"Shrink", 9, "bias lambd", run_shrink},
         {"Softsign", 1, "", [](const Run& x) { return x[0] / (1 + abs(x[0])); }},
         {"HardSigmoid", 6, "alpha beta",
          [](const Run& x) { return clamp(x.number("alpha", 0.2) * x[0] + x.number("beta", 0.5), 0, 1); }},
         {"Gelu", 20, "approximate",
          [](const Run& x) {
              return x.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(x[0]) : gelu(x[0]);
          }},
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
         renamed("quotient", "Div"),
         renamed("modulo", "Mod"),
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
         of_one("log2", [](const Wire& x) { return write_log(x) * std::numbers::log2e; }),
         of_one("log10", [](const Wire& x) { return write_log(x) * std::numbers::log10e; }),
         of_one("erfc", write_erfc),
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
        family.exports.push_back(f == Function::cos   ? of_one("cos", write_cosine)
                                 : f == Function::log ? of_one("log", write_log)
                                                      : renamed(describe(f).name, name));
    }
    return family;
}

}  // namespace ebb::detail::onnx
