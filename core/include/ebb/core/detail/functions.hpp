#pragma once

// Every elementwise function, one row each. A row's expressions are compiled for doubles, SIMD vectors, `Real`s,
// tensors and dual numbers, so one line gives the kernels and the derivatives of every order.
// In a derivative, `x` (or `a` and `b`) is the argument and `y` the value. Only what it mentions is saved.

#include <cmath>
#include <concepts>
#include <numbers>

// clang-format off

/// ROW(name, derivative): the functions that <cmath> has.
#define EBB_CMATH_FUNCTIONS(ROW)                                      \
    ROW(abs,    sign(x))                                              \
    ROW(sqrt,   0.5 / y)                                              \
    ROW(cbrt,   1 / (3 * y * y))                                      \
    ROW(exp,    y)                                                    \
    ROW(exp2,   y * ln2)                                              \
    ROW(expm1,  exp(x))                                               \
    ROW(log,    1 / x)                                                \
    ROW(log2,   log2e / x)                                            \
    ROW(log10,  log10e / x)                                           \
    ROW(log1p,  1 / (1 + x))                                          \
    ROW(sin,    cos(x))                                               \
    ROW(cos,    -sin(x))                                              \
    ROW(tan,    1 + y * y)                                            \
    ROW(asin,   1 / sqrt((1 - x) * (1 + x)))                          \
    ROW(acos,   -1 / sqrt((1 - x) * (1 + x)))                         \
    ROW(atan,   1 / (1 + x * x))                                      \
    ROW(sinh,   cosh(x))                                              \
    ROW(cosh,   sinh(x))                                              \
    ROW(tanh,   1 - y * y)                                            \
    ROW(asinh,  1 / hypot(x, one(x)))                                 \
    ROW(acosh,  1 / (sqrt(x - 1) * sqrt(x + 1)))                      \
    ROW(atanh,  1 / ((1 - x) * (1 + x)))                              \
    ROW(erf,    2 * inv_sqrtpi * exp(-x * x))                         \
    ROW(erfc,   -2 * inv_sqrtpi * exp(-x * x))                        \
    ROW(tgamma, y * digamma(x))                                       \
    ROW(floor,  0)                                                    \
    ROW(ceil,   0)                                                    \
    ROW(round,  0)                                                    \
    ROW(trunc,  0)

/// ROW(name, derivative, value): the others.
#define EBB_OWN_FUNCTIONS(ROW)                                                                                        \
    ROW(negative,   -1,                                       -x)                                                     \
    ROW(square,     2 * x,                                    x * x)                                                  \
    ROW(sign,       0,                                        where(x > 0, one(x), where(x < 0, -one(x), x)))         \
    ROW(lgamma,     digamma(x),                               log_gamma(x))                                           \
    ROW(digamma,    polygamma(one(x), x),                     polygamma(0 * one(x), x))                               \
    ROW(sigmoid,    y * (1 - y),                              logistic(x, exp(-abs(x))))                              \
    ROW(softplus,   -expm1(-y),                               relu(x) + log1p(exp(-abs(x))))                          \
    ROW(relu,       where(y <= 0, 0, one(y)),                 where(x <= 0, 0, x))                                    \
    ROW(leaky_relu, where(y <= 0, 0.01, one(y)),              where(x <= 0, 0.01 * x, x))                             \
    ROW(elu,        where(y <= 0, y + 1, 1),                  where(x <= 0, expm1(x), x))                             \
    ROW(selu,       where(y <= 0, y + selu_floor, selu_gain), where(x <= 0, selu_floor * expm1(x), selu_gain * x))    \
    ROW(gelu,       gelu_slope(x),                            strong_product(x, normal_cdf(x)))                       \
    ROW(silu,       sigmoid(x) + strong_product(x, sigmoid(x) * sigmoid(-x)),                                         \
                                                              strong_product(x, sigmoid(x)))                          \
    ROW(mish,       mish_slope(x, mish_gate(x)),              strong_product(x, mish_gate(x)))

/// ROW(name, derivative in a, derivative in b, operator).
#define EBB_OPERATORS(ROW)          \
    ROW(add,      1,     1,      +) \
    ROW(subtract, 1,     -1,     -) \
    ROW(multiply, b,     a,      *) \
    ROW(divide,   1 / b, -y / b, /)

/// ROW(name, derivative in a, derivative in b): the functions of two arguments that <cmath> has.
#define EBB_CMATH_BINARY_FUNCTIONS(ROW)                                                   \
    ROW(pow,      strong_product(b, pow(a, b - 1)),   strong_product(y, log(a)))          \
    ROW(atan2,    b / hypot(a, b) / hypot(a, b),      -a / hypot(a, b) / hypot(a, b))     \
    ROW(hypot,    strong_quotient(a, y),              strong_quotient(b, y))              \
    ROW(fmod,     1,                                  round((y - a) / b))                 \
    ROW(copysign, sign(a) * sign(y),                  0)

/// ROW(name, derivative in a, derivative in b, value): the others. Maxima and minima pass a NaN on, and share a tie.
#define EBB_OWN_BINARY_FUNCTIONS(ROW)                                                                                 \
    ROW(maximum,        share_above(a, b),            share_above(b, a),          where(a != a, a, where(a > b, a, b))) \
    ROW(minimum,        share_above(b, a),            share_above(a, b),          where(a != a, a, where(a < b, a, b))) \
    ROW(leaky_relu,     where(a <= 0, b, 1),          where(a <= 0, a, 0),        where(a <= 0, b * a, a))            \
    ROW(elu,            where(a <= 0, b * exp(a), 1), where(a <= 0, expm1(a), 0), where(a <= 0, b * expm1(a), a))     \
    ROW(polygamma,      0,                            polygamma(a + 1, b),        polygamma_of(a, b))                 \
    ROW(strong_product, b,                            a,                          zero_beats_nan(a, b))

// clang-format on

#define EBB_UNARY_FUNCTIONS(ROW) EBB_CMATH_FUNCTIONS(ROW) EBB_OWN_FUNCTIONS(ROW)
#define EBB_NAMED_BINARY_FUNCTIONS(ROW) EBB_CMATH_BINARY_FUNCTIONS(ROW) EBB_OWN_BINARY_FUNCTIONS(ROW)
#define EBB_BINARY_FUNCTIONS(ROW) EBB_OPERATORS(ROW) EBB_NAMED_BINARY_FUNCTIONS(ROW)

namespace ebb {
class Tensor;
}

/// The rows on plain numbers. Other number types bring their own overloads by argument-dependent lookup.
namespace ebb::detail::math {

using std::numbers::inv_sqrtpi, std::numbers::ln2, std::numbers::log10e, std::numbers::log2e, std::numbers::sqrt2;
inline constexpr double selu_gain = 1.0507009873554805, selu_floor = 1.7580993408473769;

/// A number that carries no derivative: a float, a double or a SIMD vector of them.
template <class T>
concept Plain = std::floating_point<T> || requires {
    T::lanes;
};

#define EBB_ROW(name, ...) using std::name;
EBB_CMATH_FUNCTIONS(EBB_ROW)
EBB_CMATH_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_ROW(name, ...) \
    template <Plain T>     \
    T name(T x);
EBB_OWN_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_ROW(name, ...) \
    template <Plain T>     \
    T name(T a, T b);
EBB_OWN_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

inline double where(bool condition, double a, double b) { return condition ? a : b; }

/// 1 in the type of `x`; for a tensor, with its dtype and no axes.
template <class T>
T one(const T&) {
    return T(1);
}
Tensor one(const Tensor& x);

double polygamma_of(double order, double x);

/// `std::lgamma` writes its sign to a global, which would race between threads.
inline double log_gamma(double x) {
    int ignored_sign = 0;
    return ::lgamma_r(x, &ignored_sign);
}

[[gnu::always_inline]] inline double zero_beats_nan(double a, double b) {
    const double product = a * b;
    if (std::isnan(product)) [[unlikely]] {
        if (a == 0 || b == 0) return 0;
    }
    return product;
}

template <class T>
T strong_quotient(const T& a, const T& b) {
    return where(b == 0, 0, a / b);
}

/// The sigmoid of `x` from `e` = exp(-|x|), which never overflows.
template <class T>
T logistic(const T& x, const T& e) {
    return where(x < 0, e, 1) / (1 + e);
}

template <class T>
T normal_cdf(const T& x) {
    return 0.5 * erfc(x * (-0.5 * sqrt2));
}

template <class T>
T normal_density(const T& x) {
    return exp(-0.5 * x * x) * (inv_sqrtpi / sqrt2);
}

template <class T>
T gelu_slope(const T& x) {
    return normal_cdf(x) + strong_product(x, normal_density(x));
}

template <class T>
T mish_gate(const T& x) {
    return tanh(softplus(x));
}

template <class T>
T mish_slope(const T& x, const T& gate) {
    return gate + strong_product(x, (1 - gate * gate) * sigmoid(x));
}

template <class T>
T share_above(const T& a, const T& b) {
    return where(a == b, 0.5, where(a > b, one(a), 0));
}

#define EBB_ROW(name, derivative, value)        \
    template <Plain T>                          \
    [[gnu::always_inline]] inline T name(T x) { \
        return static_cast<T>(value);           \
    }
EBB_OWN_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_ROW(name, da, db, value)                 \
    template <Plain T>                               \
    [[gnu::always_inline]] inline T name(T a, T b) { \
        return static_cast<T>(value);                \
    }
EBB_OWN_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_ROW(name, da, db, op)                    \
    template <Plain T>                               \
    [[gnu::always_inline]] inline T name(T a, T b) { \
        return a op b;                               \
    }
EBB_OPERATORS(EBB_ROW)
#undef EBB_ROW

/// Numbers the rows: `Function::exp`, and `Function::pow_2` for those of two arguments.
enum class Function : unsigned char {
#define EBB_ROW(name, ...) name,
    EBB_UNARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW
#define EBB_ROW(name, ...) name##_2,
        EBB_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW
};

/// A row as code: `value(x)` and `derivative(x, y)`, or `value(a, b)`, `da(a, b, y)` and `db(a, b, y)`.
/// A constant derivative comes back as an int.
template <Function>
struct Row;

#define EBB_ROW_EXPRESSION(name, expression, ...)          \
    template <class T>                                     \
    [[gnu::always_inline]] static auto name(__VA_ARGS__) { \
        return expression;                                 \
    }
#define EBB_ANY(name) [[maybe_unused]] const T& name
#define EBB_FIRST(first, ...) first

#define EBB_ROW(name, ...)                                                               \
    template <>                                                                          \
    struct Row<Function::name> {                                                         \
        EBB_ROW_EXPRESSION(value, name(x), EBB_ANY(x))                                   \
        EBB_ROW_EXPRESSION(derivative, EBB_FIRST(__VA_ARGS__, ), EBB_ANY(x), EBB_ANY(y)) \
    };
EBB_UNARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_ROW(name, in_a, ...)                                                             \
    template <>                                                                              \
    struct Row<Function::name##_2> {                                                         \
        EBB_ROW_EXPRESSION(value, name(a, b), EBB_ANY(a), EBB_ANY(b))                        \
        EBB_ROW_EXPRESSION(da, in_a, EBB_ANY(a), EBB_ANY(b), EBB_ANY(y))                     \
        EBB_ROW_EXPRESSION(db, EBB_FIRST(__VA_ARGS__, ), EBB_ANY(a), EBB_ANY(b), EBB_ANY(y)) \
    };
EBB_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW
#undef EBB_ANY
#undef EBB_ROW_EXPRESSION

}  // namespace ebb::detail::math

namespace ebb::detail {
using math::Function, math::Row;
}
