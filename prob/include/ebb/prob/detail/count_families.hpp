#pragma once

// The families of counts, each with its parameter given plainly and on the log scale. law.hpp says what the members
// mean.

#include "ebb/prob/detail/real_families.hpp"

namespace ebb::detail::families {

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
    template <class T>
    static std::array<T, 3> curvatures(T x, auto p) {
        return {0, 0, -square(1 / (p - (1 - x)))};
    }
    static Tail tail(const Real& x, const Real& p);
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
    template <class T>
    static std::array<T, 3> curvatures(T, auto logit) {
        return {0, 0, -sigmoid_derivative(logit)};
    }
    static Tail tail(const Real& x, const Real& logit);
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
    template <class T>
    static std::array<T, 6> curvatures(T x, auto n, auto p) {
        return {0, 0, 0, 0, 0, -times(x, square(1 / p)) - times(n - x, square(1 / (1 - p)))};
    }
    static Tail tail(const Real& x, const Real& n, const Real& p);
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
    template <class T>
    static std::array<T, 6> curvatures(T, auto n, auto logit) {
        return {0, 0, 0, 0, 0, -n * sigmoid_derivative(logit)};
    }
    static Tail tail(const Real& x, const Real& n, const Real& logit);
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
    template <class T>
    static std::array<T, 3> curvatures(T x, auto rate) {
        return {0, 0, -times(x, square(1 / rate))};
    }
    static Tail tail(const Real& x, const Real& rate);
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
    template <class T>
    static std::array<T, 3> curvatures(T, auto log_rate) {
        return {0, 0, -exp(log_rate)};
    }
    static Tail tail(const Real& x, const Real& log_rate);
    static double draw(Rng& rng, double log_rate) { return draw_poisson(rng, std::exp(log_rate)); }
};

/// The textbook forms for a concentration `r`. The odds of a count against a stop are mean / r.
struct Overdispersed : BuiltIn {
    static constexpr const char* name = "NegativeBinomial";
    static auto support(const auto&...) { return counts(); }

    static auto plain_density(auto x, auto r, auto log_mean) {
        const auto log_odds = log_mean - log(r);
        const auto orders = where(x == 0, 0, log_gamma(x + r) - log_gamma(r) - log_gamma(x + 1));
        return orders - r * softplus(log_odds) - x * softplus(-log_odds);
    }
    template <class T>
    static std::array<T, 3> plain_partials(T x, auto r, auto log_mean) {
        const auto log_odds = log_mean - log(r);
        const T pull = x * sigmoid(-log_odds) - r * sigmoid(log_odds);
        return {0, where(x == 0, 0, psi(x + r) - psi(r)) - softplus(log_odds) - pull / r, pull};
    }
};

struct NegativeBinomialLog : Overdispersed {
    static constexpr std::array parameters{positive("concentration"), location("log_mean")};

    static auto log_density(auto x, auto r, auto log_mean) {
        return density_or<Form::negative_binomial_log>(x + r > large, plain_density(x, r, log_mean), x, r, log_mean);
    }
    static auto partials(auto x, auto r, auto log_mean) {
        return partials_or<Form::negative_binomial_log>(x + r > large, plain_partials(x, r, log_mean), x, r, log_mean);
    }
    template <class T>
    static std::array<T, 6> curvatures(T x, auto r, auto log_mean) {
        const auto stop = sigmoid(log(r) - log_mean), count = sigmoid(log_mean - log(r));
        const T lag = x * stop / r - count;
        const T in_r = trigamma(x + r) - trigamma(r) + (count + stop * lag) / r + unknown_if(r > vast);
        return {0, 0, in_r, 0, count * lag, -(x + r) * stop * count};
    }
    static Tail tail(const Real& x, const Real& r, const Real& log_mean);
    static double draw(Rng& rng, double r, double log_mean) {
        return draw_poisson(rng, std::exp(draw_log_gamma(rng, r) - std::log(r) + log_mean));
    }
};

struct NegativeBinomial : Overdispersed {
    static constexpr std::array parameters{positive("concentration"), Parameter{"mean", Domain::positive, true}};

    static auto log_density(auto x, auto r, auto mean) {
        return density_or<Form::negative_binomial>(x + r > large, plain_density(x, r, log(mean)), x, r, mean);
    }
    static auto partials(auto x, auto r, auto mean) {
        auto of_log = plain_partials(x, r, log(mean));
        of_log[2] /= mean;
        return partials_or<Form::negative_binomial>(x + r > large, of_log, x, r, mean);
    }
    static auto curvatures(auto x, auto r, auto mean) {
        auto of_log = NegativeBinomialLog::curvatures(x, r, log(mean));
        of_log[4] /= mean;
        of_log[5] = (of_log[5] - (x - mean) * (r / (r + mean))) / mean / mean;
        return of_log;
    }
    static Tail tail(const Real& x, const Real& r, const Real& mean);
    static double draw(Rng& rng, double r, double mean) { return NegativeBinomialLog::draw(rng, r, std::log(mean)); }
};

}  // namespace ebb::detail::families
