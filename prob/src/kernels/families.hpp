#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/prob/detail/bounded_families.hpp"
#include "ebb/prob/detail/count_families.hpp"
#include "ebb/prob/detail/real_families.hpp"

namespace ebb::detail {

template <class Law>
struct LawKernel {
    Totals (*run)(const Batch& batch);
};

template <class... Laws>
struct LawKernelsFor : LawKernel<Laws>... {};

using LawKernels = LawKernelsFor<law::Normal, law::Cauchy, law::StudentT, law::Laplace, law::Logistic, law::Gumbel,
                                 law::HalfNormal, law::HalfCauchy, law::LogNormal, law::Uniform, law::Exponential,
                                 law::Gamma, law::ChiSquared, law::InverseGamma, law::Beta, law::Weibull, law::Pareto,
                                 law::Bernoulli, law::BernoulliLogit, law::Binomial, law::BinomialLogit, law::Poisson,
                                 law::PoissonLog, law::NegativeBinomial, law::NegativeBinomialLog>;

/// The least and the greatest of some doubles, both NaN if one is.
struct Extremes {
    double low, high;
};

struct ArgumentKernels {
    /// `count` is not 0.
    Extremes (*extremes)(const double* elements, Index count);
};

}  // namespace ebb::detail
