#pragma once

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/detail/kernels/masks.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb::detail {

/// Any op whose result at each position depends only on its operands at that position.
struct ElementOp {
    enum class Kind : unsigned char {
        function,       ///< Of `a`, or of `a` and `b`.
        compare,        ///< `a` with `b`.
        where,          ///< `a` where the mask `c` holds, else `b`.
        cast,           ///< Of `a`, to a dtype that can hold it.
        clamp,          ///< `a` held within `b` and `c`, which are constants.
        clamp_adjoint,  ///< From the adjoint `a`, for the argument `b` and the result `c`.
    };

    Kind kind = Kind::function;
    DType from = f32, to = f32;  ///< The dtypes of `a` and of the result.
    Function function{};
    Comparison comparison{};

    static ElementOp of(Function f, DType dtype) { return {Kind::function, dtype, dtype, f}; }

    /// A rough cost for each element, to decide on threads.
    double nanoseconds() const { return kind == Kind::function ? describe(function).nanoseconds : 0.1; }

    /// Only a function may write over an operand.
    void run(Index count, void* y, const void* a, const void* b, const void* c) const {
        switch (kind) {
            case Kind::function: return kernels_of(function, to).value(count, y, a, b);
            case Kind::compare: return tuned<MaskKernels>().compare(comparison, from, count, y, a, b);
            case Kind::where: return tuned<MaskKernels>().choose(to, count, y, c, a, b);
            case Kind::cast: return tuned<CopyKernels>().convert(from, a, count, to, y);
            case Kind::clamp: return tuned<MaskKernels>().clamp(to, count, y, a, b, c);
            case Kind::clamp_adjoint: return tuned<MaskKernels>().clamp_adjoint(to, count, y, a, b, c);
        }
    }

    bool operator==(const ElementOp&) const = default;
};

}  // namespace ebb::detail
