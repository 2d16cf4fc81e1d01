#pragma once

#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

/// Holds two tensors to one shape and nearly equal elements.
#define CHECK_CLOSE(got, expected) CHECK(ebb::testing::relative_error(got, expected) < 1e-11)

/// Fails with the checker's own message.
#define CHECK_GRADIENT(...) CHECK_THAT(ebb::check_gradient(__VA_ARGS__).fault, Catch::Matchers::Equals(""))
