#pragma once

// The laws of counts, each with its parameter given plainly and on the log scale. law.hpp says what the members mean.

#include "ebb/prob/detail/real_laws.hpp"

namespace ebb::detail::law {

/// The logarithm of the binomial coefficient, exactly zero at both ends.
template <class T>
T log_choose(auto n, T k) {
    return where(k * (n - k) == 0, 0, -log1p(n) - log_beta(k + 1, n - k + 1));
}

struct Bernoulli : BuiltIn {
    static constexpr const char* name = "Bernoulli";
    static constexpr std::array parameters{probability("probability")};
    static auto support(const auto&) { return counts(1.0); }

    static auto log_density(auto x, auto p) { return times(x, log(p)) + times(1 - x, log1p(-p)); }
    template <class T>
    static std::array<T, 2> partials(T x, auto p) {
        return {0, 1 / (p - (1 - x))};
    }
    static double draw(Rng& rng, double p) { return rng.uniform() < p ? 1 : 0; }
};

struct BernoulliLogit : BuiltIn {
    static constexpr const char* name = "Bernoulli";
    static constexpr std::array parameters{Parameter{"logits", Domain::log_odds}};
    static auto support(const auto&) { return counts(1.0); }

    static auto log_density(auto x, auto logit) { return -softplus((1 - 2 * x) * logit); }
    template <class T>
    static std::array<T, 2> partials(T x, auto logit) {
        return {0, (2 * x - 1) * sigmoid((1 - 2 * x) * logit)};
    }
    static double draw(Rng& rng, double logit) { return Bernoulli::draw(rng, sigmoid(logit)); }
};

struct Binomial : BuiltIn {
    static constexpr const char* name = "Binomial";
    static constexpr std::array parameters{count("trials"), probability("probability")};
    static auto support(const auto& n, const auto&) { return counts(n); }

    static auto log_density(auto x, auto n, auto p) {
        const auto plain = log_choose(n, x) + times(x, log(p)) + times(n - x, log1p(-p));
        return density_or<Form::binomial>(n > large, plain, x, n, p);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto n, auto p) {
        const std::array<T, 3> plain{0, 0, over(x, p) - over(n - x, 1 - p)};
        return partials_or<Form::binomial>(n > large, plain, x, n, p);
    }
    static double draw(Rng& rng, double n, double p) { return draw_binomial(rng, n, p); }
};

struct BinomialLogit : BuiltIn {
    static constexpr const char* name = "Binomial";
    static constexpr std::array parameters{count("trials"), Parameter{"logits", Domain::log_odds}};
    static auto support(const auto& n, const auto&) { return counts(n); }

    static auto log_density(auto x, auto n, auto logit) {
        const auto plain = log_choose(n, x) - times(x, softplus(-logit)) - times(n - x, softplus(logit));
        return density_or<Form::binomial_logit>(n > large, plain, x, n, logit);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto n, auto logit) {
        return {0, 0, x * sigmoid(-logit) - (n - x) * sigmoid(logit)};
    }
    static double draw(Rng& rng, double n, double logit) {
        if (n > 1e9 && logit > 0) return n - draw_binomial(rng, n, sigmoid(-logit));  // the chance may round to one
        return draw_binomial(rng, n, sigmoid(logit));
    }
};

struct Poisson : BuiltIn {
    static constexpr const char* name = "Poisson";
    static constexpr std::array parameters{non_negative("rate")};
    static auto support(const auto&) { return counts(); }

    static auto log_density(auto x, auto rate) {
        return density_or<Form::poisson>(x > large, times(x, log(rate)) - rate - log_gamma(x + 1), x, rate);
    }
    template <class T>
    static std::array<T, 2> partials(T x, auto rate) {
        return {0, where(x == 0, -1, (x - rate) / rate)};
    }
    static double draw(Rng& rng, double rate) { return draw_poisson(rng, rate); }
};

struct PoissonLog : BuiltIn {
    static constexpr const char* name = "Poisson";
    static constexpr std::array parameters{Parameter{"log_rate", Domain::log_weight}};
    static auto support(const auto&) { return counts(); }

    static auto log_density(auto x, auto log_rate) {
        const auto plain = times(x, log_rate) - exp(log_rate) - log_gamma(x + 1);
        return density_or<Form::poisson_log>(x > large, plain, x, log_rate);
    }
    template <class T>
    static std::array<T, 2> partials(T x, auto log_rate) {
        return {0, x - exp(log_rate)};
    }
    static double draw(Rng& rng, double log_rate) { return draw_poisson(rng, std::exp(log_rate)); }
};

}  // namespace ebb::detail::law
