#pragma once

// Checks on options. Each refuses a NaN.

#include <cmath>
#include <limits>

#include "ebb/core/detail/base/index.hpp"
#include "ebb/core/error.hpp"

namespace ebb::detail {

inline void require_not_negative(const char* op, const char* name, double x) {
    if (!(x >= 0 && std::isfinite(x))) fail("{}: expected a finite {} of 0 or more, got {}", op, name, x);
}

inline void require_positive(const char* op, const char* name, double x) {
    if (!(x > 0 && std::isfinite(x))) fail("{}: expected a finite {} above 0, got {}", op, name, x);
}

inline void require_below_one(const char* op, const char* name, double x) {
    if (!(x >= 0 && x < 1)) fail("{}: expected {} in [0, 1), got {}", op, name, x);
}

inline void require_up_to_one(const char* op, const char* name, double x) {
    if (!(x >= 0 && x <= 1)) fail("{}: expected {} in [0, 1], got {}", op, name, x);
}

inline void require_at_least(const char* op, const char* name, Index x, Index least) {
    if (x < least) fail("{}: expected {} of {} or more, got {}", op, name, least, x);
}

/// For a counter from a file, which must have room to go on counting.
inline void require_count(const char* op, const char* name, Index count) {
    if (count < 0 || count > std::numeric_limits<Index>::max() / 2) fail("{}: {} is out of range: {}", op, name, count);
}

}  // namespace ebb::detail
