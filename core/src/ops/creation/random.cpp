#include "ebb/core/random.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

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

/// Two independent standard normals, by Marsaglia's polar method.
std::array<double, 2> normal_pair(Rng& rng) {
    while (true) {
        const double u = 2 * rng.uniform() - 1, v = 2 * rng.uniform() - 1, radius2 = u * u + v * v;
        if (radius2 >= 1 || radius2 == 0) continue;
        const double scale = std::sqrt(-2 * std::log(radius2) / radius2);
        return {u * scale, v * scale};
    }
}

/// Uniform on 0 ... last.
std::uint64_t up_to(std::uint64_t last, Rng& rng) {
    const std::uint64_t mask = last == 0 ? 0 : ~std::uint64_t{0} >> std::countl_zero(last);
    while (true) {
        if (const std::uint64_t drawn = rng() & mask; drawn <= last) return drawn;
    }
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

double Rng::normal() { return normal_pair(*this)[0]; }

Index Rng::below(Index bound) {
    if (bound <= 0) fail("Rng::below: expected a positive bound, got {}", bound);
    return static_cast<Index>(up_to(static_cast<std::uint64_t>(bound) - 1, *this));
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
    with_float_type(dtype, [&]<class T>(T) {
        T* elements = out<T>(x);
        for (Index i = 0; i < x.size(); i += 2) {
            const auto pair = normal_pair(rng);
            elements[i] = static_cast<T>(pair[0]);
            if (i + 1 < x.size()) elements[i + 1] = static_cast<T>(pair[1]);
        }
    });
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
    for (std::int64_t& element : std::span(out<std::int64_t>(x), x.size())) {
        element = static_cast<std::int64_t>(first + up_to(last, rng));
    }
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
    const Tensor running = cumsum(cast(exp(given - largest), f64), -1);
    Tensor drawn = uninitialised(sub_shape(logits.shape(), 0, logits.rank() - 1), i64);
    for (Index i = 0; i < drawn.size(); ++i) {
        const double* sums = in<double>(running) + i * classes;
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
    for (Index i = count; i > 1; --i) std::swap(positions[i - 1], positions[rng.below(i)]);
    return order;
}

}  // namespace ebb
