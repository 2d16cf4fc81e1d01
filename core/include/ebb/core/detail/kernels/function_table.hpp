#pragma once

// Every elementwise function, one row each. A row's expressions are compiled for doubles, SIMD vectors, `Real`s,
// tensors and dual numbers, so one line gives the kernels and the derivatives of every order.
// In a derivative, `x` (or `a` and `b`) is the argument and `y` the value. Before it stands which of those it reads:
// only they are saved for it, and it does not compile with another.

// clang-format off

/// ROW(name, reads, derivative): the functions that <cmath> has.
#define EBB_CMATH_FUNCTIONS(ROW)                       \
    ROW(abs,    x,    sign(x))                         \
    ROW(sqrt,   y,    0.5 / y)                         \
    ROW(cbrt,   y,    1 / (3 * y * y))                 \
    ROW(exp,    y,    y)                               \
    ROW(exp2,   y,    y * ln2)                         \
    ROW(expm1,  x,    exp(x))                          \
    ROW(log,    x,    1 / x)                           \
    ROW(log2,   x,    log2e / x)                       \
    ROW(log10,  x,    log10e / x)                      \
    ROW(log1p,  x,    1 / (1 + x))                     \
    ROW(sin,    x,    cos(x))                          \
    ROW(cos,    x,    -sin(x))                         \
    ROW(tan,    y,    1 + y * y)                       \
    ROW(asin,   x,    1 / sqrt((1 - x) * (1 + x)))     \
    ROW(acos,   x,    -1 / sqrt((1 - x) * (1 + x)))    \
    ROW(atan,   x,    1 / (1 + x * x))                 \
    ROW(sinh,   x,    cosh(x))                         \
    ROW(cosh,   x,    sinh(x))                         \
    ROW(tanh,   y,    1 - y * y)                       \
    ROW(asinh,  x,    1 / hypot(x, one(x)))            \
    ROW(acosh,  x,    1 / (sqrt(x - 1) * sqrt(x + 1))) \
    ROW(atanh,  x,    1 / ((1 - x) * (1 + x)))         \
    ROW(erf,    x,    2 * inv_sqrtpi * exp(-x * x))    \
    ROW(erfc,   x,    -2 * inv_sqrtpi * exp(-x * x))   \
    ROW(tgamma, xy,   y * digamma(x))                  \
    ROW(floor,  none, 0)                               \
    ROW(ceil,   none, 0)                               \
    ROW(round,  none, 0)                               \
    ROW(trunc,  none, 0)

/// ROW(name, reads, derivative, value): the others.
#define EBB_OWN_FUNCTIONS(ROW)                                                                                        \
    ROW(negative,   none, -1, -x)                                                                                     \
    ROW(square,     x, 2 * x, x * x)                                                                                  \
    ROW(sign,       none, 0, where(x > 0, one(x), where(x < 0, -one(x), x)))                                          \
    ROW(round_even, none, 0, rint(x))                                                                                 \
    ROW(lgamma,     x, digamma(x), log_gamma(x))                                                                      \
    ROW(digamma,    x, polygamma(one(x), x), digamma_of(x))                                                           \
    ROW(sigmoid,    y, y * (1 - y), logistic(x, exp(-abs(x))))                                                        \
    ROW(softplus,   y, -expm1(-y), relu(x) + log1p(exp(-abs(x))))                                                     \
    ROW(relu,       y, where(y <= 0, 0, one(y)), where(x <= 0, 0, x))                                                 \
    ROW(leaky_relu, y, where(y <= 0, 0.01, one(y)), where(x <= 0, 0.01 * x, x))                                       \
    ROW(elu,        x, where(x <= 0, exp(x), 1), where(x <= 0, expm1(x), x))                                          \
    ROW(selu,       x, where(x <= 0, selu_floor * exp(x), selu_gain), selu_value(x))                                  \
    ROW(gelu,       x, gelu_slope(x), strong_product(x, normal_cdf(x)))                                               \
    ROW(gelu_tanh,  x, gelu_tanh_slope(x, gelu_logit(x)), strong_product(x, sigmoid(gelu_logit(x))))                  \
    ROW(hard_swish, x, where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5)), hard_swish_value(x))                         \
    ROW(silu,       x, sigmoid(x) + strong_product(x, sigmoid(x) * sigmoid(-x)), strong_product(x, sigmoid(x)))       \
    ROW(mish,       x, mish_slope(x, mish_gate(x)), strong_product(x, mish_gate(x)))

/// ROW(name, reads, derivative in a, reads, derivative in b, operator).
#define EBB_OPERATORS(ROW)                      \
    ROW(add,      none, 1,     none, 1,      +) \
    ROW(subtract, none, 1,     none, -1,     -) \
    ROW(multiply, b,    b,     a,    a,      *) \
    ROW(divide,   b,    1 / b, by,   -y / b, /)

/// ROW(name, reads, derivative in a, reads, derivative in b): the functions of two arguments that <cmath> has.
#define EBB_CMATH_BINARY_FUNCTIONS(ROW)                                                         \
    ROW(pow,      ab,   strong_product(b, pow(a, b - 1)), ay,   strong_product(y, log(a)))      \
    ROW(atan2,    ab,   b / hypot(a, b) / hypot(a, b),    ab,   -a / hypot(a, b) / hypot(a, b)) \
    ROW(hypot,    ay,   strong_quotient(a, y),            by,   strong_quotient(b, y))          \
    ROW(fmod,     none, 1,                                aby,  round((y - a) / b))             \
    ROW(copysign, ay,   sign(a) * sign(y),                none, 0)

/// The others, each with its value last. Maxima and minima pass a NaN on, and share a tie.
#define EBB_OWN_BINARY_FUNCTIONS(ROW)                                                                       \
    ROW(maximum,        ab, share_above(a, b), ab, share_above(b, a), where(a != a, a, where(a > b, a, b))) \
    ROW(minimum,        ab, share_above(b, a), ab, share_above(a, b), where(a != a, a, where(a < b, a, b))) \
    ROW(leaky_relu,     ab, where(a <= 0, b, 1), a, where(a <= 0, a, 0), where(a <= 0, b * a, a))           \
    ROW(elu,            ab, where(a <= 0, b * exp(a), 1), a, where(a <= 0, expm1(a), 0),                    \
                        where(a <= 0, b * expm1(a), a))                                                     \
    ROW(logaddexp,      ab, exp_share(a, b), ab, exp_share(b, a), log_of_exps(a, b))                        \
    ROW(polygamma,      none, 0, ab, polygamma(a + 1, b), polygamma_of(a, b))                               \
    ROW(strong_product, b, b, a, a, zero_beats_nan(a, b))

// clang-format on

#define EBB_UNARY_FUNCTIONS(ROW) EBB_CMATH_FUNCTIONS(ROW) EBB_OWN_FUNCTIONS(ROW)
#define EBB_NAMED_BINARY_FUNCTIONS(ROW) EBB_CMATH_BINARY_FUNCTIONS(ROW) EBB_OWN_BINARY_FUNCTIONS(ROW)
#define EBB_BINARY_FUNCTIONS(ROW) EBB_OPERATORS(ROW) EBB_NAMED_BINARY_FUNCTIONS(ROW)
