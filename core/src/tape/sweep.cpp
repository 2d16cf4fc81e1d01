#include "tape/sweep.hpp"

#include <algorithm>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "kernels/layout/copy.hpp"
#include "kernels/records.hpp"

namespace ebb::detail {
namespace {

using detail::is_reached;
bool is_reached(const Real& adjoint) { return link_of(adjoint).id != 0 || is_reached(primal(adjoint)); }

/// `sum` may be either operand.
[[gnu::always_inline]] inline void add_arrays(Tensor& sum, const Tensor& a, const Tensor& b) {
    map_arrays(Function::add_2, sum.dtype(), sum.size(), out<void>(sum), in<void>(a), in<void>(b));
}

[[gnu::noinline]] Tensor recorded_sum(const Tensor& a, const Tensor& b) {
    Tensor sum = uninitialised_like(a, a.dtype());
    add_arrays(sum, a, b);
    record("add", sum, std::array{operand(a), operand(b)}, ToBoth{});
    return sum;
}

[[noreturn, gnu::cold, gnu::noinline]] void wrong_adjoint(const Tensor& given, const Variable& variable) {
    fail("gradient: a rule gave an adjoint of {}{} for an operand of {}{}", given.dtype(), given.shape(),
         variable.dtype, variable.shape);
}

Tensor untouched_zeros(const Shape& shape, Index size, DType dtype) { return adopt(new_zeros(shape, size, dtype)); }

}  // namespace

[[gnu::noinline]] void Backward::add(std::size_t k, Tensor&& contribution) {
    sweep_.add_tensor(operands_[k], std::move(contribution));
}
[[gnu::noinline]] void Backward::add(std::size_t k, const Tensor& contribution) {
    sweep_.add_tensor(operands_[k], contribution);
}
void Backward::add(std::size_t k, const Real& contribution) { sweep_.add(operands_[k], contribution); }
void Backward::add_elements(const Tensor& contributions) { sweep_.add_elements(operands_, contributions); }
Tensor Backward::blank(std::size_t k) const {
    const Variable& like = sweep_.tape().variable(operands_[k].slot);
    return adopt(new_storage(like.shape, like.size, like.dtype));
}
bool Backward::is_last() const { return sweep_.is_last(); }
bool Backward::has_total(std::size_t k) const { return sweep_.has_total(operands_[k].slot); }
Tensor& Backward::total(std::size_t k) { return sweep_.total(operands_[k].slot); }

[[gnu::always_inline]] inline Sweep::Sweep(const Call& call, double* interleaved)
    : call_(call),
      tape_(*call.tape_),
      begin_(call.begin_),
      checks_health_(nan_check_on.load(std::memory_order_relaxed)),
      adjoints_(call) {
    adjoints_.tensors_.resize(call.end_.variable - begin_.variable);
    adjoints_.plain_ = interleaved;
    adjoints_.stride_ = interleaved != nullptr ? sweep_directions : 1;
}

Sweep::Sweep(const Call& call) : Sweep(call, nullptr) {
    // Plain doubles need no range checks, since they cover the whole tape, and slot 0 takes what goes to constants.
    if (call.outer_ == nullptr && !Backward::recording()) {
        const std::size_t bytes = call.end_.scalar * sizeof(double);
        adjoints_.plain_ = static_cast<double*>(pool_allocate(bytes));
        adjoints_.block_ = {adjoints_.plain_, {bytes}};
        fill(adjoints_.plain_, call.end_.scalar, unreached);
    } else {
        adjoints_.tracked_.resize(call.end_.scalar - begin_.scalar, unreached);
        // To any other tape the records' operands are constants, and so are their derivatives.
        if (recorder.tape == &tape_) second_partials_left_ = tape_.second_partials_before(call.end_.scalar);
    }
}

Real Sweep::scalar(Slot slot) const {
    return plain() ? adjoints_.plain(slot) : adjoints_.tracked_[slot - begin_.scalar];
}

[[gnu::always_inline]] inline void Sweep::accumulate(Slot target, const Real& term) {
    Real& total = adjoints_.tracked_[target - begin_.scalar];
    total = is_reached(total) ? total + term : linked(primal(term) + 0.0, link_of(term));
}

void Sweep::add(const Operand& target, const Real& contribution) {
    if (!needs(target)) return;
    if (!target.scalar) fail("gradient: a rule gave a number as the adjoint of a tensor");
    if (plain()) {
        double& total = adjoints_.plain(target.slot);
        total = chained(total, target.scale, primal(contribution) + 0.0);
        return;
    }
    accumulate(target.slot, target.scale == 1 ? contribution : strong_product(contribution, Real(target.scale)));
}

void Sweep::add_elements(const Operand* targets, const Tensor& contributions) {
    const Index count = contributions.size();
    if (!plain()) {
        for (Index i = 0; i < count; ++i) add(targets[i], read_element(contributions, i));
        return;
    }
    with_float_type(contributions.dtype(), [&]<class T>(T) {
        const T* elements = in<T>(contributions);
        for (Index i = 0; i < count; ++i) {
            adjoints_.plain(targets[i].slot) += math::zero_beats_nan(targets[i].scale, elements[i]) + 0.0;
        }
    });
}

/// It takes over a contribution that is the first, or adds into whichever of the two nobody else holds.
template <class Given>
inline void Sweep::add_tensor(const Operand& target, Given&& contribution) {
    if (!needs(target)) return;
    const Variable& variable = tape_.variable(target.scalar ? 0 : target.slot);
    if (target.scalar || contribution.size() != variable.size || contribution.dtype() != variable.dtype) {
        wrong_adjoint(contribution, variable);
    }
    std::optional<Tensor>& total = tensor(target.slot);
    if (!total) {
        total.emplace(std::forward<Given>(contribution));
        return;
    }
    if (!Backward::recording()) {
        if (is_unique(*total)) return add_arrays(*total, *total, contribution);
        if constexpr (!std::is_lvalue_reference_v<Given>) {
            if (is_unique(contribution)) {
                add_arrays(contribution, *total, contribution);
                *total = std::forward<Given>(contribution);
                return;
            }
        }
        if (add_rows(*total, contribution)) return;
    }
    *total = recorded_sum(*total, contribution);
}

void Sweep::add(const Operand& target, Tensor contribution) { add_tensor(target, std::move(contribution)); }

bool Sweep::has_total(Slot variable) {
    const std::optional<Tensor>& sum = tensor(variable);
    return sum && storage_of(*sum).form != Form::rows;
}

Tensor& Sweep::total(Slot variable) {
    std::optional<Tensor>& sum = tensor(variable);
    if (sum) return *sum;
    const Variable& like = tape_.variable(variable);
    Tensor& zeros = sum.emplace(adopt(new_storage(like.shape, like.size, like.dtype)));
    with_float_type(like.dtype, [&]<class T>(T) { fill(out<T>(zeros), zeros.size(), T{0}); });
    return zeros;
}

Adjoints Sweep::run(bool last) && {
    last_ = last;
    for (std::size_t position = call_.end_.entry; position-- > call_.first_op_;) {
        if (Node* node = tape_.entry(position).node) {
            run_node(*node);
            if (last) drop_rule(*node);
        }
        if (tape_.entry(position).count == 0) continue;
        const Tape::Entry entry = tape_.entry(position);  // a copy: a recorded sweep appends to the same tape
        plain() ? tuned<RecordKernels>().sweep(entry.records, entry.count, entry.first_slot, adjoints_.plain_)
                : run_tracked_records(entry);
    }
    if (last && call_.first_op_ == 0) call_.tape_->note_swept();
    return std::move(adjoints_);
}

PoolVector<Adjoints> Sweep::run_together(const Call& call, std::span<const Tensor> seeds, double* scalars) {
    const Pause pause;
    const Scoped exact(thread_context.mixed_precision, nullptr);
    fill(scalars, Index{call.end_.scalar} * sweep_directions, unreached);
    PoolVector<Sweep> sweeps;
    sweeps.reserve(seeds.size());
    for (const Tensor& seed : seeds) {
        sweeps.push_back(Sweep(call, scalars + sweeps.size()));
        sweeps.back().add(call.output_, seed);
    }
    for (std::size_t position = call.end_.entry; position-- > 0;) {
        const auto [records, first_slot, count, node] = call.tape_->entry(position);
        if (node != nullptr) {
            for (Sweep& sweep : sweeps) sweep.run_node(*node);
        }
        tuned<RecordKernels>().sweep_together(records, count, first_slot, scalars);
    }

    PoolVector<Adjoints> results;
    results.reserve(sweeps.size());
    for (Sweep& sweep : sweeps) results.push_back(std::move(sweep.adjoints_));
    return results;
}

[[gnu::always_inline]] inline void Sweep::hand_on(Slot target, const Real& adjoint, double partial,
                                                  Link change_of_partial) {
    accumulate(target, evaluate<Function::strong_product_2>(adjoint, linked(partial, change_of_partial)));
}

[[gnu::noinline]] void Sweep::run_tracked_records(const Tape::Entry& entry) {
    // Only the outermost call sees a derivative change, and it needs no more than this first-order link.
    const auto change = [base = tape_.base()](const ScalarRecord& record, double in_a, double in_b) {
        return sum_of_links({in_a, in_a != 0 ? base + record.a : 0}, {in_b, in_b != 0 ? base + record.b : 0});
    };
    const Slot first = begin_.scalar;
    for (Slot i = entry.count; i-- > 0;) {
        const Slot slot = entry.first_slot + i;
        if (!is_reached(adjoints_.tracked_[slot - first])) continue;
        const Real adjoint = adjoints_.tracked_[slot - first];
        const ScalarRecord& record = entry.records[i];
        std::size_t left = second_partials_left_;
        while (left != 0 && tape_.second_partials(left - 1).slot > slot) --left;
        second_partials_left_ = left;
        if (left != 0 && tape_.second_partials(left - 1).slot == slot) {
            const SecondPartials second = tape_.second_partials(left - 1);
            if (record.a >= first) hand_on(record.a, adjoint, record.da, change(record, second.aa, second.ab));
            if (record.b >= first) hand_on(record.b, adjoint, record.db, change(record, second.ab, second.bb));
        } else {
            if (record.a >= first) hand_on(record.a, adjoint, record.da, {});
            if (record.b >= first) hand_on(record.b, adjoint, record.db, {});
        }
    }
}

[[gnu::always_inline]] inline void Sweep::run_node(const Node& node) {
    if (node.run == nullptr) {  // it has no rule, or its op threw before it had one
        if (node.kind == Node::Kind::elements && node.output != 0) collect_elements(node);
        return;
    }
    if (node.kind == Node::Kind::scalar) {
        Real dy = scalar(node.output);
        if (is_reached(dy)) run_rule(node, dy);
        return;
    }
    if (node.output < begin_.variable) return;  // an enclosing call's tensor, whose table was stacked in this one
    std::optional<Tensor>& dy = tensor(node.output);
    if (!dy) return;
    if (node.kind == Node::Kind::update) return run_rule(node, *dy);
    const Shape& shape = tape_.variable(node.output).shape;
    if (dy->shape() != shape) dy = with_shape(std::move(*dy), shape);
    run_rule(node, *dy);
    dy.reset();
}

template <class Adjoint>
inline void Sweep::run_rule(const Node& node, Adjoint& adjoint) {
    const Health given = checks_health_ && node.kind != Node::Kind::update ? health(adjoint) : Health::finite;
    Backward back(*this, node, begin_.scalar, begin_.variable);
    node.run(node.kept(), back, &adjoint);
    if (checks_health_) check_adjoints(node, given);
}

[[gnu::cold]] void Sweep::check_adjoints(const Node& node, Health given) {
    for (const Operand& target : node.operands()) {
        if (!needs(target) || (!target.scalar && !tensor(target.slot))) continue;
        const Health after = target.scalar ? health(scalar(target.slot)) : health(*tensor(target.slot));
        if (after > given) {
            fail("{}: made {} in the backward pass", node.name, after == Health::nan ? "a NaN" : "an infinity");
        }
    }
}

[[gnu::noinline]] void Sweep::collect_elements(const Node& node) {
    const Operand& target = node.operands()[0];
    if (!needs(target)) return;
    const Variable variable = tape_.variable(target.slot);
    if (!plain()) {
        const auto reached = [](const Real& adjoint) { return is_reached(adjoint); };
        const std::span<const Real> block(adjoints_.tracked_.data() + (node.output - begin_.scalar), variable.size);
        if (std::none_of(block.begin(), block.end(), reached)) return;
        Tensor collected = uninitialised(variable.shape, variable.dtype);
        PoolVector<Operand> operands;
        operands.reserve(block.size());
        with_float_type(variable.dtype, [&]<class T>(T) {
            for (const Real& adjoint : block) {
                out<T>(collected)[operands.size()] = static_cast<T>(primal(adjoint) + 0.0);
                operands.push_back(operand(adjoint));
            }
        });
        record("index", collected, operands, ToElements{});
        return add(target, std::move(collected));
    }
    Tensor collected = adopt(new_storage(variable.shape, variable.size, variable.dtype));
    if (tuned<RecordKernels>().collect(&adjoints_.plain(node.output), static_cast<Index>(adjoints_.stride_),
                                       variable.size, variable.dtype, out<void>(collected))) {
        add(target, std::move(collected));
    }
}

bool Adjoints::reached(const Operand& input) const {
    if (!input.scalar) return tensors_[input.slot - call_->begin_.variable].has_value();
    return plain_ != nullptr ? is_reached(plain(input.slot)) : is_reached(tracked_[input.slot - call_->begin_.scalar]);
}

Real Adjoints::of_scalar(Slot input) const {
    const Real adjoint = plain_ != nullptr ? plain(input) : tracked_[input - call_->begin_.scalar];
    return is_reached(adjoint) ? adjoint : 0;
}

Tensor Adjoints::of_tensor(Slot input) const {
    const Variable& variable = call_->tape_->variable(input);
    const std::optional<Tensor>& adjoint = tensors_[input - call_->begin_.variable];
    return adjoint ? with_shape(*adjoint, variable.shape)
                   : untouched_zeros(variable.shape, variable.size, variable.dtype);
}

void Adjoints::fill(const Cell& watched, Cell& fresh) const {
    const Call::Watched* known = call_->cells_.find(&watched);
    if (known == nullptr) fail("{}: the tree was given another Param while it was being differentiated", call_->name_);
    const Slot slot = known->slot;
    fresh.unused = slot == 0 || !tensors_[slot - call_->begin_.variable];
    fresh.tensor = slot == 0 ? untouched_zeros(watched.tensor.shape(), watched.tensor.size(), watched.tensor.dtype())
                             : of_tensor(slot);
}

}  // namespace ebb::detail
