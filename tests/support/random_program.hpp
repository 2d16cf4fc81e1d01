#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "ebb/core/tensor.hpp"

namespace ebb::testing {

struct ProgramOptions {
    Index size = 12;  ///< About how many elements a matrix has.
    int steps = 20;
    int longest_chain = 3;  ///< One step applies up to this many elementwise functions in a row.
    bool nests = true;      ///< Whether a step may take a gradient.
    DType dtype = f64;
};

/// A function made from a seed, of a matrix [m, n], a vector [n] and a column [m, 1]. It mixes scalars, tensors,
/// broadcasting, indexing, slices, mutation, branches on values, reuse, dead code and nested gradients. Its values stay
/// near 1, and it is differentiable almost everywhere.
class RandomProgram {
public:
    explicit RandomProgram(std::uint64_t seed, ProgramOptions options = {});

    /// Arguments of the right shapes and dtype. Each `draw` gives others.
    std::array<Tensor, 3> arguments(std::uint64_t draw = 0) const;

    /// Three results, as an f64 vector.
    Tensor results(const Tensor& matrix, const Tensor& vector, const Tensor& column) const;

    /// One loss, made of those results.
    Real operator()(const Tensor& matrix, const Tensor& vector, const Tensor& column) const;

    /// The seed and the kinds of the steps, for the message of a failure.
    std::string describe() const;

private:
    std::uint64_t seed_;
    ProgramOptions options_;
    Index rows_, columns_;
};

}  // namespace ebb::testing
