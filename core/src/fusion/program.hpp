#pragma once

// A group of fused ops as a straight line of kernel calls on one tile. It depends on the expression's form alone, so
// other numbers and other sizes reuse it.

#include <bitset>
#include <span>
#include <string>
#include <vector>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "kernels/reductions/reduce.hpp"
#include "kernels/layout/strided.hpp"

namespace ebb::detail {

/// How a leaf lies over the group's elements.
enum class Coverage : unsigned char {
    whole,     ///< One element each.
    single,    ///< One element for all.
    broadcast  ///< Anything between.
};

/// The form of a group: its leaves, and its ops in the order in which they were applied. The last is the root.
struct Expression {
    static constexpr int absent = -1;

    /// Bounds a group, and with it the depth of the recursion over recipes.
    static constexpr int most_ops = 32, most_terms = 2 * most_ops + 1;

    struct Term {
        Function f{};
        std::array<signed char, 2> operands{absent, absent};  ///< Earlier terms; a leaf has none.
        Coverage coverage = Coverage::whole;
        bool tracked = false;

        bool is_leaf() const { return operands[0] == absent; }
        bool operator==(const Term&) const = default;
    };

    int count = 0;
    DType dtype = f32;
    std::array<Term, most_terms> terms{};

    bool operator==(const Expression&) const = default;
};

/// What a run is for.
struct Goal {
    /// The terms whose values are written out. With none, it sums the root and finds the tracked leaves' adjoints.
    std::bitset<Expression::most_terms> kept;

    bool operator==(const Goal&) const = default;
};

struct Program {
    /// Steps read and write places: the terms' arrays, the root's adjoint, the results, and then tiles of working
    /// space.
    struct Step {
        enum class Kind : unsigned char { expand, value, adjoint, copy, sum };

        Kind kind;
        int to;
        std::array<int, 5> from;  ///< a, b; for an adjoint also y, dy and the addend.
        Function f{};
        ValueKernel value = nullptr;
        AdjointKernel adjoint = nullptr;
    };

    Program(const Expression& expression, Goal goal);

    int seed() const { return terms; }
    int first_result() const { return terms + 1; }
    int first_tile() const { return first_result() + static_cast<int>(results.size()); }

    std::vector<Step> set_up, steps;  ///< Once on each thread, and once for each tile.

    /// The term that each result is the value of, or adds to the adjoint of, in the order in which the sweep would.
    /// All are as large as the root: a leaf that broadcasts has one for each op that reads it.
    std::vector<int> results;

    int terms = 0, tiles = 0;
    bool sums = false;
    std::string text;
};

/// An array of a run. One that is not whole is read through `view`.
struct Binding {
    void* data = nullptr;
    bool whole = false;
    Strided view = {};
};

/// Runs `program` over `size` elements, with a binding for each place before the tiles. Returns the root's sum, if it
/// takes one, with the bits that `sum_all` would give.
double run(const Program& program, DType dtype, Index size, std::span<const Binding> arrays);

}  // namespace ebb::detail
