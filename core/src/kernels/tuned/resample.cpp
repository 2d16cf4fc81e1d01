#include "ebb/core/detail/kernels/resample.hpp"

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET {
namespace {

template <class T>
void mix_block(const MixingMatrix mixing, const T* x, Index inner, T* y) {
    for (Index row = 0; row < mixing.rows; ++row, y += inner) {
        const Share *first = mixing.shares + mixing.edges[row], *last = mixing.shares + mixing.edges[row + 1];
        if (inner == 1) {
            double sum = 0;
            for (const Share* share = first; share != last; ++share) sum += share->weight * x[share->from];
            *y = static_cast<T>(sum);
            continue;
        }
        simd::for_each_part<T>(0, inner, [=](auto part) {
            simd::Vec<T> sum = 0;
            for (const Share* share = first; share != last; ++share) {
                sum += share->weight * part.load(x + share->from * inner);
            }
            part.store(y, sum);
        });
    }
}

template <class T>
void mix_middle(const MixingMatrix& mixing, const T* x, AxisSplit split, T* y) {
    const Index vectors = 1 + split.inner / simd::Vec<T>::lanes;
    parallel_for(split.outer, static_cast<double>(mixing.edges[mixing.rows] * vectors), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            mix_block(mixing, x + i * split.length * split.inner, split.inner, y + i * mixing.rows * split.inner);
        }
    });
}

template <class T>
constexpr ResampleKernels<T> resample_kernels{mix_middle};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(resample_kernels<float>)
EBB_PROVIDE(resample_kernels<double>)
