#include "ebb/nn/dropout.hpp"

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/track.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

/// A mask that is never stored: whether an element is kept is a keyed hash of its position, which costs less to
/// compute again than to read from memory.
struct HashedMask {
    std::uint64_t key;
    double rate;

    [[gnu::always_inline]] std::int32_t draw(std::uint32_t position) const {
        std::uint32_t bits = position * 0x9E3779B9U + static_cast<std::uint32_t>(key);
        bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
        bits ^= static_cast<std::uint32_t>(key >> 32);
        bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
        return static_cast<std::int32_t>((bits ^ bits >> 16) >> 2);
    }

    template <class T>
    void apply(const T* x, T* y, Index begin, Index end) const {
        const HashedMask mask = *this;
        const auto threshold = static_cast<std::int32_t>(rate * 0x1p30);
        const auto scale = static_cast<T>(rate < 1 ? 1 / (1 - rate) : 0);
#pragma omp simd
        for (Index i = begin; i < end; ++i) {
            const T kept = x[i] * scale;
            y[i] = mask.draw(static_cast<std::uint32_t>(i)) >= threshold ? kept : 0;
        }
    }
};

/// Linear and diagonal, and so its own adjoint.
Tensor masked(const Tensor& x, HashedMask mask) {
    Tensor y = uninitialised(x.shape(), x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(x);
        T* to = out<T>(y);
        parallel_for(x.size(), 0.1, [&](Index begin, Index end) { mask.apply(from, to, begin, end); });
    });
    if (auto node = track("dropout", y, x)) {
        node.rule([mask](Backward& back, const Tensor& dy) { back.add(0, masked(dy, mask)); });
    }
    return y;
}

double checked_rate(double rate) {
    if (!(rate >= 0 && rate <= 1)) fail("Dropout: expected a rate in [0, 1], got {}", rate);
    return rate;
}

}  // namespace

Dropout::Dropout(double probability) : rate(checked_rate(probability)) {}

Tensor Dropout::operator()(const Tensor& x) const { return (*this)(x, default_rng()); }

Tensor Dropout::operator()(const Tensor& x, Rng& rng) const {
    if (!trains(mode, "Dropout") || rate == 0) return x;
    require_floating("Dropout", x);
    return masked(x, {rng(), checked_rate(rate)});
}

std::string Dropout::label() const { return fmt::format("Dropout{{{}}}", rate); }

}  // namespace ebb
