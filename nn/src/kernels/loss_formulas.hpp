#pragma once

// Losses with one term for each element. Each is a formula: its term, and the derivatives in its two arguments. The
// derivatives are compiled for SIMD vectors, as the backward kernel, and for tensors, as the rule for higher
// derivatives.

#include "ebb/core/detail/kernels/functions.hpp"

namespace ebb::detail::loss {

using math::relu, math::sign, math::softplus, math::strong_product;

template <class X>
struct BothSides {
    X positive, negative;
};

/// sigmoid(x) and sigmoid(-x), neither found by subtracting from 1.
template <class X>
[[gnu::always_inline]] inline BothSides<X> sigmoids(const X& x) {
    if constexpr (math::Plain<X>) {
        const X e = exp(-abs(x)), large = 1 / (1 + e), small = e * large;
        return {where(x < 0, small, large), where(x < 0, large, small)};
    } else {
        return {sigmoid(x), sigmoid(-x)};
    }
}

/// exp(x) - 1 - x, by its series where those would cancel.
template <class X>
[[gnu::always_inline]] inline X beyond_tangent(const X& x) {
    X series = 1;
#pragma GCC unroll 8
    for (int n = 10; n > 2; --n) series = 1 + series * (x * (1.0 / n));
    return where(abs(x) < 0.1, 0.5 * x * x * series, expm1(x) - x);
}

#define EBB_FORMULA(name, ...)                                                                      \
    template <class X>                                                                              \
    [[gnu::always_inline]] X name([[maybe_unused]] const X& p, [[maybe_unused]] const X& t) const { \
        return __VA_ARGS__;                                                                         \
    }
#define EBB_TARGETS(description, is_invalid)                 \
    static constexpr const char* targets = description;      \
    template <class X>                                       \
    [[gnu::always_inline]] static auto invalid(const X& t) { \
        return is_invalid;                                   \
    }

struct SquaredError {
    EBB_FORMULA(term, (p - t) * (p - t))
    EBB_FORMULA(in_prediction, 2 * (p - t))
    EBB_FORMULA(in_target, 2 * (t - p))
};

struct AbsoluteError {
    EBB_FORMULA(term, abs(p - t))
    EBB_FORMULA(in_prediction, sign(p - t))
    EBB_FORMULA(in_target, sign(t - p))
};

struct Huber {
    double delta;
    EBB_FORMULA(term, where(abs(p - t) > delta, delta*(abs(p - t) - 0.5 * delta), 0.5 * (p - t) * (p - t)))
    EBB_FORMULA(in_prediction, where(abs(p - t) > delta, delta* sign(p - t), p - t))
    EBB_FORMULA(in_target, in_prediction(t, p))
};

struct BinaryCrossEntropy {
    double weight;
    EBB_TARGETS("in [0, 1]", (t < 0) | (t > 1))
    EBB_FORMULA(term,
                strong_product(where(p > 0, 1 - t, weight* t), abs(p)) + (1 + (weight - 1) * t) * log1p(exp(-abs(p))))
    EBB_FORMULA(in_target, weight* softplus(-p) - softplus(p))

    template <class X>
    [[gnu::always_inline]] X in_prediction(const X& p, const X& t) const {
        const BothSides<X> probability = sigmoids(p);
        return (1 - t) * probability.positive - weight * t * probability.negative;
    }
};

struct Hinge {
    EBB_TARGETS("-1 or 1", (t != 1) & (t != -1))
    EBB_FORMULA(term, relu(1 - p * t))
    EBB_FORMULA(in_prediction, where(p* t >= 1, 0, -t))
    EBB_FORMULA(in_target, in_prediction(t, p))
};

struct Poisson {
    EBB_TARGETS("at least 0", t < 0)
    EBB_FORMULA(term, exp(p) - strong_product(t, p))
    EBB_FORMULA(in_prediction, exp(p) - t)
    EBB_FORMULA(in_target, -p)
};

struct RelativeEntropy {
    EBB_FORMULA(term, where((t == 0) & (p == p), 0, t*(log(t) - p)))
    EBB_FORMULA(in_prediction, -t)
    EBB_FORMULA(in_target, log(t) - p + 1)
};

/// `p` is the mean and `t` the log-variance.
struct GaussianKl {
    EBB_FORMULA(term, 0.5 * (p * p + beyond_tangent(t)))
    EBB_FORMULA(in_prediction, p)
    EBB_FORMULA(in_target, 0.5 * expm1(t))
};

#undef EBB_FORMULA
#undef EBB_TARGETS

}  // namespace ebb::detail::loss
