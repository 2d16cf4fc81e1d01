#pragma once

// What the distributions with a last axis of classes share. Errors name their `owner`.

#include "ebb/prob/detail/chance.hpp"

namespace ebb::detail {

inline constexpr const char* chances = ".probability and .logits";

/// All axes but the last.
inline Shape batch_of(const Tensor& table) { return sub_shape(table.shape(), 0, table.rank() - 1); }

/// Throws unless `shape` is [..., n].
void require_vectors(const char* owner, const char* what, const Shape& shape, Index n);

/// The f64 logarithms of the probabilities [..., classes], given either way. Throws unless they are a distribution.
Tensor log_probabilities(const char* owner, const Chance& named);
/// The same in f64 and not as logarithms, if they are tracked and one is at the edge: zero or subnormal. The derivative
/// of its logarithm is infinite, or overflows.
std::optional<Tensor> probabilities_at_edge(const Chance& named);
/// Those at the edge as constants, for a caller that adds their derivatives by way of `change_at_edge`.
Tensor fixed_at_edge(const Tensor& log_probabilities, const std::optional<Tensor>& at_edge);
/// Zeros, which have the derivatives of the probabilities at the edge.
Tensor change_at_edge(const Tensor& probabilities);
/// The logarithm of their sum, which is one but for rounding. Dividing by it makes a whole range's chance a constant.
Tensor log_total(const Tensor& log_probabilities, const std::optional<Tensor>& at_edge);
/// f32 if they were given so, and else f64.
DType dtype_of_chances(const Chance& named);

inline bool is_class(double label, Index classes) {
    return allows(Domain::count, label) && label < static_cast<double>(classes);
}

/// For each element of `shape`, where its row of the `table` [..., classes] begins.
Tensor row_starts(const char* owner, const Tensor& table, const Shape& shape);

/// Where in the `table` each of the labels is. Throws for the first that is no class.
Tensor positions_of(const char* owner, const Tensor& labels, const Tensor& table);

}  // namespace ebb::detail
