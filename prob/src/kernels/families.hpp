#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/prob/detail/bounded_families.hpp"
#include "ebb/prob/detail/count_families.hpp"
#include "ebb/prob/detail/real_families.hpp"

namespace ebb::detail {

template <class Family>
struct FamilyKernel {
    Totals (*run)(const Batch& batch);
};

template <class... Families>
struct FamilyKernelsFor : FamilyKernel<Families>... {};

using FamilyKernels =
    FamilyKernelsFor<families::Normal, families::Cauchy, families::StudentT, families::Laplace, families::Logistic,
                     families::Gumbel, families::HalfNormal, families::HalfCauchy, families::LogNormal,
                     families::Uniform, families::Exponential, families::Gamma, families::ChiSquared,
                     families::InverseGamma, families::Beta, families::Weibull, families::Pareto, families::Bernoulli,
                     families::BernoulliLogit, families::Binomial, families::BinomialLogit, families::Poisson,
                     families::PoissonLog, families::NegativeBinomial, families::NegativeBinomialLog>;

/// The least and the greatest of some doubles, both NaN if one is.
struct Extremes {
    double low, high;
};

struct ArgumentKernels {
    /// `count` is not 0.
    Extremes (*extremes)(const double* elements, Index count);
};

}  // namespace ebb::detail
