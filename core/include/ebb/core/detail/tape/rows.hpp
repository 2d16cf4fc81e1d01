#pragma once

// The gradient of an embedding is a table of zeros but for a few rows. It is an ordinary tensor to whoever reads it,
// and costs only those rows until someone does.

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

struct TableRows {
    Tensor positions;  ///< [count], in i64.
    Tensor values;     ///< [count, width], in f32 or f64.
};

/// The matrix of `shape` that is the sum of `rows`, which are constants. A negative position is left out.
Tensor table_of(const Shape& shape, TableRows rows);

/// If `table` is a constant that was made of rows: each of them once, in the order in which they first came.
std::optional<TableRows> rows_of(const Tensor& table);

/// Adds `more` to `total` and returns true, if both are such tables, of one shape. It costs the rows of `more`.
bool add_rows(Tensor& total, const Tensor& more);

}  // namespace ebb::detail
