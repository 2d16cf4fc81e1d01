#include "kernels/layout/copy.hpp"

#include <algorithm>
#include <cmath>

namespace ebb::detail {
namespace {

template <class From>
void require_fit(const From* elements, Index count, DType integers) {
    using Number = std::conditional_t<sizeof(From) == 8, double, float>;
    const Number low = integers == u8 ? std::nextafter(Number{-1}, Number{0}) : -0x1p63F,
                 high = integers == u8 ? 256 : 0x1p63F;
    const auto fits = [=](From element) {
        const auto x = static_cast<Number>(element);
        return static_cast<int>(x >= low) & static_cast<int>(x < high);
    };
    int all_fit = 1;
#pragma omp simd reduction(& : all_fit)
    for (Index i = 0; i < count; ++i) all_fit &= fits(elements[i]);
    if (all_fit != 0) return;
    fail("cast: expected a value that {} can hold, got {}", integers,
         +*std::find_if_not(elements, elements + count, fits));
}

}  // namespace

void convert(DType from_dtype, const void* from, Index count, DType to_dtype, void* to) {
    const bool narrows =
        to_dtype == i64 ? !is_integral(from_dtype) : to_dtype == u8 && from_dtype != u8 && from_dtype != boolean;
    if (narrows) {
        with_stored_type(from_dtype,
                         [&]<class From>(From) { require_fit(static_cast<const From*>(from), count, to_dtype); });
    }
    tuned<CopyKernels>().convert(from_dtype, from, count, to_dtype, to);
}

}  // namespace ebb::detail
