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
EBB_EACH_LANE(polygamma_of)
#undef EBB_EACH_LANE

template <class T>
Vec<T> tgamma(Vec<T> x) {
    const auto one_lane = [](T lane) { return std::tgamma(lane); };
    if constexpr (sizeof(T) == 4) {  // The exponential magnifies the logarithm's rounding, which doubles hide.
        return patch(in_double([](Vec<double> wide, Vec<double>) { return exp(lgamma(wide)); }, x, x), x <= 0, one_lane,
                     x);
    }
    return each_lane(one_lane, x);
}

template <class T>
Vec<T> fmod(Vec<T> a, Vec<T> b) {
    const Vec<T> size = abs(a), step = abs(b);
    if (has_fma && !any_lane(!((size < by_type<T>(0x1p23, 0x1p52) * step) & (step < infinity<T>)))) {
        // A quotient of this size is right, or has been rounded up by one. Either way the remainder is exact.
        const Vec<T> rest = fma(-trunc(size / step), step, size);
        return copysign(where(rest < 0, rest + step, rest), a);
    }
    return each_lane([](T x, T y) { return std::fmod(x, y); }, a, b);
}

}  // namespace ebb::detail::EBB_SET::simd
