// Comparisons, choices and conversions.

#include "ebb/core/detail/kernels/masks.hpp"
#include "operators/integers.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

Tensor run_is_inf(const Run& x) {
    Tensor found = zeros(x[0].shape(), boolean);
    if (x.flag("detect_positive", true)) found = found | (x[0] == unbounded);
    return x.flag("detect_negative", true) ? found | (x[0] == -unbounded) : found;
}

/// The nearest number with so many bits, as f32. The gradient passes as through any cast.
Tensor narrowed(const Tensor& x, int bits, int least_exponent, double largest) {
    const auto nearest = [=](double exact) {
        int exponent = 0;
        std::frexp(exact, &exponent);
        const double unit = std::ldexp(1.0, std::max(exponent, least_exponent) - bits);
        const double rounded = std::isfinite(exact) ? std::nearbyint(exact / unit) * unit : exact;
        return std::abs(rounded) > largest ? std::copysign(unbounded, exact) : rounded;
    };
    const auto round_all = [&](const Tensor& exact) {
        std::vector<double> numbers = exact.to_vector();
        std::transform(numbers.begin(), numbers.end(), numbers.begin(), nearest);
        return tensor(numbers, exact.shape(), f64);
    };
    return custom_rule("Cast", round_all,
                       [](const Tensor& dy, const Tensor&, const Tensor&) { return dy; })(cast(x, f64));
}

Tensor run_cast(const Run& x) {
    const Index type = x.whole("to", 0);
    if (range_of(type)) return wrapped(x[0], type);
    const std::optional<DType> dtype = widened(type);
    if (!dtype) fail("expected a type to cast to that ebb has, got {}", type);
    return cast(type == element::float16    ? narrowed(x[0], 11, -13, 65504)
                : type == element::bfloat16 ? narrowed(x[0], 8, -125, 0x1.fep127)
                                            : x[0],
                x.dtype(*dtype));
}

/// Its second and third outputs are the guards of the branches.
Tensor run_if(const Run& x) {
    x.give(value(x[0]) != 0 ? 1 : 2, x[0]);
    return {};
}

Wire write_comparison(const Applied& x) {
    const Wire &a = x[x.flag("swapped") ? 1 : 0], &b = x[x.flag("swapped") ? 0 : 1];
    const auto comparison = static_cast<Comparison>(x.whole("comparison"));
    const auto negated = [](const Wire& mask) {
        return mask->name == "Not" && mask->kind == Term::Kind::node ? mask->inputs[0] : node("Not", {mask});
    };
    if (a->dtype == boolean) {
        if (comparison == Comparison::less) return node("And", {negated(a), b});
        if (comparison == Comparison::less_or_equal) return node("Or", {negated(a), b});
        const bool with_false = b->value && !b->from_weights && identical(*b->value, zeros({}, boolean));
        const Wire differ = with_false ? a : node("Xor", {a, b});
        return comparison == Comparison::equal ? negated(differ) : differ;
    }
    const DType dtype = a->dtype == u8 ? i64 : a->dtype;  // Runtimes lack the kernels for bytes.
    const char* op = comparison == Comparison::less            ? "Less"
                     : comparison == Comparison::less_or_equal ? "LessOrEqual"
                                                               : "Equal";
    const Wire holds = node(boolean, op, {converted(a, dtype), converted(b, dtype)});
    return comparison == Comparison::unequal ? negated(holds) : holds;
}

Wire write_where(const Applied& x) {
    const DType dtype = x.dtype == boolean ? i64 : x.dtype;
    return converted(chosen(x[2], converted(x[0], dtype), converted(x[1], dtype)), x.dtype);
}

}  // namespace

Family logic_family() {
    constexpr unsigned all = from_input(0);
    Family family{"logic and types",
                  {{"Equal", 7, "", [](const Run& x) { return x[0] == x[1]; }, all},
                   {"Greater", 7, "", [](const Run& x) { return x[0] > x[1]; }, all},
                   {"GreaterOrEqual", 12, "", [](const Run& x) { return x[0] >= x[1]; }, all},
                   {"Less", 7, "", [](const Run& x) { return x[0] < x[1]; }, all},
                   {"LessOrEqual", 12, "", [](const Run& x) { return x[0] <= x[1]; }, all},
                   {"And", 7, "", [](const Run& x) { return x[0] & x[1]; }},
                   {"Or", 7, "", [](const Run& x) { return x[0] | x[1]; }},
                   {"Xor", 7, "", [](const Run& x) { return x[0] != x[1]; }},
                   {"Not", 1, "", [](const Run& x) { return !x[0]; }},
                   {"IsNaN", 9, "", [](const Run& x) { return isnan(x[0]); }, all},
                   {"IsInf", 10, "detect_negative detect_positive", run_is_inf, all},
                   {"Where", 9, "", [](const Run& x) { return where(x[0], x[1], x[2]); }},
                   {"Cast", 6, "to saturate round_mode", run_cast},
                   {"CastLike", 15, "saturate round_mode",
                    [](const Run& x) { return cast(wrapped_like(x[0], x[1]), x[1].dtype()); }, from_input(1)},
                   {"Identity", 1, "", [](const Run& x) { return x[0]; }},
                   {"If", 1, "", run_if},
                   {"ebb.Either", 1, "", [](const Run& x) { return x.has(0) ? x[1] : x[3]; }}},
                  {{"where", write_where}, {"cast", [](const Applied& x) { return converted(x[0], x.dtype); }}}};
    for (const char* name : {"==", "!=", "<", "<=", ">", ">=", "&", "|", "isnan"}) {
        family.exports.push_back({name, write_comparison});
    }
    return family;
}

}  // namespace ebb::detail::onnx
