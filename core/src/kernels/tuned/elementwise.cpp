#include "ebb/core/detail/kernels/elementwise.hpp"

#include <algorithm>

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// Whether models spend their time in `f`.
constexpr bool is_common(Function f) {
    using enum Function;
    constexpr std::array common{
        abs,        sqrt, exp,  log,   tanh,       negative,   square,   sigmoid,   softplus,  relu,
        leaky_relu, gelu, silu, add_2, subtract_2, multiply_2, divide_2, maximum_2, minimum_2, strong_product_2};
    return std::find(common.begin(), common.end(), f) != common.end();
}

/// A vector of elements or fewer, which keeps the code for fewer out of line.
template <class T>
struct RarePart {
    Index offset, count;

    [[gnu::noinline]] static Vec<T> load_few(const T* from, Index few) { return Vec<T>::load(from, few); }
    [[gnu::noinline]] static void store_few(Vec<T> x, T* to, Index few) { x.store(to, few); }

    EBB_INLINE Vec<T> load(const T* array) const {
        return count >= Vec<T>::lanes ? Vec<T>::load(array + offset) : load_few(array + offset, count);
    }
    EBB_INLINE void store(T* array, Vec<T> x) const {
        count >= Vec<T>::lanes ? x.store(array + offset) : store_few(x, array + offset, count);
    }
};

/// The rarer functions have one body for whole vectors and the remainder, which halves their time to compile.
template <Function f, class T>
EBB_INLINE void over_elements(Index count, auto body) {
    if constexpr (is_common(f)) {
        simd::for_each_part<T>(0, count, body);
    } else {
        for (Index i = 0; i < count; i += Vec<T>::lanes) body(RarePart<T>{i, count - i});
    }
}

template <Function f, class T>
[[gnu::flatten]] void value_kernel(Index count, void* y, const void* a, const void* b) {
    over_elements<f, T>(count, [=](auto part) {
        const Vec<T> first = part.load(static_cast<const T*>(a));
        const Vec<T> second = operand_count<f> == 2 ? part.load(static_cast<const T*>(b)) : first;
        part.store(static_cast<T*>(y), Definition<f>::value(first, second));
    });
}

template <Function f, int k, class T>
[[gnu::flatten]] void adjoint_kernel(Index count, const AdjointArrays& given) {
    over_elements<f, T>(count, [arrays = given](auto part) {
        constexpr Reads reads = Definition<f>::reads[k];
        Vec<T> a = 0, b = 0, y = 0;
        if constexpr (reads.a) a = part.load(static_cast<const T*>(arrays.a));
        if constexpr (reads.b) b = part.load(static_cast<const T*>(arrays.b));
        if constexpr (reads.y) y = part.load(static_cast<const T*>(arrays.y));
        const Vec<T> partial = Definition<f>::template partial<k>(a, b, y);
        Vec<T> dx = zero_beats_nan(part.load(static_cast<const T*>(arrays.dy)), partial);
        if (arrays.addend != nullptr) dx += part.load(static_cast<const T*>(arrays.addend));
        part.store(static_cast<T*>(arrays.dx), dx);
    });
}

template <class T>
constexpr PerFunction<FunctionKernels> function_kernels = for_every_function([]<Function f>() {
    return FunctionKernels{value_kernel<f, T>, {adjoint_kernel<f, 0, T>, adjoint_kernel<f, operand_count<f> - 1, T>}};
});

constexpr ElementwiseKernels elementwise_kernels{{function_kernels<float>, function_kernels<double>}};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(elementwise_kernels)
