#include "kernels/pooling.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// Calls `body(begin, end)` over the planes.
void for_planes(const Pooling& pooling, const auto& body) {
    parallel_for(pooling.planes, 0.2 * static_cast<double>(pooling.output.area() * pooling.window.size.area()), body);
}

template <class T, std::size_t... lane>
EBB_INLINE Vec<T> even_lanes(Vec<T> low, Vec<T> high, std::index_sequence<lane...>) {
    return __builtin_shufflevector(low.v, high.v, 2 * lane...);
}

/// `count` elements that lie `stride` apart. For the strides 1 and 2 it reads on for two whole vectors.
template <class T>
EBB_INLINE Vec<T> load_strided(const T* from, Index stride, Index count) {
    constexpr Index lanes = Vec<T>::lanes;
    if (stride == 1) return Vec<T>::load(from);
    if (stride == 2)
        return even_lanes(Vec<T>::load(from), Vec<T>::load(from + lanes), std::make_index_sequence<lanes>{});
    Vec<T> x = 0;
    for (Index lane = 0; lane < count; ++lane) x.v[lane] = from[lane * stride];
    return x;
}

/// Calls `body(part, row, tap)` for each vector of outputs in the planes [begin, end). `part` is their place in the
/// whole output, and `tap(i, j)` loads the element (i, j) of their windows, which is `fill` in the padding.
template <class T, class Body>
EBB_INLINE void slide(const Pooling pooling, const T* x, Index begin, Index end, T fill, Body body) {
    constexpr Index lanes = Vec<T>::lanes, overrun = 2 * lanes;
    const Size2d input = pooling.input, output = pooling.output;
    const Size2d stride = pooling.window.stride, padding = pooling.window.padding;
    const Size2d padded{input.height + 2 * padding.height, input.width + 2 * padding.width};
    const Scratch<T> copy(padded.area() + overrun);
    std::fill_n(copy.data(), padded.area() + overrun, fill);

    for (Index plane = begin; plane < end; ++plane) {
        const T* from = x + plane * input.area();
        if (padded != input || (pooling.planes - 1 - plane) * input.area() < overrun) {
            for (Index i = 0; i < input.height; ++i) {
                std::copy_n(from + i * input.width, input.width,
                            &copy[(i + padding.height) * padded.width + padding.width]);
            }
            from = copy.data();
        }
        for (Index row = 0; row < output.height; ++row) {
            for (Index column = 0; column < output.width; column += lanes) {
                const Index count = std::min(lanes, output.width - column);
                const T* corner = from + row * stride.height * padded.width + column * stride.width;
                body(simd::Part<T, false>{(plane * output.height + row) * output.width + column, count},
                     Size2d{row, column}, [=](Index i, Index j) {
                         return load_strided(corner + i * padded.width + j, stride.width, count);
                     });
            }
        }
    }
}

template <class T>
using Winner = typename simd::Native<T>::Int;

template <class T>
void find_maxima_in(const Pooling& shared, const T* x, T* y, T* winners, Index begin, Index end) {
    using Ints = typename Vec<T>::Ints;
    const Window window = shared.window;
    const auto width = static_cast<Winner<T>>(shared.input.width);
    Ints steps{};
    for (int lane = 0; lane < Vec<T>::lanes; ++lane) {
        steps[lane] =
            static_cast<Winner<T>>(std::min(lane * window.stride.width, shared.input.width + window.padding.width));
    }
    constexpr T lowest = -std::numeric_limits<T>::infinity();
    slide(shared, x, begin, end, lowest, [=](auto part, Size2d place, auto tap) {
        const auto top = static_cast<Winner<T>>(place.height * window.stride.height - window.padding.height);
        const Ints left = steps + static_cast<Winner<T>>(place.width * window.stride.width - window.padding.width);
        // Until something beats -inf, the winner is the window's first element inside the image.
        Vec<T> best = lowest;
        Ints winner = (left < 0 ? Ints{} : left) + std::max<Winner<T>>(top, 0) * width;
        for (int i = 0; i < window.size.height; ++i) {
            for (int j = 0; j < window.size.width; ++j) {
                const Vec<T> element = tap(i, j);
                const simd::Mask<T> wins = (element > best) | (element != element);
                best = where(wins, element, best);
                winner = wins.bits ? left + ((top + i) * width + j) : winner;
            }
        }
        part.store(y, best);
        if (winners != nullptr) part.store(winners, Vec<T>::from_bits(winner));
    });
}

template <class T>
void find_maxima(const Pooling& pooling, const T* x, T* y, T* winners) {
    for_planes(pooling, [&](Index begin, Index end) { find_maxima_in(pooling, x, y, winners, begin, end); });
}

template <class T>
void pick(const Pooling& pooling, const T* winners, const T* x, T* y) {
    const Index inputs = pooling.input.area(), outputs = pooling.output.area();
    for (Index i = 0; i < pooling.planes * outputs; ++i) {
        y[i] = x[i / outputs * inputs + std::bit_cast<Winner<T>>(winners[i])];
    }
}

/// Clears each plane of `x`, and calls `add(that plane, the offset of its plane in the output)`.
template <class T>
void spread(const Pooling& pooling, T* x, const auto& add) {
    const Index inputs = pooling.input.area(), outputs = pooling.output.area();
    for_planes(pooling, [&](Index begin, Index end) {
        for (Index plane = begin; plane < end; ++plane) {
            std::fill_n(x + plane * inputs, inputs, T{0});
            add(x + plane * inputs, plane * outputs);
        }
    });
}

template <class T>
void place(const Pooling& pooling, const T* winners, const T* y, T* x) {
    spread(pooling, x, [=, count = pooling.output.area()](T* to, Index offset) {
        for (Index i = offset; i < offset + count; ++i) to[std::bit_cast<Winner<T>>(winners[i])] += y[i];
    });
}

template <class T>
void average(const Pooling& pooling, const T* x, T* y) {
    for_planes(pooling, [&](Index begin, Index end) {
        slide(pooling, x, begin, end, T{0}, [y, size = pooling.window.size](auto part, Size2d, auto tap) {
            Vec<T> total = 0;
            for (Index i = 0; i < size.height; ++i) {
                Vec<T> across = 0;
                for (Index j = 0; j < size.width; ++j) across += tap(i, j);
                total += across;
            }
            part.store(y, total / size.area());
        });
    });
}

template <class T>
void share_out(const Pooling& pooling, const T* y, T* x) {
    spread(pooling, x, [pooling, y](T* to, Index offset) {
        const T* from = y + offset;
        const Window& window = pooling.window;
        const T weight = 1 / static_cast<T>(window.size.area());
        for (Index row = 0; row < pooling.output.height; ++row) {
            const Index top = row * window.stride.height - window.padding.height;
            const Index bottom = std::min(top + window.size.height, pooling.input.height);
            for (Index column = 0; column < pooling.output.width; ++column) {
                const Index left = column * window.stride.width - window.padding.width;
                const Index right = std::min(left + window.size.width, pooling.input.width);
                const T share = *from++ * weight;
                for (Index i = std::max<Index>(top, 0); i < bottom; ++i) {
                    for (Index j = std::max<Index>(left, 0); j < right; ++j) to[i * pooling.input.width + j] += share;
                }
            }
        }
    });
}

template <class T>
constexpr PoolingKernels<T> pooling_kernels{find_maxima, pick, place, average, share_out};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(pooling_kernels<float>)
EBB_PROVIDE(pooling_kernels<double>)
