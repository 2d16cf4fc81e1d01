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
EBB_EACH_LANE(polygamma_of)
#undef EBB_EACH_LANE

template <class T>
Vec<T> fmod(Vec<T> a, Vec<T> b) {
    if constexpr (sizeof(T) == 4) {
        // Doubles hold a quotient of this size, and its product with b, exactly.
        if (!any_lane(!((abs(a) < 0x1p24 * abs(b)) & (abs(b) < 0x1p100)))) {
            return copysign(in_double([](Vec<double> x, Vec<double> y) { return x - trunc(x / y) * y; }, a, b), a);
        }
    }
    return each_lane([](T x, T y) { return std::fmod(x, y); }, a, b);
}

}  // namespace ebb::detail::EBB_SET::simd
