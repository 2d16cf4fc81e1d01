#include "ebb/core/random.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {

using namespace detail;

namespace {

/// What the generator of the next thread to draw starts from.
constinit std::atomic<std::uint64_t> last_seed{0}, next_stream{0};

/// SplitMix64, which spreads a small seed over a whole state.
std::uint64_t split_mix(std::uint64_t& counter) {
    std::uint64_t bits = counter += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

/// A point of the square from -1 to 1. Marsaglia's polar method makes two standard normals of one inside the disc.
struct PolarPoint {
    explicit PolarPoint(Rng& rng) : u(2 * rng.uniform() - 1), v(2 * rng.uniform() - 1), radius2(u * u + v * v) {}

    bool is_inside() const { return static_cast<int>(radius2 < 1) & static_cast<int>(radius2 != 0); }

    double u, v, radius2;
};

/// The smallest run of low bits that can hold `last`.
std::uint64_t mask_for(std::uint64_t last) { return last == 0 ? 0 : ~std::uint64_t{0} >> std::countl_zero(last); }

// The loops below reject a draw by not moving on, since a branch on it could not be predicted. They work on a copy of
// the generator, which can stay in registers.

template <class T>
void fill_normals(T* elements, Index count, Rng& shared) {
    constexpr Index most_pairs = 256;
    std::array<double, most_pairs> u, v, radii2, scales;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    Rng rng = shared;
    for (; count > 0; count -= 2 * most_pairs, elements += count > 0 ? 2 * most_pairs : 0) {
        const Index pairs = std::min(most_pairs, (count + 1) / 2), whole = std::min(most_pairs, count / 2);
        for (Index i = 0; i < pairs;) {
            const PolarPoint point(rng);
            u[i] = point.u;
            v[i] = point.v;
            radii2[i] = point.radius2;
            i += point.is_inside() ? 1 : 0;
        }
        map_arrays(Function::log, f64, pairs, scales.data(), radii2.data(), nullptr);
        map_arrays(Function::divide_2, f64, pairs, scales.data(), scales.data(), radii2.data());
#pragma omp simd
        for (Index i = 0; i < pairs; ++i) scales[i] *= -2;
        map_arrays(Function::sqrt, f64, pairs, scales.data(), scales.data(), nullptr);
#pragma omp simd
        for (Index i = 0; i < whole; ++i) {
            elements[2 * i] = static_cast<T>(u[i] * scales[i]);
            elements[2 * i + 1] = static_cast<T>(v[i] * scales[i]);
        }
        if (whole < pairs) elements[2 * whole] = static_cast<T>(u[whole] * scales[whole]);
    }
    shared = rng;
}

Tensor floating_tensor(const char* op, const Shape& shape, DType dtype) {
    if (!is_floating(dtype)) fail("{}: expected f32 or f64, got {}", op, dtype);
    return uninitialised(shape, dtype);
}

}  // namespace

Rng::Rng(std::uint64_t seed, std::uint64_t stream) {
    std::uint64_t counter = split_mix(seed) ^ stream;
    counter = split_mix(counter);
    for (std::uint64_t& word : words_) word = split_mix(counter);
}

double Rng::normal() {
    while (true) {
        const PolarPoint point(*this);
        if (point.is_inside()) return point.u * std::sqrt(-2 * std::log(point.radius2) / point.radius2);
    }
}

Index Rng::below(Index bound) {
    if (bound <= 0) fail("Rng::below: expected a positive bound, got {}", bound);
    const std::uint64_t mask = mask_for(static_cast<std::uint64_t>(bound) - 1);
    while (true) {
        if (const auto drawn = static_cast<Index>((*this)() & mask); drawn < bound) return drawn;
    }
}

void Rng::set_state(const Words& words) {
    if (words == Words{}) fail("Rng::set_state: expected a state that is not all zeros");
    words_ = words;
}

Rng& default_rng() {
    thread_local Rng rng(last_seed, next_stream++);
    return rng;
}

void seed(std::uint64_t value) {
    default_rng() = Rng(value);
    last_seed = value;
    next_stream = 1;
}

Tensor randn(const Shape& shape, DType dtype, Rng& rng) {
    Tensor x = floating_tensor("randn", shape, dtype);
    with_float_type(dtype, [&]<class T>(T) { fill_normals(out<T>(x), x.size(), rng); });
    return x;
}

Tensor uniform(const Shape& shape, double low, double high, DType dtype, Rng& rng) {
    Tensor x = floating_tensor("uniform", shape, dtype);
    with_float_type(dtype, [&]<class T>(T) {
        constexpr double largest = std::numeric_limits<T>::max();
        if (!(-largest <= low && low <= high && high <= largest)) {
            fail("uniform: expected finite bounds with low <= high, got {} and {}", low, high);
        }
        // Rounding must not reach `high`.
        const T first = static_cast<T>(low), last = std::nextafter(static_cast<T>(high), first);
        for (T& element : std::span(out<T>(x), x.size())) {
            const double t = rng.uniform();
            element = std::clamp(static_cast<T>((1 - t) * low + t * high), first, last);
        }
    });
    return x;
}

Tensor randn(const Shape& shape, Rng& rng) { return randn(shape, f32, rng); }
Tensor uniform(const Shape& shape, DType dtype, Rng& rng) { return uniform(shape, 0, 1, dtype, rng); }
Tensor uniform(const Shape& shape, Rng& rng) { return uniform(shape, f32, rng); }

Tensor randint(const Shape& shape, Index low, Index high, Rng& rng) {
    if (low >= high) fail("randint: expected low < high, got {} and {}", low, high);
    Tensor x = uninitialised(shape, i64);
    // Unsigned, since the width of the range may not fit an Index.
    const auto first = static_cast<std::uint64_t>(low), last = static_cast<std::uint64_t>(high - 1) - first;
    const std::uint64_t mask = mask_for(last);
    Rng own = rng;
    for (auto *next = out<std::int64_t>(x), *end = next + x.size(); next != end;) {
        const std::uint64_t drawn = own() & mask;
        *next = static_cast<std::int64_t>(first + drawn);
        next += drawn <= last ? 1 : 0;
    }
    rng = own;
    return x;
}

Tensor sample_classes(const Tensor& logits, Rng& rng) {
    constexpr const char* op = "sample_classes";
    require_floating(op, logits);
    if (logits.rank() == 0 || logits.shape(-1) == 0) {
        fail("{}: expected logits of shape [..., classes], got {}", op, logits.shape());
    }
    const Tensor given = stop_gradient(logits), largest = max(given, -1, {.keep_dims = true});
    for (Index i = 0; i < largest.size(); ++i) {
        const double logit = value(read_element(largest, i));
        if (!std::isfinite(logit)) fail("{}: expected a finite largest logit, got {} in row {}", op, logit, i);
    }
    const Index classes = logits.shape(-1);
    const Tensor weights = exp(given - largest);
    const Scratch<double> running(classes);
    Tensor drawn = uninitialised(sub_shape(logits.shape(), 0, logits.rank() - 1), i64);
    for (Index i = 0; i < drawn.size(); ++i) {
        double* sums = running.data();
        with_float_type(weights.dtype(), [&]<class T>(T) {
            const T* own = in<T>(weights) + i * classes;
            std::inclusive_scan(own, own + classes, sums, std::plus{}, 0.0);
        });
        // The mark lies in (0, total], so a class that adds nothing is never the first to reach it.
        const double mark = (1 - rng.uniform()) * sums[classes - 1];
        out<std::int64_t>(drawn)[i] = std::lower_bound(sums, sums + classes, mark) - sums;
    }
    return drawn;
}

Tensor permutation(Index count, Rng& rng) {
    Tensor order = uninitialised({count}, i64);
    auto* positions = out<std::int64_t>(order);
    std::iota(positions, positions + count, 0);
    constexpr Index block = 256;
    std::array<Index, block> partners;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    Rng own = rng;
    for (Index top = count - 1; top > 0; top -= block) {
        const Index swaps = std::min(block, top);
        for (Index i = 0; i < swaps;) {
            // The mask changes seldom, and is kept out of the chain from one draw to the next.
            const std::uint64_t mask = mask_for(static_cast<std::uint64_t>(top - i));
            for (const Index end = std::min(swaps, top - static_cast<Index>(mask / 2)); i < end;) {
                partners[i] = static_cast<Index>(own() & mask);
                i += partners[i] <= top - i ? 1 : 0;
            }
        }
        for (Index i = 0; i < swaps; ++i) std::swap(positions[top - i], positions[partners[i]]);
    }
    rng = own;
    return order;
}

}  // namespace ebb
