#include "kernels/families.hpp"

namespace ebb::detail {

template <class Law>
const Family& built_in_family() {
    constexpr auto kernel = [](const Batch& batch) {
        const LawKernel<Law>& own = tuned<LawKernels>();
        return own.run(batch);
    };
    static constexpr Family table{Law::name, is_discrete<Law>, formula<Law>, kernel, true};
    return table;
}

template const Family& built_in_family<law::Normal>();
template const Family& built_in_family<law::Cauchy>();
template const Family& built_in_family<law::StudentT>();
template const Family& built_in_family<law::Laplace>();
template const Family& built_in_family<law::Logistic>();
template const Family& built_in_family<law::Gumbel>();
template const Family& built_in_family<law::HalfNormal>();
template const Family& built_in_family<law::HalfCauchy>();

template const Family& built_in_family<law::LogNormal>();
template const Family& built_in_family<law::Uniform>();
template const Family& built_in_family<law::Exponential>();
template const Family& built_in_family<law::Gamma>();
template const Family& built_in_family<law::ChiSquared>();
template const Family& built_in_family<law::InverseGamma>();
template const Family& built_in_family<law::Beta>();
template const Family& built_in_family<law::Weibull>();
template const Family& built_in_family<law::Pareto>();

template const Family& built_in_family<law::Bernoulli>();
template const Family& built_in_family<law::BernoulliLogit>();
template const Family& built_in_family<law::Binomial>();
template const Family& built_in_family<law::BinomialLogit>();
template const Family& built_in_family<law::Poisson>();
template const Family& built_in_family<law::PoissonLog>();
template const Family& built_in_family<law::NegativeBinomial>();
template const Family& built_in_family<law::NegativeBinomialLog>();

}  // namespace ebb::detail
