#include "kernels/images/pooling.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// Calls `body(begin, end)` over the planes.
void for_planes(const Pooling& pooling, const auto& body) {
    const Index reads =
        pooling.adaptive ? pooling.input.volume() : pooling.output.volume() * pooling.window.size.volume();
    parallel_for(pooling.planes, 0.2 * static_cast<double>(reads), body);
}

/// `count` elements that lie `stride` apart. For the strides 1 and 2 it reads on for two whole vectors.
template <class T>
EBB_INLINE Vec<T> load_strided(const T* from, Index stride, Index count) {
    constexpr Index lanes = Vec<T>::lanes;
    if (stride == 1) return Vec<T>::load(from);
    if (stride == 2) return even_lanes(Vec<T>::load(from), Vec<T>::load(from + lanes));
    Vec<T> x = 0;
    for (Index lane = 0; lane < count; ++lane) x.v[lane] = from[lane * stride];
    return x;
}

/// Calls `body(slice, row)` for each row of a plane, in order.
EBB_INLINE void each_row(Size3d plane, auto body) {
    for (Index slice = 0; slice < plane.depth; ++slice) {
        for (Index row = 0; row < plane.height; ++row) body(slice, row);
    }
}

/// Calls `body(part, place, tap)` for each vector of outputs in the planes [begin, end). `part` is where they lie in
/// the whole output, and `tap(k, i, j)` loads that element of their windows, which is `fill` in the padding.
template <class T, class Body>
EBB_INLINE void slide(const Pooling pooling, const T* x, Index begin, Index end, T fill, Body body) {
    constexpr Index lanes = Vec<T>::lanes, overrun = 2 * lanes;
    const Size3d input = pooling.input, output = pooling.output, padded = pooling.window.padded(input);
    const Size3d stride = pooling.window.stride, before = pooling.window.before;
    const auto offset = [=](Index k, Index i, Index j) { return (k * padded.height + i) * padded.width + j; };
    const Scratch<T> copy(padded.volume() + overrun);
    std::fill_n(copy.data(), padded.volume() + overrun, fill);

    for (Index plane = begin; plane < end; ++plane) {
        const T* from = x + plane * input.volume();
        if (padded != input || (pooling.planes - 1 - plane) * input.volume() < overrun) {
            each_row(input, [&](Index slice, Index row) {
                std::copy_n(from, input.width, &copy[offset(slice + before.depth, row + before.height, before.width)]);
                from += input.width;
            });
            from = copy.data();
        }
        each_row(
            output, [&](Index slice, Index row) __attribute__((always_inline)) {
                const Index first = plane * output.volume() + (slice * output.height + row) * output.width;
                for (Index column = 0; column < output.width; column += lanes) {
                    const Index count = std::min(lanes, output.width - column);
                    const T* corner = from + offset(slice * stride.depth, row * stride.height, column * stride.width);
                    body(simd::Part<T, false>{first + column, count}, Size3d{slice, row, column},
                         [=](Index k, Index i, Index j) {
                             return load_strided(corner + offset(k, i, j), stride.width, count);
                         });
                }
            });
    }
}

template <class T>
using Winner = typename simd::Native<T>::Int;

template <class T>
[[gnu::flatten]] void find_maxima_in_windows(const Pooling& shared, const T* x, T* y, T* winners, Index begin,
                                             Index end) {
    using Ints = typename Vec<T>::Ints;
    const Window window = shared.window;
    const auto row_start = [input = shared.input](Index slice, Index row) {
        return static_cast<Winner<T>>((slice * input.height + row) * input.width);
    };
    Ints steps{};
    for (int lane = 0; lane < Vec<T>::lanes; ++lane) {
        steps[lane] =
            static_cast<Winner<T>>(std::min(lane * window.stride.width, shared.input.width + window.before.width));
    }
    constexpr T lowest = -std::numeric_limits<T>::infinity();
    slide(shared, x, begin, end, lowest, [=](auto part, Size3d place, auto tap) {
        const Size3d corner =
            for_each_axis([&](int axis) { return place[axis] * window.stride[axis] - window.before[axis]; });
        const Ints left = steps + static_cast<Winner<T>>(corner.width);
        // Until something beats -inf, the winner is the window's first element inside the image.
        Vec<T> best = lowest;
        Ints winner =
            (left < 0 ? Ints{} : left) + row_start(std::max<Index>(corner.depth, 0), std::max<Index>(corner.height, 0));
        each_row(window.size, [&](Index k, Index i) {
            const Ints first = left + row_start(corner.depth + k, corner.height + i);
            for (int j = 0; j < window.size.width; ++j) {
                const Vec<T> element = tap(k, i, j);
                const simd::Mask<T> wins = (element > best) | (element != element);
                best = where(wins, element, best);
                winner = wins.bits ? first + j : winner;
            }
        });
        part.store(y, best);
        if (winners != nullptr) part.store(winners, Vec<T>::from_bits(winner));
    });
}

/// Bins have no common stride, so here each lane takes a plane: a row of each is transposed at a time.
template <class T>
[[gnu::flatten]] void find_maxima_in_bins(const Pooling& pooling, const T* x, T* y, T* winners, Index begin,
                                          Index end) {
    using Ints = typename Vec<T>::Ints;
    constexpr Index lanes = Vec<T>::lanes, longest_piece = 512;
    const Size3d output = pooling.output;
    const Size3d input = output == 1 ? Size3d{1, 1, pooling.input.volume()} : pooling.input;
    const Index inputs = input.volume(), outputs = output.volume();
    const Scratch<T> piece(longest_piece * lanes), best(output.width * lanes), where_best(output.width * lanes);
    const Scratch<Bin> bins(output.width);
    for (Index i = 0; i < output.width; ++i) bins[i] = even_bin(i, output.width, input.width);

    // Lets the elements [left, right) of the row at `start` compete in their bins, from the bin `first` on.
    const auto compete = [&](Index start, Index left, Index right, Index first) {
        for (Index i = first; i < output.width && bins[i].begin < right; ++i) {
            Vec<T> largest = Vec<T>::load(&best[i * lanes]);
            Ints winner = Vec<T>::load(&where_best[i * lanes]).bits();
            for (Index j = std::max(bins[i].begin, left); j < std::min(bins[i].end, right); ++j) {
                const Vec<T> element = Vec<T>::load(&piece[(j - left) * lanes]);
                const simd::Mask<T> wins = (element > largest) | (element != element);
                largest = where(wins, element, largest);
                winner = wins.bits ? Ints{} + static_cast<Winner<T>>(start + j) : winner;
            }
            largest.store(&best[i * lanes]);
            Vec<T>::from_bits(winner).store(&where_best[i * lanes]);
        }
    };
    for (Index plane = begin; plane < end; plane += lanes) {
        const Index count = std::min(lanes, end - plane);
        each_row(output, [&](Index slice, Index row) {
            const Bin slices = even_bin(slice, output.depth, input.depth);
            const Bin rows = even_bin(row, output.height, input.height);
            const auto start_of = [&](Index k, Index i) {
                return ((slices.begin + k) * input.height + rows.begin + i) * input.width;
            };
            // Until something beats -inf, the winner is the bin's first element.
            for (Index i = 0; i < output.width; ++i) {
                Vec<T>(-std::numeric_limits<T>::infinity()).store(&best[i * lanes]);
                const auto corner = static_cast<Winner<T>>(start_of(0, 0) + bins[i].begin);
                Vec<T>::from_bits(Ints{} + corner).store(&where_best[i * lanes]);
            }
            each_row({slices.end - slices.begin, rows.end - rows.begin, 1}, [&](Index k, Index i) {
                for (Index left = 0, first = 0; left < input.width; left += longest_piece) {
                    const Index right = std::min(left + longest_piece, input.width);
                    simd::transpose<true>(x + plane * inputs + start_of(k, i) + left, inputs, count, right - left,
                                          piece.data(), lanes);
                    while (bins[first].end <= left) ++first;
                    compete(start_of(k, i), left, right, first);
                }
            });
            const Index to = plane * outputs + (slice * output.height + row) * output.width;
            simd::transpose(best.data(), lanes, output.width, count, y + to, outputs);
            if (winners != nullptr)
                simd::transpose(where_best.data(), lanes, output.width, count, winners + to, outputs);
        });
    }
}

template <class T>
void find_maxima(const Pooling& pooling, const T* x, T* y, T* winners) {
    const auto find = pooling.adaptive ? find_maxima_in_bins<T> : find_maxima_in_windows<T>;
    for_planes(pooling, [&](Index begin, Index end) { find(pooling, x, y, winners, begin, end); });
}

template <class T>
void pick(const Pooling& pooling, const T* winners, const T* x, T* y) {
    const Index inputs = pooling.input.volume(), outputs = pooling.output.volume();
    for (Index i = 0; i < pooling.planes * outputs; ++i) {
        y[i] = x[i / outputs * inputs + std::bit_cast<Winner<T>>(winners[i])];
    }
}

template <class T>
void place(const Pooling& pooling, const T* winners, const T* y, T* x) {
    const Index inputs = pooling.input.volume(), outputs = pooling.output.volume();
    for_planes(pooling, [=](Index begin, Index end) {
        for (Index plane = begin; plane < end; ++plane) {
            T* to = x + plane * inputs;
            std::fill_n(to, inputs, T{0});
            for (Index i = plane * outputs; i < (plane + 1) * outputs; ++i)
                to[std::bit_cast<Winner<T>>(winners[i])] += y[i];
        }
    });
}

template <class T>
constexpr PoolingKernels<T> pooling_kernels{find_maxima, pick, place};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(pooling_kernels<float>)
EBB_PROVIDE(pooling_kernels<double>)
