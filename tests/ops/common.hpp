#pragma once

#include "ebb/core.hpp"
#include "nn/support.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using namespace ebb::testing;

using T = const Tensor&;
using Values = std::vector<double>;

/// The most memory that `work` holds at once, beyond what was in use before.
inline std::size_t peak_of(const std::function<void()>& work) {
    reset_peak_memory();
    const std::size_t before = memory_stats().peak;
    work();
    return memory_stats().peak - before;
}
