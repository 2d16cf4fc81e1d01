#pragma once

// The limits of the free axes for which a graph is not right by construction: finding them, and putting them in the
// file.

#include "export/trace.hpp"

namespace ebb::detail::onnx {

/// A length for each of some free axes, by name.
using FreeLengths = std::map<std::string, Index>;

/// What tracing the model at one set of lengths has shown.
struct Trial {
    enum class Verdict : unsigned char { same, rejected_by_model, differs };

    Verdict verdict;
    Index work;  ///< As in a `Recording`.
};

/// Traces at every combination of lengths from 1 up, for the axes of `examples`. Gives the length up to which each is
/// proved, which is at least the example's, or else the one that is `stated`. Throws if the graph differs from the
/// model below that, and if there is too much to trace. `work` is that of a run at the examples.
FreeLengths find_limits(const FreeLengths& examples, const FreeLengths& stated, Index work,
                        FunctionRef<Trial(const FreeLengths&)> trace);

/// Adds nodes that fail, under a name that says why, if an axis of an input is longer than its limit.
void add_guards(Graph& graph, const FreeLengths& limits);

}  // namespace ebb::detail::onnx
