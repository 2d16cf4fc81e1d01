// Each step's constants are worked out once, in double precision. What is left for an element is at most one square
// root and one division.

#include "kernels/steps.hpp"

namespace ebb::detail::EBB_SET {
namespace {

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

/// A square below the least normal number is lost, so no smaller `eps` than its root could keep a step finite.
template <class T>
T least_eps(double eps) {
    return std::max(T(eps), std::sqrt(std::numeric_limits<T>::min()));
}

/// The two moments that the Adam family keeps.
template <class T>
struct Moments {
    template <class Options>
    Moments(const Options& options, Index count)
        : first(options.beta1),
          second(options.beta2),
          unbias(T(1 / std::sqrt(gathered(options.beta2, count)))),
          eps(least_eps<T>(options.eps)) {}

    void add(T g, T& m, T& v) const {
        first(m, g);
        second(v, g * g);
    }
    T deviation(T v) const { return std::sqrt(v) * unbias + eps; }

    Average<T> first, second;
    T unbias, eps;
};

template <class T>
void update(const SgdOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const T lr = T(step.lr), mu = T(rule.momentum), take = step.count == 1 ? 1 : T(1 - rule.dampening);
    if (rule.momentum == 0) return step.for_each([=](T& w, T g) { w -= lr * penalty(w, g); });
    step.for_each([=, ahead = rule.nesterov](T& w, T g, T& velocity) {
        g = penalty(w, g);
        velocity = mu * velocity + take * g;
        w -= lr * (ahead ? g + mu * velocity : velocity);
    });
}

template <class T>
void update(const AdamOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const Moments<T> moments(rule, step.count);
    const T lr = T(step.lr / gathered(rule.beta1, step.count));
    step.for_each([=](T& w, T g, T& m, T& v) {
        moments.add(penalty(w, g), m, v);
        w -= lr * m / moments.deviation(v);
    });
}

template <class T>
void update(const AdamWOptions& rule, const RuleStep<T>& step) {
    const Moments<T> moments(rule, step.count);
    const T lr = T(step.lr / gathered(rule.beta1, step.count)), shrink = T(1 - step.lr * rule.weight_decay);
    step.for_each([=](T& w, T g, T& m, T& v) {
        moments.add(g, m, v);
        w = shrink * w - lr * m / moments.deviation(v);
    });
}

template <class T>
void update(const AmsGradOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const Moments<T> moments(rule, step.count);
    const T lr = T(step.lr / gathered(rule.beta1, step.count));
    step.for_each([=](T& w, T g, T& m, T& v, T& peak) {
        moments.add(penalty(w, g), m, v);
        peak = larger(peak, v);
        w -= lr * m / moments.deviation(peak);
    });
}

template <class T>
void update(const AdaMaxOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const Average<T> average(rule.beta1);
    const T lr = T(step.lr / gathered(rule.beta1, step.count)), fade = T(rule.beta2), least = least_eps<T>(rule.eps);
    step.for_each([=](T& w, T g, T& m, T& peak) {
        g = penalty(w, g);
        peak = larger(fade * peak, std::abs(g) + least);
        w -= lr * average(m, g) / peak;
    });
}

template <class T>
void update(const NAdamOptions& rule, const RuleStep<T>& step) {
    // The product of all momenta so far is soon too small to matter, so it is worked out rather than kept.
    const double base = std::pow(0.96, rule.momentum_decay);
    double product = 1, power = 1;
    for (Index t = 1; t <= step.count && product > 1e-17; ++t) product *= rule.beta1 * (1 - 0.5 * (power *= base));
    const auto momentum = [&](Index t) { return rule.beta1 * (1 - 0.5 * std::pow(base, static_cast<double>(t))); };
    const double now = momentum(step.count), next = momentum(step.count + 1);

    const auto penalty = penalised<T>(rule.weight_decay);
    const Moments<T> moments(rule, step.count);
    const T of_gradient = T(step.lr * (1 - now) / (1 - product)), of_average = T(step.lr * next / (1 - product * next));
    step.for_each([=](T& w, T g, T& m, T& v) {
        g = penalty(w, g);
        moments.add(g, m, v);
        w -= (of_gradient * g + of_average * m) / moments.deviation(v);
    });
}

template <class T>
void update(const RAdamOptions& rule, const RuleStep<T>& step) {
    // How many gradients the second moment is in effect an average of: in the end, and now.
    const double weight = gathered(rule.beta2, step.count), limit = 2 / (1 - rule.beta2) - 1;
    const double length = limit - 2 * static_cast<double>(step.count) * (1 - weight) / weight;
    const bool adaptive = length > 5;
    const double trust =
        adaptive ? std::sqrt(weight * (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)) : 1;

    const auto penalty = penalised<T>(rule.weight_decay);
    const Moments<T> moments(rule, step.count);
    const T lr = T(step.lr * trust / gathered(rule.beta1, step.count));
    step.for_each([=](T& w, T g, T& m, T& v) {
        moments.add(penalty(w, g), m, v);
        w -= adaptive ? lr * m / (std::sqrt(v) + moments.eps) : lr * m;
    });
}

template <class T>
void update(const RmsPropOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const Average<T> average(rule.alpha);
    const T lr = T(step.lr), mu = T(rule.momentum), least = least_eps<T>(rule.eps);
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
    if (rule.momentum == 0 && !rule.centered) {
        step.for_each([=](T& w, T g, T& square) { w -= lr * plain(w, g, square); });
    } else if (rule.momentum == 0) {
        step.for_each([=](T& w, T g, T& square, T& centre) { w -= lr * centred(w, g, square, centre); });
    } else if (!rule.centered) {
        step.for_each([=](T& w, T g, T& square, T& v) { w -= lr * (v = mu * v + plain(w, g, square)); });
    } else {
        step.for_each(
            [=](T& w, T g, T& square, T& centre, T& v) { w -= lr * (v = mu * v + centred(w, g, square, centre)); });
    }
}

template <class T>
void update(const AdaGradOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const T lr = T(step.lr / (1 + static_cast<double>(step.count - 1) * rule.lr_decay)), least = least_eps<T>(rule.eps);
    step.for_each([=](T& w, T g, T& squares) {
        g = penalty(w, g);
        squares += g * g;
        w -= lr * g / (std::sqrt(squares) + least);
    });
}

template <class T>
void update(const AdaDeltaOptions& rule, const RuleStep<T>& step) {
    const auto penalty = penalised<T>(rule.weight_decay);
    const Average<T> average(rule.rho);
    const T lr = T(step.lr), least = least_eps<T>(rule.eps);
    step.for_each([=](T& w, T g, T& gradients, T& deltas) {
        g = penalty(w, g);
        const T delta = g * std::sqrt((deltas + least) / (average(gradients, g * g) + least));
        average(deltas, delta * delta);
        w -= lr * delta;
    });
}

template <class T>
void update(const LionOptions& rule, const RuleStep<T>& step) {
    const Average<T> blend(rule.beta1), average(rule.beta2);
    const T lr = T(step.lr), shrink = T(1 - step.lr * rule.weight_decay);
    step.for_each([=](T& w, T g, T& m) {
        T direction = m;
        blend(direction, g);
        average(m, g);
        // A zero or a NaN is its own sign.
        w = shrink * w - lr * (std::abs(direction) > 0 ? std::copysign(T(1), direction) : direction);
    });
}

constexpr StepKernels step_kernels = []<class... Kernels>(std::type_identity<std::tuple<Kernels...>>) {
    return StepKernels{static_cast<Kernels>(update)...};
}(std::type_identity<StepKernels>{});

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(step_kernels)
