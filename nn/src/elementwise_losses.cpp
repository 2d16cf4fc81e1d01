// Losses with one term for each element. Each is a formula: its term, and the slopes in its two arguments. The slopes
// are compiled for SIMD vectors, as the backward kernel, and for tensors, as the rule for higher derivatives.

#include "ebb/core/detail/simd_math.hpp"
#include "ebb/core/math.hpp"
#include "loss_support.hpp"

namespace ebb {
namespace detail {
namespace {

using math::relu, math::sign, math::softplus, math::strong_product;
using simd::Vec;

template <class X>
struct BothSides {
    X positive, negative;
};

/// sigmoid(x) and sigmoid(-x), neither found by subtracting from 1.
template <class T>
EBB_INLINE BothSides<Vec<T>> sigmoids(Vec<T> x) {
    const Vec<T> e = exp(-abs(x)), large = 1 / (1 + e), small = e * large;
    return {where(x < 0, small, large), where(x < 0, large, small)};
}
BothSides<Tensor> sigmoids(const Tensor& x) { return {sigmoid(x), sigmoid(-x)}; }

#define EBB_FORMULA(name, ...)                                                          \
    template <class X>                                                                  \
    EBB_INLINE X name([[maybe_unused]] const X& p, [[maybe_unused]] const X& t) const { \
        return __VA_ARGS__;                                                             \
    }
#define EBB_TARGETS(description, is_invalid)            \
    static constexpr const char* targets = description; \
    template <class X>                                  \
    EBB_INLINE static auto invalid(const X& t) {        \
        return is_invalid;                              \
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
    EBB_INLINE X in_prediction(const X& p, const X& t) const {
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
    EBB_TARGETS("at least 0", t < 0)
    EBB_FORMULA(term, where((t == 0) & (p == p), 0, t*(log(t) - p)))
    EBB_FORMULA(in_prediction, -t)
    EBB_FORMULA(in_target, log(t) - p + 1)
};

/// `p` is the mean and `t` the log-variance.
struct GaussianKl {
    EBB_FORMULA(term, 0.5 * (p * p + (expm1(t) - t)))
    EBB_FORMULA(in_prediction, p)
    EBB_FORMULA(in_target, 0.5 * expm1(t))
};

#undef EBB_FORMULA
#undef EBB_TARGETS

constexpr double nanoseconds_a_loss = 0.3;

template <class Formula, class T>
void require_valid_targets(const char* name, const T* targets, Index begin, Index end) {
    if constexpr (requires { Formula::targets; }) {
        simd::Mask<T> any{};
        simd::for_each_part<T>(begin, end,
                               [&](auto part) { any = any | Formula::invalid(part.pad(part.load(targets), 1)); });
        if (!any_lane(any)) return;
        const T* bad =
            std::find_if(targets + begin, targets + end, [](T t) { return any_lane(Formula::invalid(Vec<T>(t))); });
        fail("{}: expected each target to be {}, got {} at position {}", name, Formula::targets, *bad, bad - targets);
    }
}

/// The sum of the terms, which are also written to `each` unless it is null.
template <class Formula>
double evaluate_terms(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, Tensor* each) {
    return with_float_type(prediction.dtype(), [&]<class T>(T) {
        const T *p = in<T>(prediction), *t = in<T>(target);
        T* terms = each != nullptr ? out<T>(*each) : nullptr;
        return sum_of_blocks(prediction.size(), 1024, nanoseconds_a_loss, [=](Index begin, Index end) -> double {
            require_valid_targets<Formula>(name, t, begin, end);
            Vec<T> total = 0;
            simd::for_each_part<T>(begin, end, [&](auto part) {
                const Vec<T> term = formula.term(part.load(p), part.load(t));
                if (terms != nullptr) part.store(terms, term);
                total += part.pad(term, 0);
            });
            return sum_lanes(total);
        });
    });
}

/// slope(prediction, target) times the elements of `each`, or times `all` if that is null.
template <class Slope>
Tensor scaled_slopes(Slope slope, const Tensor& prediction, const Tensor& target, const Tensor* each, double all) {
    Tensor result = uninitialised(prediction.shape(), prediction.dtype());
    with_float_type(prediction.dtype(), [&]<class T>(T) {
        const T *p = in<T>(prediction), *t = in<T>(target), *dy = each != nullptr ? in<T>(*each) : nullptr;
        T* to = out<T>(result);
        parallel_for(result.size(), nanoseconds_a_loss, [=](Index begin, Index end) {
            simd::for_each_part<T>(begin, end, [&](auto part) {
                const Vec<T> scale = dy != nullptr ? part.load(dy) : Vec<T>(all);
                part.store(to, strong_product(scale, slope(part.load(p), part.load(t))));
            });
        });
    });
    return result;
}

template <class Slope>
Tensor adjoint(Slope slope, const Tensor& prediction, const Tensor& target, const Tensor& dy) {
    if (Backward::recording()) return strong_product(dy, slope(prediction, target));
    return scaled_slopes(slope, prediction, target, &dy, 0);
}

template <class Slope>
Tensor adjoint(Slope slope, const Tensor& prediction, const Tensor& target, const Real& dy) {
    if (Backward::recording()) return strong_product(dy, slope(prediction, target));
    return scaled_slopes(slope, prediction, target, nullptr, value(dy));
}

template <class Formula, class Adjoint>
void add_adjoints(Backward& back, Formula formula, const Tensor& prediction, const Tensor& target, const Adjoint& dy) {
    const auto in_prediction = [=](const auto& p, const auto& t) { return formula.in_prediction(p, t); };
    const auto in_target = [=](const auto& p, const auto& t) { return formula.in_target(p, t); };
    if (back.needs(0)) back.add(0, adjoint(in_prediction, prediction, target, dy));
    if (back.needs(1)) back.add(1, adjoint(in_target, prediction, target, dy));
}

/// The sum of the terms, times `factor`.
template <class Formula>
Real total_loss(const char* name, Formula formula, const Tensor& prediction, const Tensor& given, double factor) {
    Tensor target = matching_target(name, prediction, given);
    Real loss = factor * evaluate_terms(name, formula, prediction, target, nullptr);
    if (auto node = track(name, loss, prediction, target)) {
        node.rule([formula, prediction, target = std::move(target), factor](Backward& back, const Real& dy) {
            add_adjoints(back, formula, prediction, target, dy * factor);
        });
    }
    return loss;
}

template <class Formula>
Real per_element(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, Reduction how) {
    return total_loss(name, formula, prediction, target, factor_of(how, prediction.size()));
}

template <class Formula>
Tensor per_element(const char* name, Formula formula, const Tensor& prediction, const Tensor& given, Reduction::None) {
    Tensor target = matching_target(name, prediction, given);
    Tensor terms = uninitialised(prediction.shape(), prediction.dtype());
    evaluate_terms(name, formula, prediction, target, &terms);
    if (auto node = track(name, terms, prediction, target)) {
        node.rule([formula, prediction, target = std::move(target)](Backward& back, const Tensor& dy) {
            add_adjoints(back, formula, prediction, target, dy);
        });
    }
    return terms;
}

/// For divergences, whose terms add up along the last axis before the reduction.
template <class Formula, class R>
auto per_row(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, R how) {
    if (prediction.rank() == 0) fail("{}: expected at least one axis, got the shape {}", name, prediction.shape());
    if constexpr (keeps_terms<R>) {
        return sum(per_element(name, formula, prediction, target, how), -1);
    } else {
        const Index rows = element_count(sub_shape(prediction.shape(), 0, prediction.rank() - 1));
        return total_loss(name, formula, prediction, target, factor_of(how, rows));
    }
}

auto mse_of(const Tensor& prediction, const Tensor& target, const auto& options) {
    return per_element("mse", SquaredError{}, prediction, target, options.reduction);
}

auto mae_of(const Tensor& prediction, const Tensor& target, const auto& options) {
    return per_element("mae", AbsoluteError{}, prediction, target, options.reduction);
}

auto huber_loss_of(const Tensor& prediction, const Tensor& target, const auto& options) {
    if (!(options.delta > 0)) fail("huber_loss: expected a positive delta, got {}", options.delta);
    return per_element("huber_loss", Huber{options.delta}, prediction, target, options.reduction);
}

template <class R>
auto weighted_bernoulli(const char* name, const Tensor& logits, const Tensor& target, double weight, R how) {
    require_not_negative(name, "positive_weight", weight);
    return per_element(name, BinaryCrossEntropy{weight}, logits, target, how);
}

auto binary_cross_entropy_of(const Tensor& logits, const Tensor& target, const auto& options) {
    return weighted_bernoulli("binary_cross_entropy", logits, target, options.positive_weight, options.reduction);
}

auto binary_focal_loss_of(const Tensor& logits, const Tensor& given, const auto& options) {
    constexpr const char* name = "binary_focal_loss";
    require_not_negative(name, "gamma", options.gamma);
    const Tensor target = matching_target(name, logits, given);
    const Tensor terms = weighted_bernoulli(name, logits, target, options.positive_weight, Reduction::none);
    const Tensor miss = target * sigmoid(-logits) + (1 - target) * sigmoid(logits);
    return reduced(pow(miss, options.gamma) * terms, options.reduction);
}

auto hinge_loss_of(const Tensor& scores, const Tensor& target, const auto& options) {
    return per_element("hinge_loss", Hinge{}, scores, target, options.reduction);
}

auto poisson_loss_of(const Tensor& log_rate, const Tensor& counts, const auto& options) {
    return per_element("poisson_loss", Poisson{}, log_rate, counts, options.reduction);
}

auto kl_divergence_of(const Tensor& log_probabilities, const Tensor& target, const auto& options) {
    return per_row("kl_divergence", RelativeEntropy{}, log_probabilities, target, options.reduction);
}

auto gaussian_kl_of(const Tensor& mu, const Tensor& log_variance, const auto& options) {
    return per_row("gaussian_kl", GaussianKl{}, mu, log_variance, options.reduction);
}

}  // namespace
}  // namespace detail

EBB_DEFINE_LOSS(mse, LossOptions)
EBB_DEFINE_LOSS(mae, LossOptions)
EBB_DEFINE_LOSS(huber_loss, HuberOptions)
EBB_DEFINE_LOSS(binary_cross_entropy, BinaryCrossEntropyOptions)
EBB_DEFINE_LOSS(binary_focal_loss, BinaryFocalOptions)
EBB_DEFINE_LOSS(hinge_loss, LossOptions)
EBB_DEFINE_LOSS(poisson_loss, LossOptions)
EBB_DEFINE_LOSS(kl_divergence, LossOptions)
EBB_DEFINE_LOSS(gaussian_kl, LossOptions)

}  // namespace ebb
