#pragma once

#include <tuple>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/optim/optimisers.hpp"

namespace ebb::detail {

template <class Rule, class T>
using StepKernel = void (*)(const Rule& rule, const RuleStep<T>& step);

template <class... Rules>
using StepKernelsFor = std::tuple<StepKernel<Rules, float>..., StepKernel<Rules, double>...>;

/// The `update` of each of ebb's own rules.
using StepKernels = StepKernelsFor<SgdOptions, AdamOptions, AdamWOptions, AmsGradOptions, AdaMaxOptions, NAdamOptions,
                                   RAdamOptions, RmsPropOptions, AdaGradOptions, AdaDeltaOptions, LionOptions>;

}  // namespace ebb::detail
