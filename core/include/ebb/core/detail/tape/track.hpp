#pragma once

// The nodes of the tape, and what their rules see of the sweep. Ops reach them through `apply`.

#include <array>
#include <atomic>
#include <new>
#include <span>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

class Backward;
class Sweep;

/// Where an adjoint goes.
struct Operand {
    Slot slot = 0;
    bool scalar = false;
    double scale = 0;
};

/// A tensor or a `Real` that someone else holds.
struct Value {
    Value() = default;
    Value(const Tensor& x) : tensor(&x) {}
    Value(const Real& x) : real(&x) {}

    const Tensor* tensor = nullptr;
    const Real* real = nullptr;
};

/// Records that a tensor is made of the elements in its table. Throws if it was lost with a branch.
[[gnu::cold]] void stack_elements(Slot variable);

[[gnu::always_inline]] inline Operand operand(const Tensor& x) {
    const Slot slot = slot_of(id_of(x));
    if (slot != 0 && recorder.variables[slot].latest != Latest::in_tensor) stack_elements(slot);
    return {slot, false, 1};
}
inline Operand operand(const Real& x) { return {slot_of(link_of(x).id), true, link_of(x).scale}; }
inline Operand operand(Value x) { return x.tensor != nullptr ? operand(*x.tensor) : operand(*x.real); }

[[gnu::always_inline]] inline bool any_tracked(std::span<const Operand> operands) {
    Slot any = 0;
    for (const Operand& one : operands) any |= one.slot;
    return any != 0;
}

/// A step on the tape. Its operands follow it in memory, and then what its rule keeps.
struct Node {
    enum class Kind : unsigned char {
        tensor,    ///< It made the tensor `output`.
        scalar,    ///< Its output is a `Real`.
        update,    ///< It changed the tensor `output` in place.
        elements,  ///< It gave the elements of its operand a block of scalar slots, from `output` on.
    };

    std::span<const Operand> operands() const { return {reinterpret_cast<const Operand*>(this + 1), operand_count}; }
    std::span<Operand> operands() { return {reinterpret_cast<Operand*>(this + 1), operand_count}; }
    void* kept() const { return const_cast<Operand*>(operands().data() + operand_count); }

    const char* name = nullptr;  ///< It must live for ever.
    void (*run)(void* kept, Backward& back, void* adjoint) = nullptr;
    void (*destroy)(void* kept) = nullptr;
    std::size_t operand_count = 0;
    Slot output = 0;
    Kind kind = Kind::tensor;
};

/// What a rule sees of the backward sweep. Operands are numbered as the op's inputs were.
class Backward {
public:
    Backward(Sweep& sweep, const Node& node, Slot first_scalar, Slot first_variable)
        : sweep_(sweep),
          operands_(node.operands().data()),
          first_scalar_(first_scalar),
          first_variable_(first_variable) {}

    /// Whether anyone wants the adjoint of operand `k`.
    bool needs(std::size_t k) const {
        return operands_[k].slot >= (operands_[k].scalar ? first_scalar_ : first_variable_);
    }

    /// Adds to the adjoint of operand `k`, if it is needed. A tensor has the operand's size and dtype, in any shape.
    void add(std::size_t k, Tensor&& contribution);
    void add(std::size_t k, const Tensor& contribution);
    void add(std::size_t k, const Real& contribution);

    /// Adds element `k` of `contributions` to the adjoint of operand `k`, for each of the operands. All are `Real`s.
    void add_elements(const Tensor& contributions);

    /// The adjoint so far of the needed tensor operand `k`, zeros at first, in some shape of the right size: for a
    /// rule that touches a small part of it.
    Tensor& total(std::size_t k);

    /// Whether that adjoint has its elements already, so that adding to a part of it costs no more than the part.
    bool has_total(std::size_t k) const;

    /// A tensor like operand `k`, for a kernel to fill.
    Tensor blank(std::size_t k) const;

    /// Whether the rule itself is being differentiated.
    static bool recording() { return recorder.tape != nullptr; }

    /// Whether no sweep will follow this one, so that the rule may give away what it has saved.
    bool is_last() const;

private:
    Sweep& sweep_;
    const Operand* operands_;
    Slot first_scalar_, first_variable_;
};

/// Appends a node with room for `operand_count` operands and `kept_bytes`, and gives `output` its id.
Node& open_node(const char* name, Tensor& output, std::size_t operand_count, std::size_t kept_bytes);
Node& open_node(const char* name, Real& output, std::size_t operand_count, std::size_t kept_bytes);

/// This is inlined, since an op knows how many operands it has, and of which kinds.
[[gnu::always_inline]] inline Node& with_operands(Node& node, std::span<const Operand> operands) {
    auto* copy = reinterpret_cast<Operand*>(&node + 1);
#pragma GCC unroll 3
    for (std::size_t k = 0; k != operands.size(); ++k) {
        ::new (copy + k) Operand{operands[k].slot, operands[k].scalar, operands[k].scale};
    }
    return node;
}

template <class Output>
[[gnu::always_inline]] inline Node& append_node(const char* name, Output& output, std::span<const Operand> operands,
                                                std::size_t kept_bytes) {
    return with_operands(open_node(name, output, operands.size(), kept_bytes), operands);
}

/// Readies `x` to be changed in place from `source`: afterwards nobody else sees its elements. Gives a node if either
/// is tracked. Its rule gets the adjoint of `x` after the change, in some shape of the right size, and must leave in
/// it the adjoint from before.
Node* append_update(const char* name, Tensor& x, const Tensor& source, std::size_t kept_bytes);

/// Moves `rule` into the node's room. `rule.backward(Backward&, Adjoint& dy)` may move from `dy`, which has the
/// output's shape. It may run many times, and on several threads at once, so it is const. If there is a
/// `backward_in_ops`, that runs in its place while the sweep is itself recorded.
template <class Adjoint, class Rule>
[[gnu::always_inline]] inline Rule& give_rule(Node& node, Rule& rule) {
    static_assert(alignof(Rule) <= alignof(double));
    Rule& kept = *::new (node.kept()) Rule(std::move(rule));
    node.run = [](void* self, Backward& back, void* adjoint) {
        const Rule& own = *static_cast<const Rule*>(self);
        Adjoint& dy = *static_cast<Adjoint*>(adjoint);
        if constexpr (requires { own.backward_in_ops(back, dy); }) {
            if (Backward::recording()) return own.backward_in_ops(back, dy);
        }
        own.backward(back, dy);
    };
    if constexpr (!std::is_trivially_destructible_v<Rule>) {
        node.destroy = [](void* self) { static_cast<Rule*>(self)->~Rule(); };
    }
    return kept;
}

/// Records that `output` was computed from `operands`, if one of them is tracked. For the tape's own steps.
template <class Output, class Rule>
void record(const char* name, Output& output, std::span<const Operand> operands, Rule rule) {
    if (any_tracked(operands)) give_rule<Output>(append_node(name, output, operands, sizeof(Rule)), rule);
}

/// The rule of a step whose output is its first operand, for all that a derivative can tell.
struct HandOn {
    void backward(Backward& back, auto& dy) const { back.add(0, std::move(dy)); }
};

/// The rule of a tensor that is made of its scalar operands.
struct ToElements {
    void backward(Backward& back, const Tensor& dy) const { back.add_elements(dy); }
};

/// The rule of a sum of two tensors.
struct ToBoth {
    void backward(Backward& back, Tensor& dy) const {
        back.add(0, dy);
        back.add(1, std::move(dy));
    }
};

/// Counts the NaN check, if it is on, and the tracers of all threads: an op looks at nothing else unless there is one.
extern std::atomic<int> observers;
extern std::atomic<bool> nan_check_on;

/// If the NaN check is on, throws where `op` made its output worse than its inputs were.
void check_health(const char* op, Value output, std::span<const Value> inputs);

/// Whether a gradient is being taken inside another, so that a fused op with first derivatives only should give way to
/// its formula in ordinary ops.
inline bool is_nested() { return recorder.nested != 0; }

}  // namespace ebb::detail
