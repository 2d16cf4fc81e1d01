#pragma once

#include <array>
#include <cstdint>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// A seeded generator (xoshiro256++). It also serves the standard library's distributions and algorithms.
class Rng {
public:
    using result_type = std::uint64_t;
    using Words = std::array<std::uint64_t, 4>;

    /// Different `stream`s of one seed are independent.
    explicit Rng(std::uint64_t seed = 0, std::uint64_t stream = 0);

    static constexpr result_type min() { return 0; }
    static constexpr result_type max() { return ~result_type{0}; }

    result_type operator()() {
        auto& [a, b, c, d] = words_;
        const std::uint64_t drawn = rotate(a + d, 23) + a, shifted = b << 17;
        c ^= a;
        d ^= b;
        b ^= c;
        a ^= d;
        c ^= shifted;
        d = rotate(d, 45);
        return drawn;
    }

    /// Uniform on [0, 1).
    double uniform() { return static_cast<double>((*this)() >> 11) * 0x1p-53; }
    /// Standard normal.
    double normal();
    /// Uniform on 0 ... bound - 1. Throws unless bound > 0.
    Index below(Index bound);

    /// The whole state, to save and restore. `set_state` throws for all zeros.
    const Words& state() const { return words_; }
    void set_state(const Words& words);

    friend bool operator==(const Rng&, const Rng&) = default;

private:
    static std::uint64_t rotate(std::uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

    Words words_{};
};

/// This thread's generator. Each thread starts with a stream of its own, of the last seed that any thread set, or 0.
Rng& default_rng();

/// Seeds this thread's generator, and those of the threads that have yet to draw.
void seed(std::uint64_t value);

/// Standard normal draws, in f32 or f64.
Tensor randn(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());
Tensor randn(const Shape& shape, Rng& rng);

/// Uniform draws on [0, 1), or on [low, high), in f32 or f64. Throws unless the bounds are finite and in order.
Tensor uniform(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());
Tensor uniform(const Shape& shape, Rng& rng);
Tensor uniform(const Shape& shape, double low, double high, DType dtype = f32, Rng& rng = default_rng());

/// Uniform draws from low ... high - 1, in i64. Throws unless low < high.
Tensor randint(const Shape& shape, Index low, Index high, Rng& rng = default_rng());

/// One class for each row of `logits` [..., classes], drawn with the probabilities of its softmax: i64 [...].
/// A logit of -inf is never drawn. Throws for a row that has a NaN or +inf, or nothing but -inf.
Tensor sample_classes(const Tensor& logits, Rng& rng = default_rng());

/// 0 ... count - 1 in random order, as an i64 vector.
Tensor permutation(Index count, Rng& rng = default_rng());

}  // namespace ebb
