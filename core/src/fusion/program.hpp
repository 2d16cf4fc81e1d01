#pragma once

// A group of fused ops as a straight line of kernel calls on one tile. It depends on the expression's form alone, so
// other numbers and other sizes reuse it.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/element_op.hpp"
#include "kernels/layout/strided.hpp"

namespace ebb::detail {

/// How a leaf lies over the group's elements.
enum class Coverage : unsigned char {
    whole,     ///< One element each.
    single,    ///< One element for all.
    broadcast  ///< Anything between.
};

/// The form of a group, and of what a pass over it is for. Each term follows its operands, and the last is the root.
struct Expression {
    static constexpr int absent = -1;

    struct Term {
        DType dtype = f32;
        ElementOp op = {};
        std::array<short, 3> operands{absent, absent, absent};  ///< A leaf has none.
        std::array<bool, 3> differentiated{};                   ///< Which of them get a share of its adjoint.
        Coverage coverage = Coverage::whole;
        bool written = false;  ///< Its value is a result of the pass or, in a sum, its adjoint.

        bool is_leaf() const { return operands[0] == absent; }
        bool operator==(const Term&) const = default;
    };

    bool sums = false;
    PoolVector<Term> terms;

    bool operator==(const Expression&) const = default;
};

struct Program {
    /// Steps read and write places: the terms' arrays, the results, and then tiles of working space.
    struct Step {
        enum class Kind : unsigned char { seed, zero, expand, op, adjoint, copy, sum };

        Kind kind;
        DType dtype;
        int to;
        std::array<int, 5> from;  ///< An op's operands; for an adjoint a, b, y, dy and the addend.
        ElementOp op = {};
        AdjointKernel adjoint = nullptr;
    };

    explicit Program(const Expression& expression);

    int first_tile() const { return terms + static_cast<int>(results.size()); }
    Index working_bytes() const { return tiles * length * widest; }

    std::vector<Step> set_up, steps;  ///< Once on each thread, and once for each tile.

    /// The term that each result is the value of, or adds to the adjoint of. All are as large as the root: a leaf that
    /// broadcasts has one for each op that reads it.
    std::vector<int> results;

    int terms = 0, tiles = 0;
    Index length = 0, widest = 0;  ///< The elements in a tile, and the bytes in the largest of them.
    bool sums = false;
    std::string text;
};

/// The program of `expression`, from the cache of the running compiled function or else of this thread.
std::shared_ptr<const Program> plan_for(const Expression& expression);

/// An array of a run. One that is smaller than the root is read through `view`.
struct Binding {
    void* data = nullptr;
    DType dtype = f32;
    std::optional<Strided> view = {};
};

struct Outcome {
    double total = 0;    ///< The root's sum, if the program takes it, with the bits that `sum_all` would give.
    int exceptions = 0;  ///< The flags of <cfenv> that the run raised.
};

/// Runs `program` over `size` elements, with a binding for each place before the tiles. `seed` is the adjoint of each
/// element of the root.
Outcome run_program(const Program& program, Index size, std::span<const Binding> arrays, double seed = 0);

}  // namespace ebb::detail
