#include "ebb/prob/detail/count_laws.hpp"

#include "densities/vector_kernel.hpp"

namespace ebb::detail {

template const Family& built_in_family<law::Bernoulli>();
template const Family& built_in_family<law::BernoulliLogit>();
template const Family& built_in_family<law::Binomial>();
template const Family& built_in_family<law::BinomialLogit>();
template const Family& built_in_family<law::Poisson>();
template const Family& built_in_family<law::PoissonLog>();

}  // namespace ebb::detail
