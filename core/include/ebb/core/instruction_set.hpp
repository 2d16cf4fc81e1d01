#pragma once

#include <string>

namespace ebb {

/// The instructions that ebb's kernels use: "baseline", "avx2" or "avx512". It is the best set that the processor has,
/// up to the one that the environment variable `EBB_MAX_ISA` names. If that names none, this and every op throw.
const std::string& instruction_set();

/// Whether this processor multiplies bf16 faster than f32, so that `mixed_precision` gains something.
bool has_fast_bf16();

}  // namespace ebb
