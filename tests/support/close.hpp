#pragma once

#include <vector>

#include "support/catch.hpp"

inline void require_close(const std::vector<double>& got, const std::vector<double>& expected,
                          double tolerance = 1e-12) {
    REQUIRE(got.size() == expected.size());
    for (std::size_t i = 0; i < got.size(); ++i) REQUIRE_THAT(got[i], WithinAbs(expected[i], tolerance));
}
