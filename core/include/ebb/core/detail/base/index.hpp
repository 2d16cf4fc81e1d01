#pragma once

#include <cstddef>

namespace ebb {

using Index = std::ptrdiff_t;

}  // namespace ebb
