#include "tape/sweep.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "kernels/copy.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/records.hpp"
#include "storage.hpp"

namespace ebb::detail {
namespace {

using detail::is_reached;
bool is_reached(const Real& adjoint) { return link_of(adjoint).id != 0 || is_reached(value(adjoint)); }

}  // namespace

bool Backward::needs(std::size_t k) const { return sweep_.needs(node_.operands[k]); }
void Backward::add(std::size_t k, Tensor contribution) { sweep_.add(node_.operands[k], std::move(contribution)); }
void Backward::add(std::size_t k, const Real& contribution) { sweep_.add(node_.operands[k], contribution); }
Tensor& Backward::total(std::size_t k) { return sweep_.total(node_.operands[k].slot); }

Sweep::Sweep(const Call& call)
    : call_(call),
      tape_(*call.tape_),
      begin_(call.begin_),
      checks_health_(nan_check_on.load(std::memory_order_relaxed)),
      adjoints_(call) {
    adjoints_.tensors_.resize(call.end_.variable - begin_.variable);
    // Plain doubles need no range checks, since they cover the whole tape, and slot 0 takes what goes to constants.
    if (call.outer_ == nullptr && !Backward::recording()) {
        const std::size_t bytes = call.end_.scalar * sizeof(double);
        adjoints_.plain_ = {static_cast<double*>(pool_allocate(bytes)), {bytes}};
        fill(adjoints_.plain_.get(), call.end_.scalar, unreached);
    } else {
        adjoints_.tracked_.resize(call.end_.scalar - begin_.scalar, unreached);
    }
}

Real Sweep::scalar(Slot slot) const {
    return plain() ? adjoints_.plain_[slot] : adjoints_.tracked_[slot - begin_.scalar];
}

void Sweep::add(const Operand& target, const Real& contribution) {
    if (!needs(target)) return;
    if (!target.scalar) fail("gradient: a rule gave a number as the adjoint of a tensor");
    if (plain()) {
        adjoints_.plain_[target.slot] = chained(adjoints_.plain_[target.slot], target.scale, value(contribution) + 0.0);
        return;
    }
    Real& total = adjoints_.tracked_[target.slot - begin_.scalar];
    const Real term = target.scale == 1 ? contribution : strong_product(contribution, Real(target.scale));
    total = is_reached(total) ? total + term : linked(value(term) + 0.0, link_of(term));
}

void Sweep::add(const Operand& target, Tensor contribution) {
    if (!needs(target)) return;
    const Variable& variable = tape_.variable(target.scalar ? 0 : target.slot);
    if (target.scalar || contribution.size() != variable.size || contribution.dtype() != variable.dtype) {
        fail("gradient: a rule gave an adjoint of {}{} for an operand of {}{}", contribution.dtype(),
             contribution.shape(), variable.dtype, variable.shape);
    }
    std::optional<Tensor>& total = tensor(target.slot);
    if (!total) {
        total = std::move(contribution);
        return;
    }
    if (!is_unique(*total)) std::swap(*total, contribution);
    if (is_unique(*total) && !Backward::recording()) {
        map_arrays(Function::add_2, variable.dtype, variable.size, out<void>(*total), in<void>(*total),
                   in<void>(contribution));
    } else {
        *total = *total + with_shape(std::move(contribution), total->shape());
    }
}

Tensor& Sweep::total(Slot variable) {
    std::optional<Tensor>& sum = tensor(variable);
    if (!sum) sum = zeros(tape_.variable(variable).shape, tape_.variable(variable).dtype);
    return *sum;
}

Adjoints Sweep::run(bool last) && {
    for (std::size_t position = call_.end_.entry; position-- > call_.first_op_;) {
        const Tape::Entry entry = tape_.entry(position);  // a copy: a recorded sweep appends to the same tape
        if (entry.node != nullptr) {
            run_node(*entry.node);
            if (last) drop_rule(*entry.node);
        }
        if (entry.count != 0) plain() ? run_plain_records(entry) : run_tracked_records(entry);
    }
    return std::move(adjoints_);
}

void Sweep::run_plain_records(const Tape::Entry& entry) {
    double* adjoints = adjoints_.plain_.get();
    const auto sweep = tuned<RecordKernels>().sweep;
    for (Slot left = entry.count; left != 0;) {
        if (const ScalarRecord& last = entry.records[left - 1]; ElementRecord::is(last)) {
            run_element(ElementRecord::from(last), adjoints[entry.first_slot + --left]);
        } else {
            left = sweep(entry.records, left, entry.first_slot, adjoints);
        }
    }
}

void Sweep::run_tracked_records(const Tape::Entry& entry) {
    for (Slot i = entry.count; i-- > 0;) {
        const ScalarRecord record = entry.records[i];
        const Real adjoint = scalar(entry.first_slot + i);
        if (ElementRecord::is(record)) {
            run_element(ElementRecord::from(record), adjoint);
        } else if (is_reached(adjoint)) {
            add({record.a, true, record.da}, adjoint);
            add({record.b, true, record.db}, adjoint);
        }
    }
}

void Sweep::run_element(const ElementRecord& record, const Real& read_adjoint) {
    const Slot variable = record.variable();
    if (variable < begin_.variable) return;
    const bool undoes_write = record.writes != 0 && tensor(variable);
    if (!undoes_write && !is_reached(read_adjoint)) return;

    Tensor& adjoint = total(variable);
    const auto offset = static_cast<Index>(record.offset);
    const Real after = read_element(adjoint, offset);
    if (undoes_write) add({record.source, true, record.scale}, after);
    write_element(adjoint, offset, (undoes_write ? Real(0) : after) + read_adjoint);
}

void Sweep::run_node(const Node& node) {
    if (node.output == 0) return;  // its op threw before it had an output
    if (node.kind == Node::Kind::elements) return collect_elements(node);
    if (node.run == nullptr) return;
    if (node.kind == Node::Kind::scalar) {
        Real dy = scalar(node.output);
        if (is_reached(dy)) run_rule(node, &dy, checks_health_ ? health(dy) : Health::finite);
        return;
    }
    std::optional<Tensor>& dy = tensor(node.output);
    if (!dy) return;
    const Shape& shape = tape_.variable(node.output).shape;
    if (node.kind == Node::Kind::tensor && dy->shape() != shape) dy = with_shape(std::move(*dy), shape);
    run_rule(node, &*dy, checks_health_ && node.kind == Node::Kind::tensor ? health(*dy) : Health::finite);
    if (node.kind == Node::Kind::tensor) dy.reset();
}

void Sweep::run_rule(const Node& node, void* adjoint, Health adjoint_health) {
    Backward back(*this, node);
    node.run(node.closure, back, adjoint);
    if (!checks_health_) return;
    for (const Operand& target : node.operands) {
        if (!needs(target) || (!target.scalar && !tensor(target.slot))) continue;
        const Health after = target.scalar ? health(scalar(target.slot)) : health(*tensor(target.slot));
        if (after > adjoint_health) {
            fail("{}: made {} in the backward pass", node.name, after == Health::nan ? "a NaN" : "an infinity");
        }
    }
}

void Sweep::collect_elements(const Node& node) {
    const Operand& target = node.operands[0];
    if (!needs(target)) return;
    const Variable variable = tape_.variable(target.slot);
    const auto reached = [](const auto& adjoint) { return is_reached(adjoint); };
    if (!plain()) {
        const std::span<const Real> block(adjoints_.tracked_.data() + (node.output - begin_.scalar), variable.size);
        if (std::any_of(block.begin(), block.end(), reached)) add(target, stack(block, variable.dtype) + 0);
        return;
    }
    const std::span<const double> block(adjoints_.plain_.get() + node.output, variable.size);
    if (!std::any_of(block.begin(), block.end(), reached)) return;
    Tensor collected = uninitialised(variable.shape, variable.dtype);
    tuned<RecordKernels>().collect(block.data(), variable.size, variable.dtype, out<void>(collected));
    add(target, std::move(collected));
}

bool Adjoints::reached(const Operand& input) const {
    if (!input.scalar) return tensors_[input.slot - call_->begin_.variable].has_value();
    return plain_ != nullptr ? is_reached(plain_[input.slot]) : is_reached(tracked_[input.slot - call_->begin_.scalar]);
}

Real Adjoints::of_scalar(Slot input) const {
    const Real adjoint = plain_ != nullptr ? plain_[input] : tracked_[input - call_->begin_.scalar];
    return is_reached(adjoint) ? adjoint : 0;
}

Tensor Adjoints::of_tensor(Slot input) const {
    const Variable& variable = call_->tape_->variable(input);
    const std::optional<Tensor>& adjoint = tensors_[input - call_->begin_.variable];
    return adjoint ? with_shape(*adjoint, variable.shape) : shared_zeros(variable.shape, variable.dtype);
}

void Adjoints::fill(const Cell& watched, Cell& fresh) const {
    const Slot* slot = call_->cells_.find(&watched);
    if (slot == nullptr) fail("{}: the tree was given another Param while it was being differentiated", call_->name_);
    fresh.unused = *slot == 0 || !tensors_[*slot - call_->begin_.variable];
    fresh.tensor = *slot == 0 ? shared_zeros(watched.tensor.shape(), watched.tensor.dtype()) : of_tensor(*slot);
}

}  // namespace ebb::detail
