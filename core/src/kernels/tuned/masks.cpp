#include "ebb/core/detail/kernels/masks.hpp"

#include <functional>

#include "ebb/core/detail/kernels/simd/arithmetic.hpp"

namespace ebb::detail::EBB_SET {
namespace {

template <class T, class Result>
EBB_INLINE void combine_pairs(Index count, void* y, const void* a, const void* b, auto combine) {
    const auto *left = static_cast<const T*>(a), *right = static_cast<const T*>(b);
    auto* to = static_cast<Result*>(y);
#pragma omp simd
    for (Index i = 0; i < count; ++i) to[i] = combine(left[i], right[i]);
}

// Masks are read and written as bytes, which compilers vectorise.
using Byte = std::uint8_t;

void compare(Comparison comparison, DType dtype, Index count, void* mask, const void* a, const void* b) {
    with_type(dtype == boolean ? u8 : dtype, [=]<class T>(T) {
        switch (comparison) {
            case Comparison::equal: return combine_pairs<T, Byte>(count, mask, a, b, std::equal_to{});
            case Comparison::unequal: return combine_pairs<T, Byte>(count, mask, a, b, std::not_equal_to{});
            case Comparison::less: return combine_pairs<T, Byte>(count, mask, a, b, std::less{});
            default: return combine_pairs<T, Byte>(count, mask, a, b, std::less_equal{});
        }
    });
}

template <class T>
void choose_among(Index count, T* y, const Byte* holds, const T* a, const T* b) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
        const T taken = a[i], other = b[i];
        y[i] = holds[i] != 0 ? taken : other;
    }
}

void choose(DType dtype, Index count, void* y, const void* mask, const void* a, const void* b) {
    with_type(dtype == boolean ? u8 : dtype, [=]<class T>(T) {
        choose_among(count, static_cast<T*>(y), static_cast<const Byte*>(mask), static_cast<const T*>(a),
                     static_cast<const T*>(b));
    });
}

void map_integers(Function f, Index count, void* y, const void* a, const void* b) {
    using Integer = std::int64_t;
    using Wrapping = std::uint64_t;
    const auto with = [=](auto combine) { combine_pairs<Integer, Integer>(count, y, a, b, combine); };
    switch (f) {
        case Function::add_2: return with(std::plus<Wrapping>{});
        case Function::subtract_2: return with(std::minus<Wrapping>{});
        case Function::multiply_2: return with(std::multiplies<Wrapping>{});
        case Function::maximum_2: return with([](Integer left, Integer right) { return left > right ? left : right; });
        default: return with([](Integer left, Integer right) { return left < right ? left : right; });
    }
}

EBB_INLINE void combine_triples(DType dtype, Index count, void* y, const void* a, const void* b, const void* c,
                                auto f) {
    with_float_type(dtype, [=]<class T>(T) {
        simd::for_each_part<T>(0, count, [=](auto part) {
            const auto load = [=](const void* array) { return part.load(static_cast<const T*>(array)); };
            part.store(static_cast<T*>(y), f(load(a), load(b), load(c)));
        });
    });
}

[[gnu::flatten]] void clamp(DType dtype, Index count, void* y, const void* x, const void* low, const void* high) {
    combine_triples(dtype, count, y, x, low, high,
                    [](auto given, auto least, auto most) { return at_most(at_least(given, least), most); });
}

[[gnu::flatten]] void clamp_adjoint(DType dtype, Index count, void* dx, const void* dy, const void* x, const void* y) {
    combine_triples(dtype, count, dx, dy, x, y, [](auto adjoint, auto given, auto held) {
        return where((given < held) | (given > held), 0, adjoint);
    });
}

constexpr MaskKernels mask_kernels{compare, choose, map_integers, clamp, clamp_adjoint};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(mask_kernels)
