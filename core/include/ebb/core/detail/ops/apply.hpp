#pragma once

// An op is a struct of its attributes, and `apply` is the one way to run it. Its inputs are tensors and `Real`s.
//
//     name                        for errors and tracers
//     list(attributes)            optional: lists the attributes for a tracer
//
//     shape(inputs...)            optional: the result's shape, if it is not the first input's
//     dtype                       optional: likewise
//     compute(y, inputs...)       calls a kernel to fill the result
//     result(inputs...)           in place of those three, for an op that gives a `Real` or makes its own tensor
//
//     backward(back, dy) const    optional: adds to the inputs' adjoints. Without it the result is a constant
//     save(needs, y, inputs...)   optional: keeps in the op what `backward` reads. It runs only if an input is tracked
//
// A `backward` written with ops can be differentiated in turn. One that calls a kernel needs a second rule:
//
//     backward_in_ops(back, dy)   runs in its place while the sweep is recorded; see `backward_by_formula`

#include "ebb/core/detail/tape/tracer.hpp"
#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

/// Any number of inputs, as an op's only one.
template <class T>
struct Many {
    std::span<const T> all;
};

/// Which of an op's inputs are tracked, so that it saves only what will be used.
struct Needs {
    std::span<const Operand> operands;

    bool operator()(std::size_t k) const { return operands[k].slot != 0; }
};

/// `make(input)` for each input. On the path of every op, `make` must be always inlined: GCC merges equal lambdas, and
/// if the one that it keeps belongs to a rare op, it takes all their callers for rare and compiles them for size.
template <class... Inputs>
[[gnu::always_inline]] inline auto each_input(auto make, const Inputs&... inputs) {
    return std::array{make(inputs)...};
}
template <class T>
auto each_input(auto make, const Many<T>& inputs) {
    PoolVector<decltype(make(inputs.all[0]))> made;
    made.reserve(inputs.all.size());
    for (const T& input : inputs.all) made.push_back(make(input));
    return made;
}

[[gnu::always_inline]] inline const Tensor& first_of(const Tensor& first, const auto&...) { return first; }

template <class Op, class... Inputs>
[[gnu::always_inline]] inline auto result_of(Op& op, const Inputs&... inputs) {
    if constexpr (requires { op.result(inputs...); }) {
        return op.result(inputs...);
    } else {
        DType dtype{};
        if constexpr (requires { op.dtype; }) {
            dtype = op.dtype;
        } else {
            dtype = first_of(inputs...).dtype();
        }
        const auto make = [&](const Shape& shape, Index size) __attribute__((always_inline)) {
            Tensor y = adopt(new_storage(shape, size, dtype));
            op.compute(y, inputs...);
            return y;
        };
        if constexpr (requires { op.shape(inputs...); }) {
            const Shape& shape = op.shape(inputs...);
            return make(shape, element_count(shape));
        } else {
            return make(first_of(inputs...).shape(), first_of(inputs...).size());
        }
    }
}

template <class... Inputs>
[[gnu::cold, gnu::noinline]] void show(const char* name, FunctionRef<void(Attributes&)> list, bool checked, Value y,
                                       const Inputs&... inputs) {
    const auto values = each_input([](const auto& input) { return Value(input); }, inputs...);
    if (checked) check_health(name, y, values);
    show_to_tracer(name, y, values, list);
}

/// An op without attributes is not passed on, so that it need never be in memory.
template <class Op, class... Inputs>
[[gnu::always_inline]] inline void show_to_observers(const Op& op, bool checked, Value y, const Inputs&... inputs) {
    if constexpr (requires(Attributes & attributes) { op.list(attributes); }) {
        show(
            op.name, [&](Attributes& attributes) { op.list(attributes); }, checked, y, inputs...);
    } else {
        show(
            op.name, [](Attributes&) {}, checked, y, inputs...);
    }
}

[[gnu::always_inline]] inline bool is_observed() {
    return __builtin_expect(observers.load(std::memory_order_relaxed) != 0, false);
}

inline bool is_differentiable(const Tensor& y) { return is_floating(y.dtype()); }
inline bool is_differentiable(const Real&) { return true; }

inline Id id_of(const Real& x) { return link_of(x).id; }
inline Id id_of(Value x) { return x.tensor != nullptr ? id_of(*x.tensor) : id_of(*x.real); }
inline void set_id(Real& x, Id id) { x = linked(primal(x), {0, id}); }

/// Hands the origin of one of an op's inputs on to its result.
template <class Output, class... Inputs>
[[gnu::always_inline]] inline void inherit_origin(Output& y, const Inputs&... inputs) {
    Id highest = 0;
    for (const Id id : each_input(
             [](const auto& input) __attribute__((always_inline)) { return id_of(input); }, inputs...)) {
        highest = id > highest && id < first_tape_id ? id : highest;
    }
    if (highest != 0 && is_outside_calls() && is_differentiable(y)) set_id(y, highest);
}

/// Runs `op`, shows it to the NaN check and to a tracer, and records it.
template <class Op, class... Inputs>
[[gnu::always_inline]] inline auto apply(Op op, const Inputs&... inputs) {
    using Output = decltype(result_of(op, inputs...));
    const auto operands = each_input(
        [](const auto& input) __attribute__((always_inline)) { return operand(input); }, inputs...);
    [[maybe_unused]] const bool tracked = any_tracked(operands);
    Output y = result_of(op, inputs...);
    if (is_observed()) show_to_observers(op, true, y, inputs...);
    if constexpr (requires(Backward & back) { op.backward(back, y); }) {
        if (tracked && is_differentiable(y)) {
            [[maybe_unused]] Op& kept = give_rule<Output>(append_node(op.name, y, operands, sizeof(Op)), op);
            if constexpr (requires { kept.save(Needs{}, y, inputs...); }) kept.save(Needs{operands}, y, inputs...);
        } else {
            inherit_origin(y, inputs...);
        }
    }
    return y;
}

/// For an op whose `compute(x, source)` changes `x`. Its `backward` gets the adjoint of `x` after the change, and must
/// leave in it the adjoint from before; `source` is its only operand.
template <class Op>
void apply_in_place(Op op, Tensor& x, const Tensor& source) {
    const Tensor before = is_tracing() ? x : Tensor{};
    Node* node = append_update(op.name, x, source, sizeof(Op));
    op.compute(x, source);
    if (is_observed()) show_to_observers(op, false, x, before, source);
    if (node != nullptr) give_rule<Tensor>(*node, op);
}

/// `x` in a shape of the same size. An adjoint is a flat array too, so the id stays and nothing is recorded.
Tensor reshaped(Tensor x, const Shape& shape);

/// 1, as a function of its inputs that throws when it is differentiated, and names `name`.
struct NoSecondDerivative {
    const char* name;

    Real result(const auto&...) const { return 1; }
    void backward(Backward&, const Real&) const {
        fail(
            "{}: this op has no rule for a derivative of its derivative; a custom rule has one only if it computes in "
            "Reals and tensors, and reads no raw number with value, data or to_vector",
            name);
    }
};

}  // namespace ebb::detail
