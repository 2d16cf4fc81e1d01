#pragma once

// What the ops on batches of square matrices share.

#include <string_view>

#include "ebb/core/layout.hpp"
#include "ebb/core/linalg.hpp"

namespace ebb::detail {

/// A tensor [..., n, n] seen as `count` matrices.
struct Matrices {
    Index count, n;
};

/// Throws, naming `op`, unless `a` is f32 or f64 and its last two axes are equally long.
Matrices square_matrices(const char* op, const Tensor& a);

/// The axes of `a` before its last two.
inline Shape batch_shape(const Tensor& a) { return sub_shape(a.shape(), 0, a.rank() - 2); }

/// Throws a `MatrixError` that says "op: the matrix <problem>", or names matrix `which` of a batch.
[[noreturn, gnu::cold]] void bad_matrix(const char* op, const Tensor& a, Index which, std::string_view problem);

/// How far an entry may be from what symmetry or a triangle requires, against its row and column. It lets through the
/// rounding errors of whatever made the matrix, and the steps of a finite difference.
inline double structure_tolerance(DType dtype) { return dtype == f32 ? 2e-2 : 1e-3; }

/// (a + a^T) / 2.
Tensor symmetric_part(const Tensor& a);

}  // namespace ebb::detail
