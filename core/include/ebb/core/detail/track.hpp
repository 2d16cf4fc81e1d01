#pragma once

// How an op joins the tape. It checks its arguments, runs its kernel, and then gives its rule:
//
//     Tensor y = kernel(a, b);
//     if (auto node = track("name", y, a, b)) {
//         node.rule([a, b](Backward& back, const Tensor& dy) {
//             if (back.needs(0)) back.add(0, dy * b);
//             if (back.needs(1)) back.add(1, dy * a);
//         });
//     }
//     return y;
//
// A rule written with ops is differentiable in turn: under an outer gradient those ops are recorded, and otherwise
// they just run. A rule with a kernel of its own takes that path when `back.recording()`, or marks what its kernel made
// with `track(name, dx, dy, a, b).no_higher_rule()`.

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

inline Operand operand(const Tensor& x) { return {slot_of(id_of(x)), false, 1}; }
inline Operand operand(const Real& x) { return {slot_of(link_of(x).id), true, link_of(x).scale}; }

/// An op on the tape.
struct Node {
    enum class Kind : unsigned char {
        tensor,    ///< Its output is a new tensor.
        scalar,    ///< Its output is a `Real`.
        update,    ///< It changed the tensor `output` in place.
        elements,  ///< It gave the elements of its operand a block of scalar slots, from `output` on.
    };

    const char* name = nullptr;
    Kind kind = Kind::tensor;
    Slot output = 0;
    std::span<const Operand> operands;
    void* closure = nullptr;
    void (*run)(void* closure, Backward& back, void* adjoint) = nullptr;
    void (*destroy)(void* closure) = nullptr;
};

/// What a rule sees of the backward sweep. Operands are numbered as they were given to `track`.
class Backward {
public:
    Backward(Sweep& sweep, const Node& node) : sweep_(sweep), node_(node) {}

    /// Whether anyone wants the adjoint of operand `k`.
    bool needs(std::size_t k) const;

    /// Adds to the adjoint of operand `k`, if it is needed. A tensor has the operand's size and dtype, in any shape.
    void add(std::size_t k, Tensor contribution);
    void add(std::size_t k, const Real& contribution);

    /// The adjoint so far of the needed tensor operand `k`, zeros at first, in some shape of the right size: for a
    /// rule that touches a small part of it.
    Tensor& total(std::size_t k);

    /// Whether the rule itself is being differentiated.
    static bool recording() { return recorder.tape != nullptr; }

    Sweep& sweep() const { return sweep_; }

private:
    Sweep& sweep_;
    const Node& node_;
};

void* allocate_closure(std::size_t bytes);

/// A node that waits for its rule; false if no operand was tracked. `Adjoint` is the type of its output.
template <class Adjoint>
class NewNode {
public:
    explicit NewNode(Node* node) : node_(node) {}

    explicit operator bool() const { return node_ != nullptr; }

    /// Whether operand `k` is tracked, so that the rule saves only what it will use.
    bool needs(std::size_t k) const { return node_->operands[k].slot != 0; }

    /// `rule(Backward&, Adjoint& dy)` may move from `dy`, which has the output's shape. It may run many times, and on
    /// several threads at once, so it must not change what it captured.
    template <class Rule>
    void rule(Rule rule) {
        static_assert(alignof(Rule) <= alignof(double));
        node_->closure = ::new (allocate_closure(sizeof(Rule))) Rule(std::move(rule));
        node_->run = [](void* closure, Backward& back, void* adjoint) {
            (*static_cast<const Rule*>(closure))(back, *static_cast<Adjoint*>(adjoint));
        };
        if constexpr (!std::is_trivially_destructible_v<Rule>) {
            node_->destroy = [](void* closure) { static_cast<Rule*>(closure)->~Rule(); };
        }
    }

    /// Makes a sweep that reaches the node throw, and name it. Does nothing if no operand was tracked.
    void no_higher_rule() {
        if (node_ == nullptr) return;
        rule([name = node_->name](Backward&, Adjoint&) {
            fail("{}: this op has no rule for a derivative of its derivative", name);
        });
    }

private:
    Node* node_;
};

/// Appends a node and gives `output` its id. `name` must live for ever.
Node* append_node(const char* name, Tensor& output, std::span<const Operand> operands);
Node* append_node(const char* name, Real& output, std::span<const Operand> operands);

extern std::atomic<bool> nan_check_on;

enum class Health : unsigned char { finite, infinite, nan };
Health health(const Tensor& x);
Health health(const Real& x);

/// Throws if `op` made its output worse than its operands were.
void check_health(const char* op, Health output, std::initializer_list<Health> operands);

/// For an op with any number of operands.
template <class Output>
NewNode<Output> track_all(const char* name, Output& output, std::span<const Operand> operands) {
    for (const Operand& one : operands) {
        if (one.slot != 0) return NewNode<Output>(append_node(name, output, operands));
    }
    return NewNode<Output>(nullptr);
}

/// Records that `output`, a new f32 or f64 tensor or a `Real`, was computed from `operands`: tensors and `Real`s.
template <class Output, class... Operands>
NewNode<Output> track(const char* name, Output& output, const Operands&... operands) {
    if (nan_check_on.load(std::memory_order_relaxed) && !recorder.paused) [[unlikely]] {
        check_health(name, health(output), {health(operands)...});
    }
    const std::array<Operand, sizeof...(Operands)> all{operand(operands)...};
    return track_all(name, output, all);
}

/// Readies `x` to be changed in place from `source`: afterwards nobody else sees its elements. The rule gets the
/// adjoint of `x` after the change, in some shape of the right size, and must leave in it the adjoint from before.
NewNode<Tensor> track_update(const char* name, Tensor& x, const Tensor& source);

/// Whether a gradient is being taken inside another, so that a fused op with first derivatives only should give way to
/// its formula in ordinary ops.
inline bool is_nested() { return recorder.curved != 0; }

/// A `Real` and the derivative of some result in it.
struct Partial {
    Real operand;
    double derivative;
};

[[gnu::cold]] Attempt<Link> linearised_slowly(const char* name, double result,
                                              std::span<const Partial> partials) noexcept;

/// A result with known first derivatives, as cheap as scalar arithmetic. Its second derivatives throw, naming it.
template <std::size_t count>
[[gnu::always_inline]] inline Real linearised(const char* name, double result, const Partial (&partials)[count]) {
    Link total;
#pragma GCC unroll 8
    for (const Partial& partial : partials) {
        const Link link = link_of(partial.operand);
        if (link.id == 0) continue;
        if (!is_flat(link.id)) [[unlikely]] {
            // A copy, so that the original need never be in memory.
            return linked(result, linearised_slowly(name, result, std::to_array(partials)).get());
        }
        total = total.id == 0 ? scaled(link, partial.derivative) : joined(total, scaled(link, partial.derivative));
    }
    return linked(result, total);
}

}  // namespace ebb::detail
