#pragma once

#include <string>
#include <string_view>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The equation of an `einsum`, checked against its operands. Each axis has a label: its letter, or under an ellipsis
/// a digit, which counts from the right.
class Equation {
public:
    /// Throws, saying what is wrong.
    Equation(std::string_view text, std::span<const Tensor> operands);

    Index length(char label) const { return lengths_[static_cast<unsigned char>(label)]; }

    /// Throws for more labels than a tensor has axes.
    Shape shape(std::string_view labels) const;

    PoolVector<std::string> inputs;
    std::string output;

private:
    void read_input(std::string_view term, const Shape& shape);
    void read_output(std::string_view term);
    void infer_output();
    /// The labels of `term`, with `ellipsis` in the place of its "...".
    std::string labels_of(std::string_view term, std::string_view ellipsis) const;
    Index uses(char label) const;
    [[noreturn]] void refuse(const std::string& problem) const;

    std::string_view text_;
    std::string_view widest_ellipsis_;
    std::array<Index, 128> lengths_{};
};

}  // namespace ebb::detail
