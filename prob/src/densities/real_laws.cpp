#include "ebb/prob/detail/real_laws.hpp"

#include "densities/vector_kernel.hpp"

namespace ebb::detail {

template const Family& built_in_family<law::Normal>();
template const Family& built_in_family<law::Cauchy>();
template const Family& built_in_family<law::StudentT>();
template const Family& built_in_family<law::Laplace>();
template const Family& built_in_family<law::Logistic>();
template const Family& built_in_family<law::Gumbel>();
template const Family& built_in_family<law::HalfNormal>();
template const Family& built_in_family<law::HalfCauchy>();

}  // namespace ebb::detail
