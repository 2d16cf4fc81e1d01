#pragma once

// A model works out its sizes in plain integers, which no tracer sees. So it is run at several sizes, and each number
// that changes is explained by the lengths of the values before it.

#include "ebb/core/detail/base/function_ref.hpp"
#include "graph.hpp"

namespace ebb::detail::onnx {

/// Adds nodes to a graph, and names their values.
class GraphBuilder {
public:
    std::string add(std::string op, std::vector<std::string> inputs, NodeAttributes attributes = {});
    /// Small ones are stored once.
    std::string constant(const Tensor& x);

    Graph graph;

private:
    std::map<std::string, std::string> constants_;
};

/// A number in each of the runs.
using Series = std::vector<Index>;

inline bool varies(const Series& series) {
    return std::count(series.begin(), series.end(), series[0]) != std::ssize(series);
}

class Sizes {
public:
    explicit Sizes(GraphBuilder& builder) : builder_(builder) {}

    /// Says that an axis of a value has these lengths.
    void learn(const Series& lengths, const std::string& value, Index axis);

    /// A value that is `series`, as an i64 vector of one element: a length, or the sum, difference or product of two,
    /// scaled and shifted. Nothing if none is.
    std::optional<std::string> express(const Series& series);

private:
    struct Length {
        Series series;
        std::string value;
        Index axis;
    };

    std::string length_of(const Length& length);
    std::string number(Index whole) { return builder_.constant(tensor({whole}, i64)); }
    std::optional<std::string> scaled(const Series& target, const Series& base, FunctionRef<std::string()> value);

    GraphBuilder& builder_;
    std::vector<Length> lengths_;
    std::map<Series, std::string> expressed_;
};

}  // namespace ebb::detail::onnx
