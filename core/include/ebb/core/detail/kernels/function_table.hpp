#pragma once

// Every elementwise function, one entry each. An entry's expressions are compiled for doubles, SIMD vectors, `Real`s,
// tensors and dual numbers, so one line gives the kernels and the derivatives of every order.
// In a derivative, `x` (or `a` and `b`) is the argument and `y` the value. Before it stands which of those it reads:
// only they are saved for it, and it does not compile with another.

// clang-format off

/// ENTRY(name, reads, derivative): the functions that <cmath> has.
#define EBB_CMATH_FUNCTIONS(ENTRY)                       \
    ENTRY(abs,    x,    sign(x))                         \
    ENTRY(sqrt,   y,    0.5 / y)                         \
    ENTRY(cbrt,   y,    1 / (3 * y * y))                 \
    ENTRY(exp,    y,    y)                               \
    ENTRY(exp2,   y,    y * ln2)                         \
    ENTRY(expm1,  x,    exp(x))                          \
    ENTRY(log,    x,    1 / x)                           \
    ENTRY(log2,   x,    log2e / x)                       \
    ENTRY(log10,  x,    log10e / x)                      \
    ENTRY(log1p,  x,    1 / (1 + x))                     \
    ENTRY(sin,    x,    cos(x))                          \
    ENTRY(cos,    x,    -sin(x))                         \
    ENTRY(tan,    y,    1 + y * y)                       \
    ENTRY(asin,   x,    1 / sqrt((1 - x) * (1 + x)))     \
    ENTRY(acos,   x,    -1 / sqrt((1 - x) * (1 + x)))    \
    ENTRY(atan,   x,    1 / (1 + x * x))                 \
    ENTRY(sinh,   x,    cosh(x))                         \
    ENTRY(cosh,   x,    sinh(x))                         \
    ENTRY(tanh,   y,    1 - y * y)                       \
    ENTRY(asinh,  x,    1 / hypot(x, one(x)))            \
    ENTRY(acosh,  x,    1 / (sqrt(x - 1) * sqrt(x + 1))) \
    ENTRY(atanh,  x,    1 / ((1 - x) * (1 + x)))         \
    ENTRY(erf,    x,    2 * inv_sqrtpi * exp(-x * x))    \
    ENTRY(erfc,   x,    -2 * inv_sqrtpi * exp(-x * x))   \
    ENTRY(tgamma, xy,   y * digamma(x))                  \
    ENTRY(floor,  none, 0)                               \
    ENTRY(ceil,   none, 0)                               \
    ENTRY(round,  none, 0)                               \
    ENTRY(trunc,  none, 0)

/// ENTRY(name, reads, derivative, value): the others.
#define EBB_OWN_FUNCTIONS(ENTRY)                                                                                        \
    ENTRY(negative,   none, -1, -x)                                                                                     \
    ENTRY(square,     x, 2 * x, x * x)                                                                                  \
    ENTRY(sign,       none, 0, where(x > 0, one(x), where(x < 0, -one(x), x)))                                          \
    ENTRY(round_even, none, 0, rint(x))                                                                                 \
    ENTRY(lgamma,     x, digamma(x), log_gamma(x))                                                                      \
    ENTRY(digamma,    x, polygamma(one(x), x), digamma_of(x))                                                           \
    ENTRY(sigmoid,    y, y * (1 - y), logistic(x, exp(-abs(x))))                                                        \
    ENTRY(softplus,   y, -expm1(-y), relu(x) + log1p(exp(-abs(x))))                                                     \
    ENTRY(relu,       y, where(y <= 0, 0, one(y)), where(x <= 0, 0, x))                                                 \
    ENTRY(leaky_relu, y, where(y <= 0, 0.01, one(y)), where(x <= 0, 0.01 * x, x))                                       \
    ENTRY(elu,        x, where(x <= 0, exp(x), 1), where(x <= 0, expm1(x), x))                                          \
    ENTRY(selu,       x, where(x <= 0, selu_floor * exp(x), selu_gain), selu_value(x))                                  \
    ENTRY(gelu,       x, gelu_derivative(x), strong_product(x, normal_cdf(x)))                                               \
    ENTRY(gelu_tanh,  x, gelu_tanh_derivative(x, gelu_logit(x)), strong_product(x, sigmoid(gelu_logit(x))))                  \
    ENTRY(hard_swish, x, where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5)), hard_swish_value(x))                         \
    ENTRY(silu,       x, sigmoid(x) + strong_product(x, sigmoid(x) * sigmoid(-x)), strong_product(x, sigmoid(x)))       \
    ENTRY(mish,       x, mish_derivative(x, mish_gate(x)), strong_product(x, mish_gate(x)))

/// ENTRY(name, reads, derivative in a, reads, derivative in b, operator).
#define EBB_OPERATORS(ENTRY)                      \
    ENTRY(add,      none, 1,     none, 1,      +) \
    ENTRY(subtract, none, 1,     none, -1,     -) \
    ENTRY(multiply, b,    b,     a,    a,      *) \
    ENTRY(divide,   b,    1 / b, by,   -y / b, /)

/// ENTRY(name, reads, derivative in a, reads, derivative in b): the functions of two arguments that <cmath> has.
#define EBB_CMATH_BINARY_FUNCTIONS(ENTRY)                                                         \
    ENTRY(pow,      ab,   strong_product(b, pow(a, b - 1)), ay,   strong_product(y, log(a)))      \
    ENTRY(atan2,    ab,   b / hypot(a, b) / hypot(a, b),    ab,   -a / hypot(a, b) / hypot(a, b)) \
    ENTRY(hypot,    ay,   strong_quotient(a, y),            by,   strong_quotient(b, y))          \
    ENTRY(fmod,     none, 1,                                aby,  round((y - a) / b))             \
    ENTRY(copysign, ay,   sign(a) * sign(y),                none, 0)

/// The others, each with its value last. Maxima and minima pass a NaN on, and share a tie.
#define EBB_OWN_BINARY_FUNCTIONS(ENTRY)                                                                       \
    ENTRY(maximum,        ab, share_above(a, b), ab, share_above(b, a), where(a != a, a, where(a > b, a, b))) \
    ENTRY(minimum,        ab, share_above(b, a), ab, share_above(a, b), where(a != a, a, where(a < b, a, b))) \
    ENTRY(leaky_relu,     ab, where(a <= 0, b, 1), a, where(a <= 0, a, 0), where(a <= 0, b * a, a))           \
    ENTRY(elu,            ab, where(a <= 0, b * exp(a), 1), a, where(a <= 0, expm1(a), 0),                    \
                        where(a <= 0, b * expm1(a), a))                                                     \
    ENTRY(logaddexp,      ab, exp_share(a, b), ab, exp_share(b, a), log_of_exps(a, b))                        \
    ENTRY(polygamma,      none, 0, ab, polygamma(a + 1, b), polygamma_of(a, b))                               \
    ENTRY(strong_product, b, b, a, a, zero_beats_nan(a, b))

// clang-format on

#define EBB_UNARY_FUNCTIONS(ENTRY) EBB_CMATH_FUNCTIONS(ENTRY) EBB_OWN_FUNCTIONS(ENTRY)
#define EBB_NAMED_BINARY_FUNCTIONS(ENTRY) EBB_CMATH_BINARY_FUNCTIONS(ENTRY) EBB_OWN_BINARY_FUNCTIONS(ENTRY)
#define EBB_BINARY_FUNCTIONS(ENTRY) EBB_OPERATORS(ENTRY) EBB_NAMED_BINARY_FUNCTIONS(ENTRY)
