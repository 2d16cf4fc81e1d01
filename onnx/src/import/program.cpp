#include "import/program.hpp"

#include <unordered_map>

#include "import/lengths.hpp"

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

std::string spelled_node(const GraphNode& node) {
    return fmt::format("{} '{}'", node.op.substr(node.op.starts_with("ebb.") ? 4 : 0), node.outputs[0]);
}

[[noreturn]] void refuse_batch(BatchSizes batch, const std::string& reason) {
    fail(
        "OnnxModel: expected a first axis of {}, which the file fixes, got {}, and {}; export it with a free axis, or "
        "run it on {} at a time",
        batch.fixed, batch.given, reason, batch.fixed);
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

BatchSizes Program::batch_of(std::span<const Tensor> inputs, const Conditions& how) const {
    if (inputs.size() != graph_.inputs.size()) {
        fail("OnnxModel: expected {} inputs, got {}", graph_.inputs.size(), inputs.size());
    }
    BatchSizes batch;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
        const OnnxValue& port = graph_.inputs[k];
        const Tensor& x = inputs[k];
        const DType dtype = is_floating(port.dtype) ? how.floating.value_or(port.dtype) : port.dtype;
        const Shape expected = port.shape.value_or(x.shape());
        bool fits = x.dtype() == dtype && x.rank() == expected.rank();
        for (int axis = 0; fits && axis < x.rank(); ++axis) {
            if (k == 0 && axis == 0 && expected[0] > 0 && x.shape(0) > 0 && x.shape(0) % expected[0] == 0) {
                batch = {expected[0], x.shape(0)};
            }
            const bool is_batch = axis == 0 && expected[0] == batch.fixed;
            fits = expected[axis] < 0 || x.shape(axis) == (is_batch ? batch.given : expected[axis]);
        }
        if (fits) continue;
        fail("OnnxModel: expected the input '{}' to be {}{}, got {} {}", port.name, dtype,
             port.shape ? " " + spelled_shape(port, expected) : "", x.dtype(), x.shape());
    }
    return batch;
}

PoolVector<Tensor> Program::run(std::span<const Tensor> inputs, std::span<Tensor> cells, bool training) const {
    Conditions how{.training = training};
    if (!cells.empty() && cells[0].dtype() != graph_.initializers[0].value.dtype()) how.floating = cells[0].dtype();
    const BatchSizes batch = batch_of(inputs, how);
    const bool multiplied = batch.given != batch.fixed;
    PoolVector<Rows> rows(multiplied ? count_ : 0), operand_rows;
    for (std::size_t k = 0; multiplied && k < inputs.size(); ++k) {
        const Shape declared = graph_.inputs[k].shape.value_or(Shape{});
        if (!declared.empty() && declared[0] == batch.fixed) rows[k] = RowAxis{-declared.rank()};
    }
    std::optional<LengthReporter> lengths;
    if (is_tracing()) lengths.emplace();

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
            if (lengths) lengths->report(run, step.entry->run);
            std::optional<BatchedNode> batched;
            if (multiplied) {
                operand_rows.clear();
                for (const Position input : step.inputs) operand_rows.push_back(input != none ? rows[input] : Rows{});
                batched.emplace(run, batch, operands, operand_rows);
                for (std::size_t k = 0; k < step.outputs.size(); ++k) {
                    if (step.outputs[k] != none) rows[step.outputs[k]] = batched->rows_of_output(k);
                }
            }
            run.give(0, step.entry->run(run));
        } catch (const MixesRows&) {
            refuse_batch(batch, spelled_node(*step.node) + " is not known to keep the rows apart");
        } catch (const OutOfMemory&) {
            throw;
        } catch (const Error& error) {
            fail("OnnxModel: {}: {}", spelled_node(*step.node), error.what());
        }
        for (const Position output : step.outputs) {
            if (output != none && made[output]) values[output] = &*made[output];
        }
        for (std::size_t k = 1; how.training && updates_statistics(*step.node) && k <= 2; ++k) {
            const Position cell = step.inputs[2 + k] - inputs.size();
            if (cell < cells.size() && graph_.initializers[cell].role == CellRole::buffer)
                cells[cell] = *values[step.outputs[k]];
        }
        for (const Position input : step.last_reads) made[input].reset();
    }

    PoolVector<Tensor> outputs;
    for (const Position output : outputs_) {
        if (values[output] == nullptr)
            fail("OnnxModel: no node gave the output '{}'", graph_.outputs[outputs.size()].name);
        if (lengths) lengths->report_output(graph_.outputs[outputs.size()].name);
        outputs.push_back(*values[output]);
    }
    if (multiplied) require_rows(outputs, rows, batch);
    return outputs;
}

void Program::require_rows(std::span<const Tensor> outputs, std::span<const Rows> rows, BatchSizes batch) const {
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        const Rows& own = rows[outputs_[k]];
        if (own && outputs[k].shape(own->axis) == batch.given) continue;
        refuse_batch(batch, fmt::format("the output '{}' has no axis of rows", graph_.outputs[k].name));
    }
}

}  // namespace ebb::detail::onnx
