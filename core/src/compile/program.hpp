#pragma once

// A group of fused ops as a straight line of kernel calls on one tile. It depends on the expression's form alone, so
// other numbers and other sizes reuse it.

#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"
#include "kernels/elementwise.hpp"

namespace ebb::detail {

/// How an array lies over the group's elements.
enum class Coverage : unsigned char {
    none,      ///< There is no array.
    whole,     ///< One element each.
    single,    ///< One element for all.
    broadcast  ///< Anything between.
};

/// The key of a program.
struct Expression {
    static constexpr int absent = -1;

    struct Term {
        Function f{};
        int a = absent, b = absent;       ///< Earlier terms; a leaf has neither.
        Coverage given = Coverage::none;  ///< A leaf's array, or an op's result that is already known.
        bool tracked = false;

        bool is_leaf() const { return a == absent; }
        bool operator==(const Term&) const = default;
    };

    /// Bounds a group, and with it the depth of the recursion over recipes.
    static constexpr int most_ops = 96;

    std::array<Term, 2 * most_ops + 2> terms{};  ///< Room for the ops, their leaves and the seed.
    int count = 0;
    DType dtype = f32;
    int root = absent;
    Coverage value = Coverage::none;  ///< Where the root's value goes; to less than the whole, it is summed.
    int seed = absent;                ///< The leaf that holds the root's adjoint, if the leaves' adjoints are wanted.

    bool operator==(const Expression&) const = default;
};

struct Program {
    /// Steps read and write places: the terms' arrays, then the results' arrays, then tiles of working space.
    struct Step {
        enum class Kind : unsigned char { expand, value, adjoint, copy, sum };

        Kind kind;
        int to;
        std::array<int, 5> from;  ///< a, b; for an adjoint also y, dy and the addend.
        Function f{};
        ValueKernel value = nullptr;
        AdjointKernel adjoint = nullptr;
    };

    /// The root's value, or a tracked leaf's adjoint.
    struct Result {
        int leaf;  ///< `absent` for the value.
        Coverage coverage;
    };

    explicit Program(const Expression& expression);

    int first_result() const { return terms; }
    int first_tile() const { return terms + static_cast<int>(results.size()); }

    std::vector<Step> set_up, steps;  ///< Once on each thread, and once for each tile.
    std::vector<Result> results;
    int terms = 0, tiles = 0;
    std::string text;
};

inline constexpr std::size_t tile_bytes = 2048;

/// An array of a run, and the shapes by which it broadcasts if it is not whole.
struct Binding {
    const Tensor* tensor = nullptr;
    const Shape *from = nullptr, *to = nullptr;
};

/// Runs `program` over `size` elements, with one binding for each term and each result. A result that is summed is an
/// f64 tensor, and is overwritten.
void run(const Program& program, DType dtype, Index size, std::span<const Binding> arrays);

}  // namespace ebb::detail
