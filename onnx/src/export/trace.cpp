#include "export/trace.hpp"

#include <unordered_map>

#include "ebb/core/detail/tape/interceptor.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

constexpr Index work_of_an_op = 4096;

/// Follows tensors from op to op by their storage, and hears from the cells which of them are weights.
class GraphTracer final : public Tracer, public Interceptor {
public:
    GraphTracer(Recording& recording, CellNames& names, bool& refused)
        : recording_(recording), names_(names), refused_(refused) {}

    Wire add_input(const Tensor& x) {
        return remember(x, Wire(Term{.kind = Term::Kind::input, .dtype = x.dtype(), .from_input = true}));
    }

    /// A tensor that no op was seen to make is a constant.
    Wire wire_of(const Tensor& x) {
        const auto known = known_.find(&storage_of(x));
        return known != known_.end() ? known->second.second : remember(x, x);
    }

    void see(const char* name, const Attributes& attributes, std::span<const Value> inputs, Value output) override {
        if (name == std::string_view(length_copied)) return add_length_use(name, *output.tensor, 0);
        if (name == std::string_view(length_read)) {
            return add_length_use(length_read, *output.tensor,
                                  output.tensor->shape(std::get<Index>(attributes.listed[0].second)));
        }
        if (std::any_of(inputs.begin(), inputs.end(), [](Value x) { return x.tensor && x.tensor->dtype() == bf16; })) {
            fail("save_onnx: {} reads a bf16 tensor, which is not exported; cast the model to f32 first", name);
        }
        // Such as a custom rule: the ops inside it have been seen already.
        if (output.tensor != nullptr && known_.contains(&storage_of(*output.tensor))) return;
        Applied op = applied(attributes, inputs);
        const auto from_input = [](const Wire& x) { return x && x->from_input; };
        const bool follows_input =
            std::any_of(op.inputs.begin(), op.inputs.end(), from_input) ||
            std::any_of(op.wires.begin(), op.wires.end(), [&](const auto& x) { return from_input(x.second); });
        if (follows_input && output.tensor == nullptr) {
            refuse(
                fmt::format("{} gives a Real that depends on the input, and a graph cannot follow what becomes of it; "
                            "give it axes, so that the result is a tensor",
                            name));
        }
        if (follows_input && recorder.call != nullptr) refuse("it takes a gradient, which has no ONNX form");
        if (output.tensor == nullptr) {
            for (const Value input : inputs) {
                if (input.tensor != nullptr) see_read(storage_of(*input.tensor));
            }
            return;
        }

        op.result = output.tensor->shape();
        op.dtype = output.tensor->dtype();
        const Export* entry = find_export(name);
        const bool is_whole = op.inputs.empty() || op.inputs[0] || name == std::string_view("concat");
        const Wire written = entry != nullptr && is_whole ? entry->write(op) : Wire{};
        if (!written && follows_input) refuse(fmt::format("{} has no ONNX form", name));
        last_op_ = name;
        add_step(name, op, inputs, *output.tensor, length_source(written));
        remember(*output.tensor, written ? written : *output.tensor);  // What is made of weights alone is a constant.
    }

    void see_read(const Storage& storage) override {
        const auto known = known_.find(&storage);
        if (known == known_.end()) return;
        if (!known->second.second->from_input) {
            // The sum of `ones_like(x)` gives a length away as well as `x.size()` does.
            const auto origin = origins_.find(&storage);
            if (origin != origins_.end() && origin->second.filled != 0)
                add_length_use(length_read, known->second.first, origin->second.filled);
            return;
        }
        refuse(fmt::format(
            "it reads numbers out of {}, which depends on the input, so a branch or a Real would be fixed at "
            "the example's; use where, slice or a reduction over axes",
            known->second.second->place));
    }

    Tensor read(const Cell& cell) override {
        Tensor x = Interceptor::read(cell);
        if (cell.is_mode && *in<bool>(x)) refuse("a layer is in train mode; call eval_mode(model) first", &cell);
        if (!cell.is_state && x.size() != 0) names_.try_emplace(&cell, fmt::format("weight_{}", names_.size()));
        const auto name = names_.find(&cell);
        if (name == names_.end() || cell.is_mode || x.size() == 0) return x;
        last_weight_ = name->second;
        // Two cells may hold one tensor, and must stay two weights.
        const auto [own, is_new] = weights_.try_emplace(&cell);
        if (is_new) {
            own->second = adopt(new_view(storage_of(x), x.shape()));
            remember(own->second, Wire(Term{.kind = Term::Kind::weight,
                                            .dtype = x.dtype(),
                                            .name = name->second,
                                            .from_weights = true,
                                            .is_buffer = cell.is_state}));
        }
        return own->second;
    }

    bool write(Cell& cell, const Tensor&) override { refuse("it changes a Param or a State as it runs", &cell); }

    /// In case the model has caught the error.
    void require_no_refusal() const {
        if (refused_) throw Error(refusal_);
    }

private:
    struct Origin {
        std::size_t step;
        Index filled;  ///< The size of the largest tensor from `full` or `arange` that it was computed from.
    };

    void add_step(const char* name, const Applied& op, std::span<const Value> inputs, const Tensor& output,
                  LengthSource lengths) {
        const bool fills = name == std::string_view("full") || name == std::string_view("arange");
        TracedStep step{.op = name,
                        .input = op.shapes.empty() ? Shape{} : op.shape(0),
                        .lengths = output.rank() != 0 ? lengths : LengthSource::none};
        Origin origin{recording_.steps.size(), fills ? output.size() : 0};
        const auto add_source = [&](const Tensor* x) {
            const auto source = x != nullptr ? origins_.find(&storage_of(*x)) : origins_.end();
            if (source == origins_.end()) return;
            step.sources.push_back(source->second.step);
            origin.filled = std::max(origin.filled, source->second.filled);
        };
        for (const Value input : inputs) add_source(input.tensor);
        for (const auto& [key, setting] : op.settings) {
            add_source(std::get_if<Tensor>(&setting));
            if (!std::holds_alternative<Tensor>(setting)) step.settings.emplace(key, setting);
        }
        origins_.emplace(&storage_of(output), origin);
        recording_.steps.push_back(std::move(step));
        recording_.work += work_of_an_op + output.size();
    }

    void add_length_use(const char* op, const Tensor& x, Index length) {
        const auto known = known_.find(&storage_of(x));
        const auto origin = origins_.find(&storage_of(x));
        if (known == known_.end() || (origin == origins_.end() && !known->second.second->from_input)) return;
        TracedStep step{.op = op, .input = {length}};
        if (origin != origins_.end()) step.sources = {origin->second.step};
        recording_.steps.push_back(std::move(step));
    }

    Applied applied(const Attributes& attributes, std::span<const Value> inputs) {
        Applied op;
        for (const Value input : inputs) {
            const Tensor x = input.tensor != nullptr ? *input.tensor : full({}, value(*input.real), f64);
            op.inputs.push_back(x.shape() == Shape{0} ? Wire{} : wire_of(x));
            op.shapes.push_back(x.shape());
        }
        for (const auto& [name, setting] : attributes.listed) {
            op.settings.emplace(name, setting);
            if (const Tensor* x = std::get_if<Tensor>(&setting)) op.wires.emplace(name, wire_of(*x));
        }
        return op;
    }

    Wire remember(const Tensor& x, const Wire& wire) {
        if (wire->place.empty()) {
            wire->shape = x.shape();
            if (!wire->from_input) wire->value = x;
            wire->place = wire->kind == Term::Kind::input ? "an input"
                          : wire->kind == Term::Kind::constant
                              ? fmt::format("a constant {}{}", x.shape(), after_weight())
                              : fmt::format("the result of {}{}", last_op_, after_weight());
        }
        known_.emplace(&storage_of(x), std::pair(x, wire));
        return recording_.seen.emplace_back(wire);
    }

    std::string after_weight() const { return last_weight_.empty() ? "" : fmt::format(" (after {})", last_weight_); }

    [[noreturn]] void refuse(const std::string& problem, const Cell* cell = nullptr) {
        const std::string place = names_.contains(cell)                          ? fmt::format(" (at {})", names_[cell])
                                  : problem.find("(after ") == std::string::npos ? after_weight()
                                                                                 : "";
        refused_ = true;
        refusal_ = fmt::format("cannot export the model{}: {}", place, problem);
        throw Error(refusal_);
    }

    Recording& recording_;
    CellNames& names_;
    bool& refused_;
    std::unordered_map<const Storage*, std::pair<Tensor, Wire>> known_;
    std::unordered_map<const Storage*, Origin> origins_;  ///< Of those that an op made.
    std::unordered_map<const Cell*, Tensor> weights_;
    std::string last_op_, last_weight_, refusal_;
};

}  // namespace

Recording record(const Exported& model, const Tensors& inputs, CellNames& names, bool& refused) {
    Recording recording;
    const Pause pause;
    GraphTracer watcher(recording, names, refused);
    Tensors own;
    for (const Tensor& x : inputs) recording.inputs.push_back(watcher.add_input(own.emplace_back(duplicate(x))));
    recording.results = model.forward(own);
    watcher.require_no_refusal();
    for (const Tensor& y : recording.results) recording.outputs.push_back(watcher.wire_of(y));
    return recording;
}

}  // namespace ebb::detail::onnx
