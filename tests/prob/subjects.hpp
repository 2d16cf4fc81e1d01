#pragma once

// Every distribution on numbers, behind one interface.

#include "fixture.hpp"

using namespace ebb;

using Arguments = std::vector<Argument>;

/// A distribution's members, behind functions of its parameters.
struct Subject {
    std::string name;
    std::function<Real(const Arguments&, const Real&)> scalar;
    std::function<Real(const Arguments&, const Tensor&)> summed;
    std::function<Tensor(const Arguments&, const Tensor&)> pointwise;
    std::function<Tensor(const Arguments&, const Shape&, Rng&)> draws;
    std::function<Real(const Arguments&, laws::Side, const Real&)> tail;
    std::function<Tensor(const Arguments&, laws::Side, const Tensor&)> tails;
};

template <class Distribution>
Subject subject(const char* name, Distribution (*make)(const Arguments&)) {
    return {name,
            [=](const Arguments& p, const Real& x) { return make(p).logpdf(x); },
            [=](const Arguments& p, const Tensor& x) { return make(p).logpdf(x); },
            [=](const Arguments& p, const Tensor& x) { return make(p).pointwise_logpdf(x); },
            [=](const Arguments& p, const Shape& shape, Rng& rng) { return make(p).sample(shape, rng); },
            [=](const Arguments& p, laws::Side side, const Real& x) { return detail::tail_of(make(p), side, x); },
            [=](const Arguments& p, laws::Side side, const Tensor& x) { return detail::tail_of(make(p), side, x); }};
}

#define SUBJECT(name, ...) \
    subject(               \
        #name, +[](const Arguments& p) { return __VA_ARGS__; })

inline const std::vector<Subject>& continuous() {
    static const std::vector<Subject> all{
        SUBJECT(Normal, Normal{p[0], p[1]}),
        SUBJECT(Cauchy, Cauchy{p[0], p[1]}),
        SUBJECT(StudentT, StudentT{p[0], p[1], p[2]}),
        SUBJECT(Laplace, Laplace{p[0], p[1]}),
        SUBJECT(Logistic, Logistic{p[0], p[1]}),
        SUBJECT(Gumbel, Gumbel{p[0], p[1]}),
        SUBJECT(HalfNormal, HalfNormal{p[0]}),
        SUBJECT(HalfCauchy, HalfCauchy{p[0]}),
        SUBJECT(LogNormal, LogNormal{p[0], p[1]}),
        SUBJECT(Uniform, Uniform{p[0], p[1]}),
        SUBJECT(Exponential, Exponential{{.rate = p[0]}}),
        SUBJECT(Gamma, Gamma{{.shape = p[0], .rate = p[1]}}),
        SUBJECT(ChiSquared, ChiSquared{p[0]}),
        SUBJECT(InverseGamma, InverseGamma{{.shape = p[0], .scale = p[1]}}),
        SUBJECT(Beta, Beta{p[0], p[1]}),
        SUBJECT(Weibull, Weibull{{.shape = p[0], .scale = p[1]}}),
        SUBJECT(Pareto, Pareto{{.shape = p[0], .scale = p[1]}}),
    };
    return all;
}

inline const std::vector<Subject>& discrete() {
    static const std::vector<Subject> all{
        SUBJECT(Bernoulli, Bernoulli{p[0]}),     SUBJECT(BernoulliLogit, Bernoulli{{.logits = p[0]}}),
        SUBJECT(Binomial, Binomial{p[0], p[1]}), SUBJECT(BinomialLogit, Binomial{p[0], {.logits = p[1]}}),
        SUBJECT(Poisson, Poisson{p[0]}),         SUBJECT(PoissonLog, Poisson{{.log_rate = p[0]}}),
    };
    return all;
}

inline std::vector<Subject> everything() {
    std::vector<Subject> all = continuous();
    all.insert(all.end(), discrete().begin(), discrete().end());
    return all;
}
