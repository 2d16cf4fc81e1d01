#pragma once

// Whether a graph that was traced at a few lengths of an axis is right at all of them.

#include "export/wire.hpp"

namespace ebb::detail::onnx {

/// The op that a tracer is shown when an imported graph makes a tensor's lengths part of another's shape.
inline constexpr const char* length_copied = "length copied";

/// Where the ONNX form of an op gets the lengths that it needs.
enum class LengthSource : unsigned char {
    none,
    numbers,  ///< They are written down, as the shape of a `Reshape` is, and so have to be told from the runs.
    graph     ///< It takes the `Shape` of its input.
};

/// Of the nodes of `wire` that no earlier op has written.
LengthSource length_source(const Wire& wire);

/// One op of a run.
struct TracedStep {
    std::string op;
    std::vector<std::size_t> sources{};  ///< The earlier steps that gave its inputs.
    Shape input{};                       ///< Of the first. For a `length_read`, only that length.
    LengthSource lengths = LengthSource::none;
    std::map<std::string_view, Attributes::Setting> settings{};  ///< Other than tensors.
};

using TracedSteps = std::vector<TracedStep>;

/// `runs` differ in the length of one free axis alone. True if no code but ebb's has read a length that depends on it,
/// and each op's ONNX form is by construction the same at every length.
bool holds_at_any_length(const std::vector<const TracedSteps*>& runs);

}  // namespace ebb::detail::onnx
