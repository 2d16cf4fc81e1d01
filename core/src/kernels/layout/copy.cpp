#include "kernels/layout/copy.hpp"

#include <span>

namespace ebb::detail {

void convert(DType from_dtype, const void* from, Index count, DType to_dtype, void* to) {
    const bool narrows =
        to_dtype == i64 ? !is_integral(from_dtype) : to_dtype == u8 && from_dtype != u8 && from_dtype != boolean;
    with_stored_type(from_dtype, [&]<class From>(From) {
        for (const From element : std::span(static_cast<const From*>(from), narrows ? count : 0)) {
            const auto x = static_cast<double>(element);
            if (to_dtype == u8 ? x > -1 && x < 256 : x >= -0x1p63 && x < 0x1p63) continue;
            fail("cast: expected a value that {} can hold, got {}", to_dtype, +element);
        }
    });
    tuned<CopyKernels>().convert(from_dtype, from, count, to_dtype, to);
}

}  // namespace ebb::detail
