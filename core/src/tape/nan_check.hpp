#pragma once

#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

enum class Health : unsigned char { finite, infinite, nan };

/// That of the worst element.
Health health(Value x);

}  // namespace ebb::detail
