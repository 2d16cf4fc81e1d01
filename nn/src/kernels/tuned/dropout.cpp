#include "kernels/dropout.hpp"

namespace ebb::detail::EBB_SET {
namespace {

[[gnu::always_inline]] inline std::int32_t hash(std::uint64_t key, std::uint32_t position) {
    std::uint32_t bits = position * HashedMask::step + static_cast<std::uint32_t>(key);
    bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
    bits ^= static_cast<std::uint32_t>(key >> 32);
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return static_cast<std::int32_t>((bits ^ bits >> 16) >> 2);
}

template <class T>
void apply_mask(HashedMask mask, const T* x, T* y, Index begin, Index end) {
    const auto threshold = static_cast<std::int32_t>(mask.rate * 0x1p30);
    const auto scale = static_cast<T>(mask.rate < 1 ? 1 / (1 - mask.rate) : 0);
#pragma omp simd
    for (Index i = begin; i < end; ++i) {
        const T kept = x[i] * scale;
        y[i] = hash(mask.key, static_cast<std::uint32_t>(i)) >= threshold ? kept : 0;
    }
}

template <class T>
constexpr DropoutKernels<T> dropout_kernels{apply_mask};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(dropout_kernels<float>)
EBB_PROVIDE(dropout_kernels<double>)
