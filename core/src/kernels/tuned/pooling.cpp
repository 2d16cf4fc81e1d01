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

/// Calls `body(position)` for each element of a plane that lies in all three bins.
EBB_INLINE void each_in(Size3d plane, Bin slices, Bin rows, Bin columns, auto body) {
    for (Index k = slices.begin; k < slices.end; ++k) {
        for (Index i = rows.begin; i < rows.end; ++i) {
            for (Index j = columns.begin; j < columns.end; ++j) body((k * plane.height + i) * plane.width + j);
        }
    }
}

template <class T>
void find_maxima_in_bins(const Pooling& pooling, const T* x, T* y, T* winners, Index begin, Index end) {
    const Size3d input = pooling.input, output = pooling.output;
    Index to = begin * output.volume();
    for (const T* plane = x + begin * input.volume(); plane != x + end * input.volume(); plane += input.volume()) {
        each_row(output, [&](Index slice, Index row) {
            const Bin slices = even_bin(slice, output.depth, input.depth),
                      rows = even_bin(row, output.height, input.height);
            for (Index column = 0; column < output.width; ++column, ++to) {
                Index winner = -1;
                T best = 0;
                each_in(input, slices, rows, even_bin(column, output.width, input.width), [&](Index i) {
                    if (winner < 0 || plane[i] > best || plane[i] != plane[i]) best = plane[winner = i];
                });
                y[to] = best;
                if (winners != nullptr) winners[to] = std::bit_cast<T>(static_cast<Winner<T>>(winner));
            }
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

/// Clears each plane of `x`, and calls `add(that plane, the offset of its plane in the output)`.
template <class T>
void spread(const Pooling& pooling, T* x, const auto& add) {
    const Index inputs = pooling.input.volume(), outputs = pooling.output.volume();
    for_planes(pooling, [&](Index begin, Index end) {
        for (Index plane = begin; plane < end; ++plane) {
            std::fill_n(x + plane * inputs, inputs, T{0});
            add(x + plane * inputs, plane * outputs);
        }
    });
}

template <class T>
void place(const Pooling& pooling, const T* winners, const T* y, T* x) {
    spread(pooling, x, [=, count = pooling.output.volume()](T* to, Index offset) {
        for (Index i = offset; i < offset + count; ++i) to[std::bit_cast<Winner<T>>(winners[i])] += y[i];
    });
}

template <class T>
void average(const Pooling& pooling, const T* x, T* y) {
    for_planes(
        pooling, [&](Index begin, Index end) __attribute__((flatten)) {
            slide(pooling, x, begin, end, T{0}, [y, size = pooling.window.size](auto part, Size3d, auto tap) {
                Vec<T> total = 0;
                each_row(size, [&](Index k, Index i) {
                    Vec<T> across = 0;
                    for (Index j = 0; j < size.width; ++j) across += tap(k, i, j);
                    total += across;
                });
                part.store(y, total / size.volume());
            });
        });
}

template <class T>
void share_out(const Pooling& pooling, const T* y, T* x) {
    spread(pooling, x, [pooling, y](T* to, Index offset) {
        const T* from = y + offset;
        const Window& window = pooling.window;
        const T weight = 1 / static_cast<T>(window.size.volume());
        const auto covered = [&](int axis, Index place) {
            const Index first = place * window.stride[axis] - window.before[axis];
            return Bin{std::max<Index>(first, 0), std::min(first + window.size[axis], pooling.input[axis])};
        };
        each_row(pooling.output, [&](Index slice, Index row) {
            const Bin slices = covered(0, slice), rows = covered(1, row);
            for (Index column = 0; column < pooling.output.width; ++column) {
                const T share = *from++ * weight;
                each_in(pooling.input, slices, rows, covered(2, column), [=](Index i) { to[i] += share; });
            }
        });
    });
}

template <class T>
constexpr PoolingKernels<T> pooling_kernels{find_maxima, pick, place, average, share_out};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(pooling_kernels<float>)
EBB_PROVIDE(pooling_kernels<double>)
