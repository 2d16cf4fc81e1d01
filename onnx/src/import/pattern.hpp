#pragma once

// Finding expressions in a graph.

#include <unordered_map>

#include "graph.hpp"

namespace ebb::detail::onnx {

/// A node with its inputs; a constant of one element; or any value. What has a label is reported by it, and a label
/// that stands twice stands for one value.
struct Pattern {
    Pattern(double near) : number(near) {}
    Pattern(const char* name) : label(name) {}
    Pattern(const char* kind, std::vector<Pattern> operands, const char* name = "")
        : op(kind), inputs(std::move(operands)), label(name) {}

    std::string_view op;
    std::vector<Pattern> inputs;  ///< Those of `Add` and `Mul` match in either order. A node may have more.
    std::optional<double> number;
    std::string_view label;
};

inline Pattern operator+(Pattern a, Pattern b) { return {"Add", {std::move(a), std::move(b)}}; }
inline Pattern operator*(Pattern a, Pattern b) { return {"Mul", {std::move(a), std::move(b)}}; }
inline Pattern operator/(Pattern a, Pattern b) { return {"Div", {std::move(a), std::move(b)}}; }

/// The value that each label stands for.
using Found = std::map<std::string_view, std::string>;

/// What is known of a graph's values. Its nodes may change, but not move.
class Values {
public:
    explicit Values(const Graph& graph);

    /// Null for an input or a weight.
    const GraphNode* producer(const std::string& name) const;
    /// Null unless it is a `Constant`'s tensor.
    const Tensor* constant(const std::string& name) const;
    /// Whether one node reads it, once.
    bool is_read_once(const std::string& name) const;

    /// Adds to `found` only if it matches.
    bool match(const Pattern& pattern, const std::string& name, Found& found) const;

private:
    std::unordered_map<std::string, const GraphNode*> producers_;
    std::unordered_map<std::string, int> readers_;
};

}  // namespace ebb::detail::onnx
