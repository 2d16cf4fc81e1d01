#pragma once

// Three ops on a selection of positions, each the derivative of another: take, add_at and put.
// The last two work in place, on values and on adjoints alike, which is why a loop over rows costs what it touches.

#include "ebb/core/detail/ops/apply.hpp"

namespace ebb::detail {

/// Some positions along the middle of [outer, length, inner].
struct Selection {
    /// Among the positions, a place that is left out: it reads as zero and is never written.
    static constexpr std::int64_t skipped = -1;

    const char* name;
    int axis;  ///< For a tracer; -1 if the tensor is read as a flat array.
    AxisSplit split;
    Index begin = 0, count = 0, step = 1;
    Tensor positions = {};  ///< If it is i64, it stands in place of the range.
    bool skips = false;

    Index size() const { return split.outer * count * split.inner; }

    void list(Attributes& attributes) const {
        attributes.add("axis", axis);
        if (positions.dtype() == i64) {
            attributes.add("positions", positions);
        } else {
            attributes.add("begin", begin).add("count", count).add("step", step);
        }
    }

    /// Calls `visit(offset in the whole, offset in the part, count)` for each contiguous run.
    template <bool backwards = false, class Visit>
    [[gnu::always_inline]] void for_each_run(Visit visit) const {
        if (positions.dtype() == i64 || step != 1) return for_each_position<backwards>(visit);
        const Index run = count * split.inner;
        for (Index block = 0; block < split.outer && run != 0; ++block) {
            visit((block * split.length + begin) * split.inner, block * run, run);
        }
    }

    /// The same where each position is a run of its own. Inlined, its set-up would double the cost of a small slice.
    template <bool backwards, class Visit>
    [[gnu::noinline]] void for_each_position(Visit visit) const {
        const Index outer = split.outer, length = split.length, inner = split.inner, end = count;
        const std::int64_t* listed = positions.dtype() == i64 ? in<std::int64_t>(positions) : nullptr;
        const auto visit_each = [&, first = begin, stride = step](auto width) {
            for (Index block = 0; block < outer && end * inner != 0; ++block) {
                if (listed == nullptr) {
                    for (Index i = 0; i < end; ++i)
                        visit((block * length + first + i * stride) * width, (block * end + i) * width, width);
                    continue;
                }
                for (Index done = 0; done < end; ++done) {
                    const Index i = backwards ? end - 1 - done : done;
                    if (listed[i] != skipped)
                        visit((block * length + listed[i]) * width, (block * end + i) * width, width);
                }
            }
        };
        // Single elements get a loop of their own, with no call in it.
        inner == 1 ? visit_each(std::integral_constant<Index, 1>{}) : visit_each(inner);
    }
};

// The positions must be in range, and `shape` and `values` must have the selection's size.

Tensor take(const Tensor& x, const Selection& selection, const Shape& shape);
void add_at(Tensor& x, const Selection& selection, const Tensor& values);
void put(Tensor& x, const Selection& selection, const Tensor& values);

/// `take`, for rows of an embedding. The row `padding` gets no gradient, and with `as_rows` only those read hold one.
Tensor take_rows(const Tensor& table, const Selection& rows, const Shape& shape, Index padding, bool as_rows);

}  // namespace ebb::detail
