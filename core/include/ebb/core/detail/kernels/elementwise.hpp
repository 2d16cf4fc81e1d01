#pragma once

// The table of functions as kernels on contiguous f32 or f64 arrays. A function of one argument has no `b`.

#include <array>
#include <optional>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// A function, for code that learns at run time which one it has.
struct FunctionInfo {
    const char* name;
    int arity;
    double nanoseconds;  ///< A rough cost for each element, to decide on threads.
    std::array<Reads, 2> reads;
    std::array<std::optional<int>, 2> constant;  ///< Each derivative, if it reads nothing.
};

template <class T>
using PerFunction = std::array<T, static_cast<std::size_t>(Function::count)>;

extern const PerFunction<FunctionInfo> function_infos;
inline const FunctionInfo& describe(Function f) { return function_infos[static_cast<std::size_t>(f)]; }

/// y = f(a, b). `y` may be either operand.
using ValueKernel = void (*)(Index count, void* y, const void* a, const void* b);

struct AdjointArrays {
    void* dx;            ///< May be `dy` or `addend`.
    const void* addend;  ///< May be null.
    const void *dy, *a, *b, *y;
};

/// dx = addend + dy f', where an exact zero beats an infinity or a NaN. It touches only what f' reads.
using AdjointKernel = void (*)(Index count, const AdjointArrays& arrays);

struct FunctionKernels {
    ValueKernel value;
    std::array<AdjointKernel, 2> adjoints;
};

/// For f32, and for f64.
struct ElementwiseKernels {
    std::array<PerFunction<FunctionKernels>, 2> functions;
};

[[gnu::always_inline]] inline const FunctionKernels& kernels_of(Function f, DType dtype) {
    if (!is_floating(dtype)) no_kernel_for(dtype);
    return tuned<ElementwiseKernels>().functions[dtype == f64][static_cast<std::size_t>(f)];
}

/// The elements that fit the first-level cache several times over.
inline constexpr Index tile_length = 512;

void map_large_arrays(Function f, DType dtype, Index count, void* y, const void* a, const void* b);

/// The value kernel, on several threads where that pays.
[[gnu::always_inline]] inline void map_arrays(Function f, DType dtype, Index count, void* y, const void* a,
                                              const void* b) {
    count <= tile_length ? kernels_of(f, dtype).value(count, y, a, b) : map_large_arrays(f, dtype, count, y, a, b);
}

}  // namespace ebb::detail
