#pragma once

#include "ebb/core/detail/tensor/element_table.hpp"
#include "ebb/core/real.hpp"

namespace ebb::detail {

inline Real* entries_of(ElementTable* table) { return reinterpret_cast<Real*>(table + 1); }
inline ElementTable& table_of(Real* entries) { return reinterpret_cast<ElementTable*>(entries)[-1]; }

/// All that a loop needs to reach an element of a tracked tensor, as the tape gave it at the first access. It lies in
/// the `Tensor` itself, since each pointer on the way to an element slows a loop more than any test does.
struct Shortcut {
    Id first = 0;             ///< If it has a block: the id of the first element, from which the rest follow on.
    Real* entries = nullptr;  ///< Or else those of its table, which its storage keeps alive.
    /// The lengths of a vector, or of a matrix, that has a table. They are 0 for any other tensor, so that an index
    /// which is in their range needs no other test.
    std::uint32_t length = 0, rows = 0, columns = 0;
};

[[gnu::always_inline]] inline bool is_in_range(Index i, Index length) {
    return static_cast<std::size_t>(i) < static_cast<std::size_t>(length);
}

}  // namespace ebb::detail
