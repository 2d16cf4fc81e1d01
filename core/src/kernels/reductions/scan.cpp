#include "kernels/reductions/scan.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail {
namespace {

/// Runs `carry = step(carry, offset)` along each line, from `start`.
template <class Step>
void scan_lines(AxisSplit lines, bool reversed, double start, Step step) {
    const Index length = lines.length, inner = lines.inner, stride = reversed ? -inner : inner;
    parallel_for(lines.outer, static_cast<double>(length * inner), [&](Index begin, Index end) {
        const Scratch<double> carries(inner);
        for (Index block = begin; block < end; ++block) {
            Index offset = (block * length + (reversed ? length - 1 : 0)) * inner;
            if (inner == 1) {  // A lone carry stays in a register.
                double carry = start;
                for (Index i = 0; i < length; ++i) carry = step(carry, offset + i * stride);
                continue;
            }
            std::fill_n(carries.data(), inner, start);
            for (Index i = 0; i < length; ++i, offset += stride) {
                for (Index j = 0; j < inner; ++j) carries[j] = step(carries[j], offset + j);
            }
        }
    });
}

}  // namespace

void running_product(DType dtype, const void* x, AxisSplit lines, void* y) {
    with_float_type(dtype, [&]<class T>(T) {
        scan_lines(lines, false, 1, [from = static_cast<const T*>(x), to = static_cast<T*>(y)](double carry, Index i) {
            to[i] = static_cast<T>(carry *= from[i]);
            return carry;
        });
    });
}

void linear_scan(DType dtype, const void* a, const void* b, AxisSplit lines, bool reversed, void* h) {
    with_float_type(dtype, [&]<class T>(T) {
        const auto *factors = static_cast<const T*>(a), *terms = static_cast<const T*>(b);
        scan_lines(lines, reversed, 0, [=, sums = static_cast<T*>(h)](double carry, Index i) {
            const double sum = terms[i] + (reversed ? carry : math::zero_beats_nan(factors[i], carry));
            sums[i] = static_cast<T>(sum);
            return reversed ? math::zero_beats_nan(factors[i], sum) : sum;
        });
    });
}

}  // namespace ebb::detail
