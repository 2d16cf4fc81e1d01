#include "kernels/families.hpp"

namespace ebb::detail {

template <class Family>
const FamilyTable& built_in_family() {
    constexpr auto kernel = [](const Batch& batch) {
        const FamilyKernel<Family>& own = tuned<FamilyKernels>();
        return own.run(batch);
    };
    static constexpr FamilyTable table{Family::name, is_discrete<Family>, formula<Family>, kernel, true};
    return table;
}

template const FamilyTable& built_in_family<families::Normal>();
template const FamilyTable& built_in_family<families::Cauchy>();
template const FamilyTable& built_in_family<families::StudentT>();
template const FamilyTable& built_in_family<families::Laplace>();
template const FamilyTable& built_in_family<families::Logistic>();
template const FamilyTable& built_in_family<families::Gumbel>();
template const FamilyTable& built_in_family<families::HalfNormal>();
template const FamilyTable& built_in_family<families::HalfCauchy>();

template const FamilyTable& built_in_family<families::LogNormal>();
template const FamilyTable& built_in_family<families::Uniform>();
template const FamilyTable& built_in_family<families::Exponential>();
template const FamilyTable& built_in_family<families::Gamma>();
template const FamilyTable& built_in_family<families::ChiSquared>();
template const FamilyTable& built_in_family<families::InverseGamma>();
template const FamilyTable& built_in_family<families::Beta>();
template const FamilyTable& built_in_family<families::Weibull>();
template const FamilyTable& built_in_family<families::Pareto>();

template const FamilyTable& built_in_family<families::Bernoulli>();
template const FamilyTable& built_in_family<families::BernoulliLogit>();
template const FamilyTable& built_in_family<families::Binomial>();
template const FamilyTable& built_in_family<families::BinomialLogit>();
template const FamilyTable& built_in_family<families::Poisson>();
template const FamilyTable& built_in_family<families::PoissonLog>();
template const FamilyTable& built_in_family<families::NegativeBinomial>();
template const FamilyTable& built_in_family<families::NegativeBinomialLog>();

}  // namespace ebb::detail
