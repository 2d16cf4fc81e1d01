#pragma once

// What the solves of linear systems share.

#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ops/linalg/matrix.hpp"

namespace ebb::detail {

/// The number of right-hand sides in `b`, which has the leading axes of `a`: one vector for each matrix, or columns.
inline Index columns_in(const Tensor& b, const Tensor& a) { return b.rank() < a.rank() ? 1 : b.shape(-1); }

/// The adjoint of the matrix of a system, given its solution `x` and the adjoint `db` of its right-hand side.
inline Tensor matrix_adjoint(const Tensor& a, const Tensor& x, const Tensor& db, bool transposed) {
    const auto as_columns = [&](const Tensor& b) { return b.rank() < a.rank() ? unsqueeze(b, b.rank()) : b; };
    const Tensor left = as_columns(-db), right = as_columns(x);
    return transposed ? product(right, left, {.b = true}) : product(left, right, {.b = true});
}

/// Checks a system, brings it to f64 and to common leading axes, and returns `solver(a, b)` in the dtype given.
template <class Solver>
Tensor solve_system(const char* op, const Tensor& a, const Tensor& b, const Solver& solver) {
    const Index n = square_matrices(op, a).n;
    require_same_dtype(op, a, b);
    if (b.rank() == 0 || b.shape(b.rank() == 1 ? 0 : -2) != n) {
        fail("{}: expected a right-hand side [{}] or [..., {}, k] for a matrix {}, got {}", op, n, n, a.shape(),
             b.shape());
    }
    if (a.dtype() == f32) return cast(solve_system(op, cast(a, f64), cast(b, f64), solver), f32);
    if (a.rank() == 2 && b.rank() <= 2) return solver(a, b);

    const Shape batch = b.rank() == 1 ? batch_shape(a) : broadcast_shapes(op, batch_shape(a), batch_shape(b));
    const auto spread = [&](const Tensor& x) {
        Shape shape = batch;
        if (x.rank() > 1) shape.push_back(n);
        shape.push_back(x.shape(-1));
        return broadcast_to(x, shape);
    };
    return solver(spread(a), spread(b));
}

}  // namespace ebb::detail
