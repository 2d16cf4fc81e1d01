#pragma once

#include <ebb/ebb.hpp>
#include <ebb/onnx.hpp>
#include <functional>

using Tensors = std::vector<ebb::Tensor>;

/// A model to export.
struct Subject {
    std::string name;
    /// The operators that its file must have, with spaces between.
    std::string operators;
    std::function<Tensors(const Tensors&)> model;
    /// The inputs for a batch size and a length.
    std::function<Tensors(ebb::Index, ebb::Index)> inputs;
    ebb::OnnxOptions options{};
};

/// Between them they have every built-in layer, and every op with an ONNX form.
std::vector<Subject> subjects();
