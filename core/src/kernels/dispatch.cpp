#include "ebb/core/detail/kernels/dispatch.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "ebb/core/error.hpp"
#include "ebb/core/instruction_set.hpp"

namespace ebb {
namespace detail {
namespace {

constexpr std::array set_names{"baseline", "avx2", "avx512"};

/// The features here are those that cmake/kernels.cmake compiles each set with.
InstructionSet best_set() {
#if defined(__x86_64__) && !defined(EBB_BASELINE_ONLY)
    __builtin_cpu_init();  // a static initialiser may be the first to ask
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
        const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
        return wide ? InstructionSet::avx512 : InstructionSet::avx2;
    }
#endif
    return InstructionSet::baseline;
}

InstructionSet widest_allowed() {
    const char* asked = std::getenv("EBB_MAX_ISA");
    if (asked == nullptr || *asked == 0) return InstructionSet::avx512;
    for (std::size_t i = 0; i < set_names.size(); ++i) {
        if (strcasecmp(asked, set_names[i]) == 0) return static_cast<InstructionSet>(i);
    }
    fail("EBB_MAX_ISA: expected baseline, avx2 or avx512, got '{}'", asked);
}

}  // namespace

InstructionSet chosen_set() {
    static const InstructionSet chosen = std::min(best_set(), widest_allowed());
    return chosen;
}

}  // namespace detail

const std::string& instruction_set() {
    static const std::string name = detail::set_names[static_cast<std::size_t>(detail::chosen_set())];
    return name;
}

}  // namespace ebb
