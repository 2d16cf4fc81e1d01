#pragma once

// The functions of <cmath> on SIMD vectors, within a few ulp over the whole range, with IEEE's special values.
// Only those that training spends its time in are forced inline.

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/detail/kernels/simd/arithmetic.hpp"
#include "ebb/core/detail/kernels/simd/exponential.hpp"
#include "ebb/core/detail/kernels/simd/special.hpp"
#include "ebb/core/detail/kernels/simd/trigonometric.hpp"

namespace ebb::detail::EBB_SET::simd {

// The rare ones take one lane at a time.
#define EBB_EACH_LANE(name)                                                             \
    template <class T, class... More>                                                   \
    Vec<T> name(Vec<T> x, More... more) {                                               \
        return each_lane([](auto... lane) { return math::name(lane...); }, x, more...); \
    }
EBB_EACH_LANE(cbrt)
EBB_EACH_LANE(tgamma)
EBB_EACH_LANE(fmod)
EBB_EACH_LANE(polygamma_of)
#undef EBB_EACH_LANE

}  // namespace ebb::detail::EBB_SET::simd
