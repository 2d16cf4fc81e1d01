#pragma once

// Which axes pass through an operator untouched, in the letters of an einsum.

#include "import/run.hpp"

namespace ebb::detail::onnx {

/// Each operand has a letter for each axis, counted from its last. The part of an output at one index of a letter is
/// computed from the inputs' parts at that index alone, and in the same way at every index. An axis that the operator
/// works along has `mixed`, or no letter.
struct Signature {
    static constexpr char mixed = '-';

    /// Of an axis that is counted from the end, so negative.
    char letter(std::size_t input, int axis) const {
        return input < inputs.size() && -axis <= std::ssize(inputs[input]) ? inputs[input].end()[axis] : mixed;
    }

    std::vector<std::string> inputs;
    std::vector<std::string> outputs;  ///< The last stands for all further ones.
    bool broadcasts = false;           ///< An input may have the length 1 where another is longer.
};

/// Nothing for an operator, or a use of one, of which this is not known.
std::optional<Signature> signature_of(const Run& x);

}  // namespace ebb::detail::onnx
