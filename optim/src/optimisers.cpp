// Each step's constants are worked out once, in double precision. What is left for an element is at most one square
// root and one division.

#include "ebb/optim/optimisers.hpp"

#include "require.hpp"

namespace ebb {

using namespace detail;

namespace detail::rules {

/// Moves `average` towards `x`.
template <class T>
struct Average {
    explicit Average(double beta) : keep(T(beta)), take(T(1 - beta)) {}
    T operator()(T& average, T x) const { return average = keep * average + take * x; }

    T keep, take;
};

/// The gradient with an L2 penalty.
template <class T>
auto penalised(double weight_decay) {
    return [decay = T(weight_decay)](T w, T g) { return g + decay * w; };
}

/// The weight that a moving average which started at zero has gathered.
double gathered(double beta, Index count) { return 1 - std::pow(beta, static_cast<double>(count)); }

/// The larger, or a NaN if `fresh` is one: divergence must show.
template <class T>
T larger(T old, T fresh) {
    return old > fresh ? old : fresh;
}

template <class Options>
void check_adam(const Options& options) {
    require_below_one(Options::name, "beta1", options.beta1);
    require_below_one(Options::name, "beta2", options.beta2);
    require_not_negative(Options::name, "eps", options.eps);
    require_not_negative(Options::name, "weight_decay", options.weight_decay);
}

/// The two moments that the Adam family keeps.
template <class T>
struct Moments {
    template <class Options>
    Moments(const Options& options, Index count)
        : first(options.beta1),
          second(options.beta2),
          unbias(T(1 / std::sqrt(gathered(options.beta2, count)))),
          eps(T(options.eps)) {}

    void add(T g, T& m, T& v) const {
        first(m, g);
        second(v, g * g);
    }
    T deviation(T v) const { return std::sqrt(v) * unbias + eps; }

    Average<T> first, second;
    T unbias, eps;
};

}  // namespace detail::rules

using namespace detail::rules;

void SgdOptions::check() const {
    require_not_negative(name, "momentum", momentum);
    require_up_to_one(name, "dampening", dampening);
    require_not_negative(name, "weight_decay", weight_decay);
    if (nesterov && (momentum == 0 || dampening != 0)) {
        fail("Sgd: nesterov needs momentum and no dampening, got {} and {}", momentum, dampening);
    }
}
std::vector<RuleState> SgdOptions::state() const {
    if (momentum == 0) return {};
    return {{"momentum_buffer"}};
}
template <class T>
void SgdOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const T lr = T(step.lr), mu = T(momentum), take = step.count == 1 ? 1 : T(1 - dampening);
    if (momentum == 0) return step.for_each([=](T& w, T g) { w -= lr * penalty(w, g); });
    step.for_each([=, ahead = nesterov](T& w, T g, T& velocity) {
        g = penalty(w, g);
        velocity = mu * velocity + take * g;
        w -= lr * (ahead ? g + mu * velocity : velocity);
    });
}

void AdamOptions::check() const { check_adam(*this); }
std::vector<RuleState> AdamOptions::state() const { return {{"exp_avg"}, {"exp_avg_sq"}}; }
template <class T>
void AdamOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const Moments<T> moments(*this, step.count);
    const T lr = T(step.lr / gathered(beta1, step.count));
    step.for_each([=](T& w, T g, T& m, T& v) {
        moments.add(penalty(w, g), m, v);
        w -= lr * m / moments.deviation(v);
    });
}

void AdamWOptions::check() const { check_adam(*this); }
std::vector<RuleState> AdamWOptions::state() const { return AdamOptions{}.state(); }
template <class T>
void AdamWOptions::update(const RuleStep<T>& step) const {
    const Moments<T> moments(*this, step.count);
    const T lr = T(step.lr / gathered(beta1, step.count)), shrink = T(1 - step.lr * weight_decay);
    step.for_each([=](T& w, T g, T& m, T& v) {
        moments.add(g, m, v);
        w = shrink * w - lr * m / moments.deviation(v);
    });
}

void AmsGradOptions::check() const { check_adam(*this); }
std::vector<RuleState> AmsGradOptions::state() const { return {{"exp_avg"}, {"exp_avg_sq"}, {"max_exp_avg_sq"}}; }
template <class T>
void AmsGradOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const Moments<T> moments(*this, step.count);
    const T lr = T(step.lr / gathered(beta1, step.count));
    step.for_each([=](T& w, T g, T& m, T& v, T& peak) {
        moments.add(penalty(w, g), m, v);
        peak = larger(peak, v);
        w -= lr * m / moments.deviation(peak);
    });
}

void AdaMaxOptions::check() const { check_adam(*this); }
std::vector<RuleState> AdaMaxOptions::state() const { return {{"exp_avg"}, {"exp_inf"}}; }
template <class T>
void AdaMaxOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const Average<T> average(beta1);
    const T lr = T(step.lr / gathered(beta1, step.count)), fade = T(beta2), least = T(eps);
    step.for_each([=](T& w, T g, T& m, T& peak) {
        g = penalty(w, g);
        peak = larger(fade * peak, std::abs(g) + least);
        w -= lr * average(m, g) / peak;
    });
}

void NAdamOptions::check() const {
    check_adam(*this);
    require_not_negative(name, "momentum_decay", momentum_decay);
}
std::vector<RuleState> NAdamOptions::state() const { return AdamOptions{}.state(); }
template <class T>
void NAdamOptions::update(const RuleStep<T>& step) const {
    // The product of all momenta so far is soon too small to matter, so it is worked out rather than kept.
    const double base = std::pow(0.96, momentum_decay);
    double product = 1, power = 1;
    for (Index t = 1; t <= step.count && product > 1e-17; ++t) product *= beta1 * (1 - 0.5 * (power *= base));
    const auto momentum = [&](Index t) { return beta1 * (1 - 0.5 * std::pow(base, static_cast<double>(t))); };
    const double now = momentum(step.count), next = momentum(step.count + 1);

    const auto penalty = penalised<T>(weight_decay);
    const Moments<T> moments(*this, step.count);
    const T of_gradient = T(step.lr * (1 - now) / (1 - product)), of_average = T(step.lr * next / (1 - product * next));
    step.for_each([=](T& w, T g, T& m, T& v) {
        g = penalty(w, g);
        moments.add(g, m, v);
        w -= (of_gradient * g + of_average * m) / moments.deviation(v);
    });
}

void RAdamOptions::check() const { check_adam(*this); }
std::vector<RuleState> RAdamOptions::state() const { return AdamOptions{}.state(); }
template <class T>
void RAdamOptions::update(const RuleStep<T>& step) const {
    // How many gradients the second moment is in effect an average of: in the end, and now.
    const double weight = gathered(beta2, step.count), limit = 2 / (1 - beta2) - 1;
    const double length = limit - 2 * static_cast<double>(step.count) * (1 - weight) / weight;
    const bool adaptive = length > 5;
    const double trust =
        adaptive ? std::sqrt(weight * (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)) : 1;

    const auto penalty = penalised<T>(weight_decay);
    const Moments<T> moments(*this, step.count);
    const T lr = T(step.lr * trust / gathered(beta1, step.count));
    step.for_each([=](T& w, T g, T& m, T& v) {
        moments.add(penalty(w, g), m, v);
        w -= adaptive ? lr * m / (std::sqrt(v) + moments.eps) : lr * m;
    });
}

void RmsPropOptions::check() const {
    require_up_to_one(name, "alpha", alpha);
    require_not_negative(name, "eps", eps);
    require_not_negative(name, "weight_decay", weight_decay);
    require_not_negative(name, "momentum", momentum);
}
std::vector<RuleState> RmsPropOptions::state() const {
    std::vector<RuleState> states{{"square_avg"}};
    if (centered) states.push_back({"grad_avg"});
    if (momentum != 0) states.push_back({"momentum_buffer"});
    return states;
}
template <class T>
void RmsPropOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const Average<T> average(alpha);
    const T lr = T(step.lr), mu = T(momentum), least = T(eps);
    const auto plain = [=](T w, T g, T& square) {
        g = penalty(w, g);
        return g / (std::sqrt(average(square, g * g)) + least);
    };
    const auto centred = [=](T w, T g, T& square, T& centre) {
        g = penalty(w, g);
        average(centre, g);
        // Under a steady gradient the variance can round to just below zero.
        return g / (std::sqrt(larger(T(0), average(square, g * g) - centre * centre)) + least);
    };
    if (momentum == 0 && !centered) {
        step.for_each([=](T& w, T g, T& square) { w -= lr * plain(w, g, square); });
    } else if (momentum == 0) {
        step.for_each([=](T& w, T g, T& square, T& centre) { w -= lr * centred(w, g, square, centre); });
    } else if (!centered) {
        step.for_each([=](T& w, T g, T& square, T& v) { w -= lr * (v = mu * v + plain(w, g, square)); });
    } else {
        step.for_each(
            [=](T& w, T g, T& square, T& centre, T& v) { w -= lr * (v = mu * v + centred(w, g, square, centre)); });
    }
}

void AdaGradOptions::check() const {
    require_not_negative(name, "lr_decay", lr_decay);
    require_not_negative(name, "weight_decay", weight_decay);
    require_not_negative(name, "initial_accumulator_value", initial_accumulator_value);
    require_not_negative(name, "eps", eps);
}
std::vector<RuleState> AdaGradOptions::state() const { return {{"sum", initial_accumulator_value}}; }
template <class T>
void AdaGradOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const T lr = T(step.lr / (1 + static_cast<double>(step.count - 1) * lr_decay)), least = T(eps);
    step.for_each([=](T& w, T g, T& squares) {
        g = penalty(w, g);
        squares += g * g;
        w -= lr * g / (std::sqrt(squares) + least);
    });
}

void AdaDeltaOptions::check() const {
    require_up_to_one(name, "rho", rho);
    require_not_negative(name, "eps", eps);
    require_not_negative(name, "weight_decay", weight_decay);
}
std::vector<RuleState> AdaDeltaOptions::state() const { return {{"square_avg"}, {"acc_delta"}}; }
template <class T>
void AdaDeltaOptions::update(const RuleStep<T>& step) const {
    const auto penalty = penalised<T>(weight_decay);
    const Average<T> average(rho);
    const T lr = T(step.lr), least = T(eps);
    step.for_each([=](T& w, T g, T& gradients, T& deltas) {
        g = penalty(w, g);
        const T delta = g * std::sqrt((deltas + least) / (average(gradients, g * g) + least));
        average(deltas, delta * delta);
        w -= lr * delta;
    });
}

void LionOptions::check() const {
    require_below_one(name, "beta1", beta1);
    require_below_one(name, "beta2", beta2);
    require_not_negative(name, "weight_decay", weight_decay);
}
std::vector<RuleState> LionOptions::state() const { return {{"exp_avg"}}; }
template <class T>
void LionOptions::update(const RuleStep<T>& step) const {
    const Average<T> blend(beta1), average(beta2);
    const T lr = T(step.lr), shrink = T(1 - step.lr * weight_decay);
    step.for_each([=](T& w, T g, T& m) {
        T direction = m;
        blend(direction, g);
        average(m, g);
        // A zero or a NaN is its own sign.
        w = shrink * w - lr * (std::abs(direction) > 0 ? std::copysign(T(1), direction) : direction);
    });
}

#define EBB_ROW(Name)                                                                \
    template std::shared_ptr<const AnyRule> detail::hold_rule(const Name##Options&); \
    template const Name##Options* detail::held_rule(const AnyRule&);
EBB_OPTIMISERS(EBB_ROW)
#undef EBB_ROW

}  // namespace ebb
