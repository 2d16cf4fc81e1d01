#include "ebb/core/detail/kernels/resample.hpp"

#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// At least this many vectors share the cost of reading a term, and up to twice as many.
constexpr Index vectors_a_term = 4;

/// One row of the matrix, for `count` vectors that lie `x_step` apart in `x` and `y_step` apart in `y`.
template <Index count, class T>
EBB_INLINE void mix_row(const MixingMatrix<T>& matrix, Index row, Index inner, auto part, const T* x, Index x_step,
                        T* y, Index y_step) {
    Vec<T> sums[count] = {};
    for (Index k = matrix.edges[row], end = matrix.edges[row + 1]; k < end; ++k) {
        const T* from = x + matrix.terms[k].from * inner;
        const Vec<T> weight = matrix.terms[k].weight;
        EBB_UNROLL for (Index v = 0; v < count; ++v) sums[v] += weight * part.load(from + v * x_step);
    }
    if (matrix.divisor != 1) {
        EBB_UNROLL for (Index v = 0; v < count; ++v) sums[v] /= matrix.divisor;
    }
    EBB_UNROLL for (Index v = 0; v < count; ++v) part.store(y + row * inner + v * y_step, sums[v]);
}

/// All rows, for the whole vectors of one block from `column` on: `count` at a time, and then what is left in fewer.
/// Returns the column that it stops at.
template <Index count, class T>
EBB_INLINE Index mix_tiles(const MixingMatrix<T>& matrix, Index column, Index inner, const T* x, T* y) {
    constexpr Index lanes = Vec<T>::lanes;
    const Index end = inner - (inner - column) % (count * lanes);
    for (Index row = 0; row < matrix.rows && column != end; ++row) {
        for (Index at = column; at < end; at += count * lanes)
            mix_row<count>(matrix, row, inner, simd::Part<T, true>{at, lanes}, x, lanes, y, lanes);
    }
    if constexpr (count > vectors_a_term) return mix_tiles<count - 2>(matrix, end, inner, x, y);
    return end;
}

template <class T>
[[gnu::flatten, gnu::noinline]] void mix_vectors(const MixingMatrix<T> matrix, const T* x, AxisSplit split, T* y) {
    const Index inner = split.inner, inputs = split.length * inner, outputs = matrix.rows * inner;
    for (Index first = 0; first < split.outer; first += vectors_a_term) {
        const Index last = std::min(first + vectors_a_term, split.outer);
        Index tiled = 0;
        for (Index i = first; i < last && inner >= vectors_a_term * Vec<T>::lanes; ++i) {
            tiled = mix_tiles<2 * vectors_a_term>(matrix, 0, inner, x + i * inputs, y + i * outputs);
        }
        // The columns that fill no tile take theirs from several blocks.
        simd::for_each_part<T>(tiled, inner, [&](auto part) {
            for (Index row = 0; row < matrix.rows; ++row) {
                if (last - first == vectors_a_term) {
                    mix_row<vectors_a_term>(matrix, row, inner, part, x + first * inputs, inputs, y + first * outputs,
                                            outputs);
                    continue;
                }
                for (Index i = first; i < last; ++i) {
                    mix_row<1>(matrix, row, inner, part, x + i * inputs, 0, y + i * outputs, 0);
                }
            }
        });
    }
}

/// Along the last axis, strips of lines are transposed, so that each has a lane.
template <class T>
void mix_transposed(const MixingMatrix<T>& matrix, const T* x, Index lines, Index length, T* y) {
    constexpr Index lanes = Vec<T>::lanes;
    const auto whole_vectors = [](Index count) { return (count + lanes - 1) / lanes * lanes; };
    const Index strip = std::min(2 * vectors_a_term * lanes, whole_vectors(lines));
    const Scratch<T> before(strip * length), after(strip * matrix.rows);
    for (Index first = 0; first < lines; first += strip) {
        const Index count = std::min(strip, lines - first), width = whole_vectors(count);
        simd::transpose<true>(x + first * length, length, count, length, before.data(), width);
        mix_vectors(matrix, before.data(), {1, length, width}, after.data());
        simd::transpose(after.data(), width, matrix.rows, count, y + first * matrix.rows, matrix.rows);
    }
}

template <class Sum, class T>
void mix_scalars(const MixingMatrix<T> matrix, const T* x, Index lines, Index length, T* y) {
    for (Index line = 0; line < lines; ++line, x += length) {
        for (Index row = 0; row < matrix.rows; ++row) {
            Sum sum = 0;
            for (Index k = matrix.edges[row]; k < matrix.edges[row + 1]; ++k) {
                sum += Sum{matrix.terms[k].weight} * x[matrix.terms[k].from];
            }
            *y++ = static_cast<T>(sum / matrix.divisor);
        }
    }
}

template <class T>
void mix_middle(const MixingMatrix<T>& matrix, const T* x, AxisSplit split, T* y) {
    if (split.inner != 1) return mix_vectors(matrix, x, split, y);
    // A long sum would drift in f32, and a lone line would leave most lanes empty.
    if (matrix.longest_row > 64) return mix_scalars<double>(matrix, x, split.outer, split.length, y);
    if (split.outer < 3) return mix_scalars<T>(matrix, x, split.outer, split.length, y);
    mix_transposed(matrix, x, split.outer, split.length, y);
}

template <class T>
void round_to_bytes(const T* x, Index count, std::uint8_t* y) {
    // Beside this number only whole ones can be told apart, so the sum rounds to the nearest, and halves to the even.
    constexpr auto all_whole = static_cast<T>(sizeof(T) == 4 ? 0x1p23 : 0x1p52);
#pragma omp simd
    for (Index i = 0; i < count; ++i)
        y[i] = static_cast<std::uint8_t>(static_cast<int>((x[i] + all_whole) - all_whole));
}

template <class T>
constexpr ResampleKernels<T> resample_kernels{mix_middle, round_to_bytes};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(resample_kernels<float>)
EBB_PROVIDE(resample_kernels<double>)
