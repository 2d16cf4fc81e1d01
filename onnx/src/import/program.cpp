#include "import/program.hpp"

#include <unordered_map>

namespace ebb::detail::onnx {
namespace {

bool updates_statistics(const GraphNode& node) { return node.op == "BatchNormalization" && node.outputs.size() > 2; }

std::string spelled_shape(const OnnxValue& port, const Shape& shape) {
    std::string text;
    for (int axis = 0; axis < shape.rank(); ++axis) {
        const std::string free = port.axes[axis].empty() ? "any" : port.axes[axis];
        text += (axis == 0 ? "" : ", ") + (shape[axis] < 0 ? free : std::to_string(shape[axis]));
    }
    return "[" + text + "]";
}

}  // namespace

Program::Program(Graph graph) : graph_(std::move(graph)) {
    for (Initializer& cell : graph_.initializers) cell.value = zeros({0}, cell.value.dtype());
    fused_ = graph_;
    fuse(fused_);
    const std::set<std::string> needed = prune(fused_);

    std::unordered_map<std::string, Position> positions;
    for (const OnnxValue& input : graph_.inputs) positions[input.name] = count_++;
    for (const Initializer& cell : graph_.initializers) positions[cell.name] = count_++;
    const auto position_of = [&](const std::string& name) { return name.empty() ? none : positions.at(name); };
    for (const GraphNode& node : fused_.nodes) {
        Step step{&node, find_import(node.op), position_of(node.guard)};
        for (const std::string& name : node.inputs) step.inputs.push_back(position_of(name));
        for (const std::string& name : node.outputs) {
            step.outputs.push_back(needed.contains(name) || updates_statistics(node) ? positions[name] = count_++
                                                                                     : none);
        }
        if (node.op == "Constant") step.constant = step.entry->run(Run(node, fused_.opset, {}, {}, {}));
        has_mode_ |= updates_statistics(node) || (node.op == "Dropout" && node.inputs.size() > 2);
        steps_.push_back(std::move(step));
    }

    // Each value is let go after its last reader, so that only what the gradient needs is held.
    std::vector<bool> read_later(count_);
    for (const OnnxValue& output : fused_.outputs) read_later[outputs_.emplace_back(positions.at(output.name))] = true;
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
        if (step->guard != none) read_later[step->guard] = true;
        for (const Position input : step->inputs) {
            if (input == none || read_later[input]) continue;
            read_later[step->last_reads.emplace_back(input)] = true;
        }
    }
}

Conditions Program::conditions_for(std::span<const Tensor> inputs, std::span<const Tensor> cells) const {
    if (inputs.size() != graph_.inputs.size()) {
        fail("OnnxModel: expected {} inputs, got {}", graph_.inputs.size(), inputs.size());
    }
    Conditions how;
    if (!cells.empty() && cells[0].dtype() != graph_.initializers[0].value.dtype()) how.floating = cells[0].dtype();
    for (std::size_t k = 0; k < inputs.size(); ++k) {
        const OnnxValue& port = graph_.inputs[k];
        const Tensor& x = inputs[k];
        const DType dtype = is_floating(port.dtype) ? how.floating.value_or(port.dtype) : port.dtype;
        const Shape expected = port.shape.value_or(x.shape());
        bool fits = x.dtype() == dtype && x.rank() == expected.rank();
        for (int axis = 0; fits && axis < x.rank(); ++axis) {
            if (k == 0 && axis == 0 && expected[0] > 0 && x.shape(0) > 0 && x.shape(0) % expected[0] == 0) {
                how.fixed_batch = expected[0];
                how.batch = x.shape(0);
            }
            const bool is_batch = axis == 0 && expected[0] == how.fixed_batch;
            fits = expected[axis] < 0 || x.shape(axis) == (is_batch ? how.batch : expected[axis]);
        }
        if (fits) continue;
        fail("OnnxModel: expected the input '{}' to be {}{}, got {} {}", port.name, dtype,
             port.shape ? " " + spelled_shape(port, expected) : "", x.dtype(), x.shape());
    }
    return how;
}

PoolVector<Tensor> Program::run(std::span<const Tensor> inputs, std::span<Tensor> cells, bool training) const {
    Conditions how = conditions_for(inputs, cells);
    how.training = training;
    if (how.batch == how.fixed_batch || stretches(inputs, cells, how)) return run_whole(inputs, cells, how);
    return run_in_slices(inputs, cells, how);
}

PoolVector<Tensor> Program::run_whole(std::span<const Tensor> inputs, std::span<Tensor> cells,
                                      const Conditions& how) const {
    PoolVector<const Tensor*> values(count_);
    PoolVector<std::optional<Tensor>> made(count_);
    for (std::size_t k = 0; k < inputs.size(); ++k) values[k] = &inputs[k];
    for (std::size_t k = 0; k < cells.size(); ++k) values[inputs.size() + k] = &cells[k];

    PoolVector<const Tensor*> operands;
    PoolVector<std::optional<Tensor>*> results;
    for (const Step& step : steps_) {
        if (step.guard != none && values[step.guard] == nullptr) continue;
        if (step.constant && !how.floating && step.outputs[0] != none) {
            values[step.outputs[0]] = &*step.constant;
            continue;
        }
        operands.clear();
        results.clear();
        for (const Position input : step.inputs) operands.push_back(input != none ? values[input] : nullptr);
        for (const Position output : step.outputs) results.push_back(output != none ? &made[output] : nullptr);
        try {
            const Run run(*step.node, fused_.opset, how, operands, results);
            run.give(0, step.entry->run(run));
        } catch (const OutOfMemory&) {
            throw;
        } catch (const Error& error) {
            const std::string_view op = step.node->op;
            fail("OnnxModel: {} '{}': {}", op.substr(op.starts_with("ebb.") ? 4 : 0), step.node->outputs[0],
                 error.what());
        }
        for (const Position output : step.outputs) {
            if (output != none && made[output]) values[output] = &*made[output];
        }
        for (std::size_t k = 1; how.training && updates_statistics(*step.node) && k <= 2; ++k) {
            const Position cell = step.inputs[2 + k] - inputs.size();
            if (cell < cells.size() && graph_.initializers[cell].is_statistic) cells[cell] = *values[step.outputs[k]];
        }
        for (const Position input : step.last_reads) made[input].reset();
    }

    PoolVector<Tensor> outputs;
    for (const Position output : outputs_) {
        if (values[output] == nullptr)
            fail("OnnxModel: no node gave the output '{}'", graph_.outputs[outputs.size()].name);
        outputs.push_back(*values[output]);
    }
    return outputs;
}

PoolVector<Tensor> Program::run_in_slices(std::span<const Tensor> inputs, std::span<Tensor> cells,
                                          Conditions how) const {
    const Index whole = std::exchange(how.batch, how.fixed_batch);
    PoolVector<PoolVector<Tensor>> parts(outputs_.size());
    for (Index begin = 0; begin < whole; begin += how.batch) {
        PoolVector<Tensor> rows(inputs.begin(), inputs.end());
        for (std::size_t k = 0; k < rows.size(); ++k) {
            const Shape declared = graph_.inputs[k].shape.value_or(Shape{});
            if (!declared.empty() && declared[0] == how.batch) rows[k] = slice(rows[k], 0, begin, begin + how.batch);
        }
        const PoolVector<Tensor> outputs = run_whole(rows, cells, how);
        for (std::size_t k = 0; k < outputs.size(); ++k) {
            if (outputs[k].rank() == 0 || outputs[k].shape(0) != how.batch) {
                fail("OnnxModel: expected the batch of {} that the file fixes, got {}; export it with a free axis",
                     how.batch, whole);
            }
            parts[k].push_back(outputs[k]);
        }
    }
    PoolVector<Tensor> outputs;
    for (const PoolVector<Tensor>& pieces : parts) outputs.push_back(concat(pieces));
    return outputs;
}

/// Most files that fix their batch size do so only in a `Reshape` or two. Whether this is one is seen on the first
/// batch.
bool Program::stretches(std::span<const Tensor> inputs, std::span<Tensor> cells, Conditions how) const {
    how.training = false;
    std::call_once(tried_stretching_, [&] {
        const Pause pause;
        const Untraced untraced;
        // Samples that were all alike would hide any mixing.
        Rng rng;
        PoolVector<Tensor> varied;
        for (const Tensor& x : inputs)
            varied.push_back(is_floating(x.dtype()) ? x + uniform(x.shape(), x.dtype(), rng) : x);
        const PoolVector<Tensor> sliced = run_in_slices(varied, cells, how);
        try {
            const PoolVector<Tensor> whole = run_whole(varied, cells, how);
            stretches_ = std::equal(whole.begin(), whole.end(), sliced.begin(), agree);
        } catch (const Error&) {
            stretches_ = false;
        }
    });
    return stretches_;
}

bool agree(const Tensor& a, const Tensor& b) {
    if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
    if (!is_floating(a.dtype()) || a.size() == 0) return identical(a, b);
    // Attributes are f32, also in a graph of f64.
    const Real allowed = (a.dtype() == f32 ? 1e-3 : 1e-5) * max(where(isfinite(b), abs(b), 0));
    return all_true((a == b) | (isnan(a) & isnan(b)) | (abs(a - b) <= allowed));
}

}  // namespace ebb::detail::onnx
