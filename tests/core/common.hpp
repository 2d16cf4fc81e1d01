#pragma once

#include <limits>
#include <vector>

#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using ebb::testing::relative_error;

using T = const Tensor&;
using Values = std::vector<double>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Sets the thread count for one test.
class ThreadScope {
public:
    explicit ThreadScope(int count) { set_threads(count); }
    ~ThreadScope() { set_threads(before_); }

private:
    int before_ = thread_count();
};
