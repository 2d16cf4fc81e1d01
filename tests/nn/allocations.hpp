#pragma once

#include <cstddef>

namespace ebb::testing {

/// How often this thread has called `operator new`, which this test program replaces.
std::size_t heap_allocations();

}  // namespace ebb::testing
