#include "ebb/prob/detail/bounded_laws.hpp"

#include "densities/vector_kernel.hpp"

namespace ebb::detail {

template const Family& built_in_family<law::LogNormal>();
template const Family& built_in_family<law::Uniform>();
template const Family& built_in_family<law::Exponential>();
template const Family& built_in_family<law::Gamma>();
template const Family& built_in_family<law::ChiSquared>();
template const Family& built_in_family<law::InverseGamma>();
template const Family& built_in_family<law::Beta>();
template const Family& built_in_family<law::Weibull>();
template const Family& built_in_family<law::Pareto>();

}  // namespace ebb::detail
