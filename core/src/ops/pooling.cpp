// Max and mean pooling. oneDNN's would drop a NaN.

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/simd.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/detail/windows.hpp"

namespace ebb::detail {
namespace {

using simd::Vec;

struct Pooling {
    Pooling(const Tensor& x, const Window& sliding)
        : window(sliding),
          input(x.shape(-2), x.shape(-1)),
          output(sliding.places(input)),
          planes(x.size() / input.area()) {}

    /// A tensor like `x` whose planes have the size `plane`.
    static Tensor resized(const Tensor& x, Size2d plane) {
        Shape shape = x.shape();
        shape[-2] = plane.height;
        shape[-1] = plane.width;
        return uninitialised(shape, x.dtype());
    }

    /// Calls `body(begin, end)` over the planes.
    void for_planes(const auto& body) const {
        parallel_for(planes, 0.2 * static_cast<double>(output.area() * window.size.area()), body);
    }

    Window window;
    Size2d input, output;
    Index planes;
};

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

/// Winners are positions within a plane. They are integers as wide as the elements, so that one comparison selects
/// both, and are kept as the bits of a tensor of the elements' dtype.
template <class T>
using Winner = typename simd::Native<T>::Int;

template <class T>
void find_maxima(const Pooling& shared, const T* x, T* y, T* winners, Index begin, Index end) {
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

Tensor place_at(const Pooling& pooling, const Tensor& winners, const Tensor& y);

void track_picking(const Pooling& pooling, const Tensor& winners, Tensor& y, const Tensor& x) {
    if (auto node = track("max_pool", y, x)) {
        node.rule(
            [pooling, winners](Backward& back, const Tensor& dy) { back.add(0, place_at(pooling, winners, dy)); });
    }
}

/// The elements of `x` at the winners' positions.
Tensor pick_at(const Pooling& pooling, const Tensor& winners, const Tensor& x) {
    Tensor y = uninitialised(winners.shape(), x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        const T *from = in<T>(x), *winner = in<T>(winners);
        T* to = out<T>(y);
        for (Index i = 0; i < y.size(); ++i) {
            to[i] = from[i / pooling.output.area() * pooling.input.area() + std::bit_cast<Winner<T>>(winner[i])];
        }
    });
    track_picking(pooling, winners, y, x);
    return y;
}

/// An input's worth of zeros, to which `add(plane of that, plane of y, its offset)` adds for each plane.
Tensor spread(const Pooling& pooling, const Tensor& y, const auto& add) {
    Tensor x = Pooling::resized(y, pooling.input);
    with_float_type(y.dtype(), [&]<class T>(T) {
        const T* from = in<T>(y);
        T* to = out<T>(x);
        const Index inputs = pooling.input.area(), outputs = pooling.output.area();
        pooling.for_planes([&](Index begin, Index end) {
            for (Index plane = begin; plane < end; ++plane) {
                std::fill_n(to + plane * inputs, inputs, T{0});
                add(to + plane * inputs, from + plane * outputs, plane * outputs);
            }
        });
    });
    return x;
}

/// The adjoint of `pick_at`.
Tensor place_at(const Pooling& pooling, const Tensor& winners, const Tensor& y) {
    Tensor x = spread(pooling, y, [&, count = pooling.output.area()]<class T>(T* to, const T* from, Index offset) {
        const T* winner = in<T>(winners) + offset;
        for (Index i = 0; i < count; ++i) to[std::bit_cast<Winner<T>>(winner[i])] += from[i];
    });
    if (auto node = track("max_pool's adjoint", x, y)) {
        node.rule([pooling, winners](Backward& back, const Tensor& dx) { back.add(0, pick_at(pooling, winners, dx)); });
    }
    return x;
}

/// The adjoint of `mean_pool`.
Tensor share_out(const Pooling& pooling, const Tensor& y) {
    Tensor x = spread(pooling, y, [pooling]<class T>(T* to, const T* from, Index) {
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
    if (auto node = track("mean_pool's adjoint", x, y)) {
        node.rule([window = pooling.window](Backward& back, const Tensor& dx) { back.add(0, mean_pool(dx, window)); });
    }
    return x;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Window& window) {
    const Pooling pooling(x, window);
    // A window may reach into padding as large as the image, and its positions must still fit a winner.
    if (pooling.input.area() > Index{1} << 28)
        fail("max_pool: expected at most 2^28 pixels, got the shape {}", x.shape());
    Tensor y = Pooling::resized(x, pooling.output);
    const bool tracked = is_tracked(x);
    Tensor winners = tracked ? Pooling::resized(x, pooling.output) : Tensor{};
    with_float_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(x);
        T *to = out<T>(y), *found = tracked ? out<T>(winners) : nullptr;
        pooling.for_planes([&](Index begin, Index end) { find_maxima(pooling, from, to, found, begin, end); });
    });
    track_picking(pooling, winners, y, x);
    return y;
}

Tensor mean_pool(const Tensor& x, const Window& window) {
    const Pooling pooling(x, window);
    Tensor y = Pooling::resized(x, pooling.output);
    with_float_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(x);
        T* to = out<T>(y);
        pooling.for_planes([&](Index begin, Index end) {
            slide(pooling, from, begin, end, T{0}, [to, size = window.size](auto part, Size2d, auto tap) {
                Vec<T> total = 0;
                for (Index i = 0; i < size.height; ++i) {
                    Vec<T> line = 0;
                    for (Index j = 0; j < size.width; ++j) line += tap(i, j);
                    total += line;
                }
                part.store(to, total / size.area());
            });
        });
    });
    if (auto node = track("mean_pool", y, x)) {
        node.rule([pooling](Backward& back, const Tensor& dy) { back.add(0, share_out(pooling, dy)); });
    }
    return y;
}

}  // namespace ebb::detail
