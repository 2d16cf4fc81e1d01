// Measures memory from outside the code under test, so that every C++ side is counted alike.
#pragma once

#include <functional>

namespace bench {

struct HeapUse {
    double allocations = 0;
    double bytes = 0;
};

/// Counts the calls to malloc and its kin, which `new` goes through, from any thread or library during `work`.
/// NaN where they cannot be counted: without glibc, or under a sanitizer.
HeapUse heap_use(const std::function<void()>& work);

/// How far the resident set rose during `work`, in bytes.
double peak_memory(const std::function<void()>& work);

}  // namespace bench
