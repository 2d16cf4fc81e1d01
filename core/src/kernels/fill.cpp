#include "kernels/fill.hpp"

#include <algorithm>
#include <limits>

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/simd.hpp"

namespace ebb::detail {
namespace {

constexpr double copy_ns = 0.05;

template <class To, class From>
void require_fit(const From* from, Index count) {
    constexpr bool narrows = std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                             (std::is_floating_point_v<From> || sizeof(From) > sizeof(To));
    if constexpr (narrows) {
        const auto fits = [](From element) {
            const auto x = static_cast<double>(element);
            return sizeof(To) == 1 ? x > -1 && x < 256 : x >= -0x1p63 && x < 0x1p63;
        };
        const From* misfit = std::find_if_not(from, from + count, fits);
        if (misfit != from + count) fail("cast: expected a value that {} can hold, got {}", dtype_of<To>, *misfit);
    }
}

}  // namespace

template <class T>
void fill(T* elements, Index count, T with) {
    parallel_for(count, copy_ns, [=](Index begin, Index end) {
        if constexpr (std::is_floating_point_v<T>) {
            simd::for_each_part<T>(begin, end, [=](auto part) { part.store(elements, with); });
        } else {
            std::fill(elements + begin, elements + end, with);
        }
    });
}
template void fill(float*, Index, float);
template void fill(double*, Index, double);
template void fill(std::int64_t*, Index, std::int64_t);
template void fill(std::uint8_t*, Index, std::uint8_t);
template void fill(bool*, Index, bool);

template <class T>
void copy_without_negative_zeros(std::span<const double> from, T* to) {
    std::transform(from.begin(), from.end(), to, [](double x) { return static_cast<T>(x + 0.0); });
}
template void copy_without_negative_zeros(std::span<const double>, float*);
template void copy_without_negative_zeros(std::span<const double>, double*);

void convert(const Tensor& x, Tensor& y) {
    with_type(x.dtype(), [&]<class From>(From) {
        with_type(y.dtype(), [&]<class To>(To) {
            const From* from = in<From>(x);
            To* to = out<To>(y);
            require_fit<To>(from, x.size());
            parallel_for(x.size(), 2 * copy_ns, [=](Index begin, Index end) {
                std::transform(from + begin, from + end, to + begin,
                               [](From element) { return static_cast<To>(element); });
            });
        });
    });
}

}  // namespace ebb::detail
