// Losses with one term for each element, from the formulas in kernels/loss_formulas.hpp.

#include "ebb/core/math.hpp"
#include "kernels/losses.hpp"
#include "losses/labels.hpp"
#include "losses/support.hpp"

namespace ebb {
namespace detail {
namespace {

using loss::FormulaKernels, loss::TermKernels;

constexpr double nanoseconds_a_loss = 0.3;

/// The sum of the terms, which are also written to `each` unless it is null.
template <class Formula>
double evaluate_terms(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, Tensor* each) {
    return with_float_type(prediction.dtype(), [&]<class T>(T) {
        const TermKernels<Formula, T>& kernels = tuned<FormulaKernels<Formula>>();
        const T *p = in<T>(prediction), *t = in<T>(target);
        T* terms = each != nullptr ? out<T>(*each) : nullptr;
        return sum_of_blocks(prediction.size(), 1024, nanoseconds_a_loss, [&](Index begin, Index end) {
            if constexpr (requires { Formula::targets; }) {
                const Index bad = begin + kernels.first_invalid(t + begin, end - begin);
                if (bad != end) {
                    fail("{}: expected each target to be {}, got {} at position {}", name, Formula::targets, t[bad],
                         bad);
                }
            }
            return kernels.evaluate(formula, p + begin, t + begin, end - begin,
                                    terms != nullptr ? terms + begin : nullptr);
        });
    });
}

/// The derivatives in argument `k`, times the elements of `each`, or times `all` if that is null.
template <class Formula>
Tensor scaled_derivatives(Formula formula, int k, const Tensor& prediction, const Tensor& target, const Tensor* each,
                          double all) {
    Tensor result = uninitialised(prediction.shape(), prediction.dtype());
    with_float_type(prediction.dtype(), [&]<class T>(T) {
        const TermKernels<Formula, T>& kernels = tuned<FormulaKernels<Formula>>();
        const T *p = in<T>(prediction), *t = in<T>(target), *dy = each != nullptr ? in<T>(*each) : nullptr;
        parallel_for(result.size(), nanoseconds_a_loss, [&](Index begin, Index end) {
            kernels.derivatives[k](formula, p + begin, t + begin, end - begin, dy != nullptr ? dy + begin : nullptr,
                                   static_cast<T>(all), out<T>(result) + begin);
        });
    });
    return result;
}

/// What a loss's ops keep, and their rule. Their inputs are the prediction and the target.
template <class Formula>
struct Loss {
    const char* name;
    Formula terms;
    double factor = 1;  ///< Of the sum.
    Tensor prediction = {}, target = {};

    void list(Attributes& attributes) const { attributes.add_number("factor", factor); }
    void save(Needs, const auto&, const Tensor& p, const Tensor& t) {
        prediction = p;
        target = t;
    }

    void send(Backward& back, const Tensor* each, double all) const {
        for (const int k : {0, 1}) {
            if (back.needs(k)) back.add(k, scaled_derivatives(terms, k, prediction, target, each, all));
        }
    }
    void backward(Backward& back, const Real& dy) const { send(back, nullptr, value(dy * factor)); }
    void backward(Backward& back, const Tensor& dy) const { send(back, &dy, 0); }
    void backward_in_ops(Backward& back, const auto& dy) const {
        if (back.needs(0)) back.add(0, strong_product(dy * factor, terms.in_prediction(prediction, target)));
        if (back.needs(1)) back.add(1, strong_product(dy * factor, terms.in_target(prediction, target)));
    }
};

template <class Formula>
struct TotalLoss : Loss<Formula> {
    Real result(const Tensor& p, const Tensor& t) const {
        return this->factor * evaluate_terms(this->name, this->terms, p, t, nullptr);
    }
};

template <class Formula>
struct LossTerms : Loss<Formula> {
    void compute(Tensor& y, const Tensor& p, const Tensor& t) const {
        evaluate_terms(this->name, this->terms, p, t, &y);
    }
};

/// The sum of the terms, times `factor`.
template <class Formula>
Real total_loss(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, double factor) {
    return apply(TotalLoss<Formula>{{name, formula, factor}}, prediction, matching_target(name, prediction, target));
}

template <class Formula>
Real per_element(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, Reduction how) {
    return total_loss(name, formula, prediction, target, factor_of(how, prediction.size()));
}

template <class Formula>
Tensor per_element(const char* name, Formula formula, const Tensor& prediction, const Tensor& target, Reduction::None) {
    return apply(LossTerms<Formula>{{name, formula}}, prediction, matching_target(name, prediction, target));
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
    return per_element("mse", loss::SquaredError{}, prediction, target, options.reduction);
}

auto mae_of(const Tensor& prediction, const Tensor& target, const auto& options) {
    return per_element("mae", loss::AbsoluteError{}, prediction, target, options.reduction);
}

auto huber_loss_of(const Tensor& prediction, const Tensor& target, const auto& options) {
    if (!(options.delta > 0)) fail("huber_loss: expected a positive delta, got {}", options.delta);
    return per_element("huber_loss", loss::Huber{options.delta}, prediction, target, options.reduction);
}

template <class R>
auto weighted_bernoulli(const char* name, const Tensor& logits, const Tensor& target, double weight, R how) {
    require_not_negative(name, "positive_weight", weight);
    require_logits(name, logits);
    return per_element(name, loss::BinaryCrossEntropy{weight}, logits, target, how);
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
    return per_element("hinge_loss", loss::Hinge{}, scores, target, options.reduction);
}

auto poisson_loss_of(const Tensor& log_rate, const Tensor& counts, const auto& options) {
    require_logarithm("poisson_loss", "a log-rate", log_rate);
    return per_element("poisson_loss", loss::Poisson{}, log_rate, counts, options.reduction);
}

auto kl_divergence_of(const Tensor& log_probabilities, const Tensor& given, const auto& options) {
    constexpr const char* name = "kl_divergence";
    const Tensor target = matching_target(name, log_probabilities, given);
    require_scores(name, log_probabilities);
    require_distributions(name, target);
    require_log_probabilities(name, log_probabilities);
    return per_row(name, loss::RelativeEntropy{}, log_probabilities, target, options.reduction);
}

auto gaussian_kl_of(const Tensor& mu, const Tensor& log_variance, const auto& options) {
    require_logarithm("gaussian_kl", "a log-variance", log_variance);
    return per_row("gaussian_kl", loss::GaussianKl{}, mu, log_variance, options.reduction);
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
