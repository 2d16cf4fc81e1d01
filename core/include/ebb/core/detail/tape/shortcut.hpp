#pragma once

#include <array>
#include <utility>

#include "ebb/core/detail/tensor/element_table.hpp"
#include "ebb/core/real.hpp"

namespace ebb::detail {

inline Real* entries_of(ElementTable* table) { return reinterpret_cast<Real*>(table + 1); }
inline ElementTable& table_of(Real* entries) { return reinterpret_cast<ElementTable*>(entries)[-1]; }

/// All that a loop needs to reach an element of a tracked tensor, as the tape gave it at the first access. It lies in
/// the `Tensor` itself, since each pointer on the way to an element slows a loop more than any test does.
struct Shortcut {
    Id first = 0;             ///< If it has a block: the id of the first element, from which the rest follow on.
    Real* entries = nullptr;  ///< Or else those of its table, which its storage, or the base of that, keeps alive.

    /// The shape of a tensor with a table is [length], [rows, columns] or [planes, plane_rows, columns]. `length`,
    /// `rows` and `planes` are 0 unless it has a table and that rank, so the test of the first index covers those too.
    std::uint32_t length = 0, rows = 0, columns = 0;
    std::uint16_t planes = 0, plane_rows = 0;

    static constexpr std::size_t most_axes = 3;

    template <std::size_t rank>
    [[gnu::always_inline]] std::array<Index, rank> lengths() const {
        if constexpr (rank == 1) return {length};
        if constexpr (rank == 2) return {rows, columns};
        if constexpr (rank == 3) return {planes, plane_rows, columns};
    }

    /// Leaves out a shape that does not fit: its reads take the lengths from the storage.
    void keep(const Shape& shape) {
        const Index* given = shape.begin();
        if (shape.empty() || shape.size() > most_axes) return;
        columns = static_cast<std::uint32_t>(shape.end()[-1]);
        if (shape.size() == 1) length = columns;
        if (shape.size() == 2) rows = static_cast<std::uint32_t>(given[0]);
        if (shape.size() == 3 && std::in_range<std::uint16_t>(given[0] | given[1])) {
            planes = static_cast<std::uint16_t>(given[0]);
            plane_rows = static_cast<std::uint16_t>(given[1]);
        }
    }
};

[[gnu::always_inline]] inline bool is_in_range(Index i, Index length) {
    return static_cast<std::size_t>(i) < static_cast<std::size_t>(length);
}

}  // namespace ebb::detail
