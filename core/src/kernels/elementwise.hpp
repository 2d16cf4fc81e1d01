#pragma once

// The rows of detail/functions.hpp as kernels on contiguous f32 or f64 arrays. A function of one argument has no `b`.

#include <array>
#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// y = f(a, b). `y` may be either operand.
using ValueKernel = void (*)(Index count, void* y, const void* a, const void* b);

struct AdjointArrays {
    void* dx;            ///< May be `dy` or `addend`.
    const void* addend;  ///< May be null.
    const void *dy, *a, *b, *y;
};

/// dx = addend + dy f', where an exact zero beats an infinity or a NaN. It reads only what f' mentions.
using AdjointKernel = void (*)(Index count, const AdjointArrays& arrays);

struct DerivativeInfo {
    bool reads_a = false, reads_b = false, reads_y = false;
    std::optional<int> constant = 0;
    std::array<AdjointKernel, 2> kernels{};

    AdjointKernel kernel(DType dtype) const { return kernels[dtype == f64]; }
};

struct FunctionInfo {
    const char* name;
    int arity;
    double nanoseconds;  ///< A rough cost for each element, to decide on threads.
    std::array<ValueKernel, 2> kernels;
    std::array<DerivativeInfo, 2> derivatives;

    ValueKernel kernel(DType dtype) const { return kernels[dtype == f64]; }
};

const FunctionInfo& describe(Function f);

/// f(a, b), with broadcasting, as a constant. `b` is null for one argument.
Tensor map_values(Function f, const Shape& shape, const Tensor& a, const Tensor* b);

/// x = f(x), for a unique `x`.
void map_in_place(Function f, Tensor& x);

/// dy times the derivative of f in operand `k`, as a constant of dy's shape. It reuses `dy` if nobody else holds it.
Tensor map_adjoints(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y);

/// total += x, for a unique `total` of the same size and floating dtype.
void add_in_place(Tensor& total, const Tensor& x);

}  // namespace ebb::detail
