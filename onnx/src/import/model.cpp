#include "ebb/onnx/model.hpp"

#include <fmt/ranges.h>

#include <unordered_map>

#include "files/files.hpp"
#include "import/program.hpp"

namespace ebb {

using namespace detail;
using namespace detail::onnx;

namespace {

/// Calls `visit(initializer, cell)` for each of a graph's, given the two lists that hold them.
void for_each_cell(const Graph& graph, auto& weights, auto& buffers, const auto& visit) {
    std::size_t weight = 0, buffer = 0;
    for (const Initializer& one : graph.initializers) {
        one.role == CellRole::buffer ? visit(one, buffers[buffer++]) : visit(one, weights[weight++]);
    }
}

}  // namespace

OnnxModel load_onnx(const std::filesystem::path& path, const OnnxLoadOptions& options) {
    const FileName file{"load_onnx", path};
    std::set<std::string> lacking;
    Graph graph = read_graph(file, options, lacking);
    prune(graph);
    prepare_operators(graph, lacking);
    if (!lacking.empty()) file.fail("ebb does not support {}", fmt::join(lacking, "; "));

    sort_initializers(graph, options);
    prune(graph);

    OnnxModel model;
    try {
        for (const Initializer& one : graph.initializers) {
            one.role == CellRole::buffer ? model.buffers_.push_back(State(one.value))
                                         : model.weights_.push_back(Param(one.value));
        }
        model.program_ = std::make_shared<const Program>(std::move(graph));
    } catch (const OutOfMemory&) {
        throw;
    } catch (const Error& error) {
        file.fail("a node is damaged: {}", error.what());
    }
    if (model.program_->has_mode()) model.mode_.emplace();
    return model;
}

PoolVector<Tensor> OnnxModel::evaluate(std::span<const Tensor> inputs) const {
    const Graph& graph = program_->graph();
    PoolVector<Tensor> cells;
    cells.reserve(graph.initializers.size());
    for_each_cell(graph, weights_, buffers_,
                  [&](const Initializer&, const CellHandle& cell) { cells.push_back(cell); });
    const bool training = mode_ && mode_->training();
    PoolVector<Tensor> outputs = program_->run(inputs, cells, training);
    for (std::size_t k = 0, buffer = 0; training && k < cells.size(); ++k) {
        if (graph.initializers[k].role != CellRole::buffer) continue;
        State running = buffers_[buffer++];
        running = stop_gradient(cells[k]);
    }
    return outputs;
}

Tensor OnnxModel::operator()(const Tensor& x) const {
    if (inputs().size() != 1 || outputs().size() != 1) {
        fail("OnnxModel: expected a graph of one input and one output, got {} and {}; call run", inputs().size(),
             outputs().size());
    }
    return std::move(evaluate({&x, 1})[0]);
}

std::vector<Tensor> OnnxModel::run(const std::vector<Tensor>& inputs) const {
    const PoolVector<Tensor> outputs = evaluate(inputs);
    return {outputs.begin(), outputs.end()};
}

const std::vector<OnnxValue>& OnnxModel::inputs() const { return program_->graph().inputs; }
const std::vector<OnnxValue>& OnnxModel::outputs() const { return program_->graph().outputs; }

std::vector<std::string> OnnxModel::value_names() const {
    std::vector<std::string> names;
    for (const GraphNode& node : program_->graph().nodes) {
        if (node.op == "Constant" || node.op == "If" || !node.guard.empty()) continue;
        std::copy_if(node.outputs.begin(), node.outputs.end(), std::back_inserter(names),
                     [](const std::string& name) { return !name.empty(); });
    }
    return names;
}

OnnxModel OnnxModel::cut(std::string_view value) const {
    if (const std::vector<std::string> names = value_names();
        std::find(names.begin(), names.end(), value) == names.end()) {
        const std::span last = std::span(names).last(std::min<std::size_t>(names.size(), 8));
        fail("OnnxModel::cut: no value is named '{}'; value_names() lists them, and the last are {}", value,
             fmt::join(last, ", "));
    }
    Graph graph = program_->graph();
    graph.outputs = {{std::string(value), outputs().front().dtype}};
    const std::set<std::string> needed = prune(graph);
    std::erase_if(graph.inputs, [&](const OnnxValue& input) { return !needed.contains(input.name); });

    OnnxModel part;
    for_each_cell(program_->graph(), weights_, buffers_, [&]<class Handle>(const Initializer& one, const Handle& cell) {
        if (!needed.contains(one.name)) return;
        if constexpr (std::is_same_v<Handle, Param>) {
            part.weights_.push_back(cell);
        } else {
            part.buffers_.push_back(cell);
        }
    });
    part.program_ = std::make_shared<const Program>(std::move(graph));
    if (part.program_->has_mode()) part.mode_ = mode_;
    return part;
}

OnnxModel OnnxModel::without_head() const {
    const Graph& graph = program_->graph();
    std::set<std::string> from_input;
    for (const OnnxValue& input : graph.inputs) from_input.insert(input.name);
    const GraphNode* head = nullptr;
    for (const GraphNode& node : graph.nodes) {
        const auto depends = [&](const std::string& name) { return from_input.contains(name); };
        const bool is_layer = node.op == "Gemm" || node.op == "MatMul" || node.op == "Conv";
        if (is_layer && node.inputs.size() > 1 && depends(node.inputs[0]) && !depends(node.inputs[1])) head = &node;
        if (std::any_of(node.inputs.begin(), node.inputs.end(), depends))
            from_input.insert(node.outputs.begin(), node.outputs.end());
        from_input.erase("");
    }
    const auto feeds_head = [&](const OnnxValue& input) { return input.name == head->inputs[0]; };
    if (head == nullptr || std::any_of(graph.inputs.begin(), graph.inputs.end(), feeds_head)) {
        fail("OnnxModel::without_head: expected a Gemm, MatMul or Conv with nodes before it; name a value to cut");
    }
    return cut(head->inputs[0]);
}

std::string OnnxModel::label() const {
    const auto names = [](const std::vector<OnnxValue>& values) {
        std::string text;
        for (const OnnxValue& value : values) text += (text.empty() ? "" : ", ") + value.name;
        return text;
    };
    return fmt::format("OnnxModel{{{} to {}}}", names(inputs()), names(outputs()));
}

void OnnxModel::ebb_walk(Visitor& visitor) {
    for_each_cell(program_->graph(), weights_, buffers_, [&](const Initializer& one, auto& cell) {
        const Visitor::Step step(visitor, one.name);
        // Release 0.1 took some parameters for constants, and trained some buffers.
        visitor.older_role(cell_of(cell), one.may_be_unsaved);
        walk(cell, visitor);
    });
    walk_child(std::string_view("mode"), mode_, visitor);
}

/// A line for each node that reads a weight, by the name of its value. Moving a weight about does not count.
void OnnxModel::ebb_outline(Outline& outline) const {
    std::unordered_map<std::string, std::vector<Param>> made_of;
    for_each_cell(program_->graph(), weights_, buffers_, [&]<class Handle>(const Initializer& one, const Handle& cell) {
        if constexpr (std::is_same_v<Handle, Param>) made_of[one.name] = {cell};
    });
    for (const GraphNode& node : program_->graph().nodes) {
        std::vector<Param> read;
        bool reads_data = false;
        for (const std::string& name : node.inputs) {
            const auto found = made_of.find(name);
            if (found != made_of.end()) read.insert(read.end(), found->second.begin(), found->second.end());
            reads_data |= found == made_of.end() && !name.empty();
        }
        if (!reads_data && read.size() <= 8) {
            for (const std::string& name : node.outputs) made_of[name] = read;
        } else if (!read.empty()) {
            Outline line;
            line.label = node.op;
            line.count(read);
            outline.add(node.outputs[0], std::move(line));
        }
    }
}

}  // namespace ebb
