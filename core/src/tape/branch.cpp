#include "tape/branch.hpp"

#include <bit>
#include "kernels/records.hpp"

namespace ebb::detail {
namespace {

struct RefuseAdjoint {
    void backward(Backward&, const Tensor&) const { escaped_from_branch(); }
};

/// Branches share the trunk's tables, and so must find each tensor up to date with its own.
Mark settled_end(Tape& tape) {
    for (Slot slot = 1; slot < tape.next_variable(); ++slot) {
        if (tape.variable(slot).latest == Latest::in_table) stack_elements(slot);
    }
    return tape.mark();
}

}  // namespace

void escaped_from_branch() {
    fail(
        "parallel_sum: a term handed out a tracked value other than as its result, and the loss computes with it. Only "
        "the sum is differentiated: make the value a part of that, or hand out value() or stop_gradient of it");
}

Fork::Fork() : call(*recorder.call), tape(*recorder.tape), at(settled_end(tape)), outermost(recorder.outermost) {}

Call::Call(Branch& branch) : name_(branch.trunk().name_), outer_(nullptr), branch_(&branch), before_(recorder) {
    const Fork& fork = branch.fork_;
    tape_ = std::allocate_shared<Tape>(PoolAllocator<Tape>{}, fork.tape, fork.at, fork.outermost);
    recorder.call = this;
}

bool Call::shares_with_branches(Slot variable) const {
    if (outer_ != nullptr) return outer_->shares_with_branches(variable);
    return branch_ != nullptr && variable < branch_->fork_.at.variable;
}

const Variable& Call::original(Slot variable) const {
    if (outer_ != nullptr) return outer_->original(variable);
    return shares_with_branches(variable) ? branch_->trunk().original(variable) : tape_->variable(variable);
}

Branch::~Branch() {
    if (call_.recording_) note_end();  // A term has thrown.
}

void Branch::note_end() {
    const auto scalars = static_cast<Slot>(recorder.next_id - recorder.base);
    const std::lock_guard lock(fork_.mutex);
    fork_.end = {0, std::max(fork_.end.scalar, scalars), std::max(fork_.end.variable, call_.tape_->next_variable())};
}

Id Branch::id_of(const Cell& cell) {
    if (const Id* known = cell_ids_.find(&cell)) return *known;
    const std::lock_guard lock(fork_.mutex);
    return cell_ids_.insert(const_cast<Cell*>(&cell), fork_.call.id_of(cell));
}

void Branch::note_untracked(Id id) {
    if (std::exchange(last_untracked_, id) == id) return;
    const std::lock_guard lock(fork_.mutex);
    fork_.call.note_untracked(id);
}

/// The sweep needs an adjoint for every slot, and the trunk may be long. So the branch's own slots are moved down to
/// start at 1, and the trunk's lines that it uses get new slots after those. Returns which the new ones stand for.
PoolVector<Slot> Branch::renumber() {
    Tape& tape = *call_.tape_;
    std::size_t most_uses = 1;
    for (std::size_t position = 0; position < call_.end_.entry; ++position) {
        const Tape::Entry& entry = tape.entry(position);
        most_uses += 2 * std::size_t{entry.count} + (entry.node != nullptr ? entry.node->operand_count : 0);
    }
    const Slot shift = fork_.at.scalar - 1, own_end = call_.end_.scalar - shift;

    // A line that has been pushed out of this cache gets slots a second time. That can happen only if there are fewer
    // uses than lines, so the new lines never outnumber the trunk's.
    struct Moved {
        Slot last, by;  ///< The line's last slot, which is never 0, and how far its slots move.
    };
    PoolVector<Moved> cache(std::bit_ceil(std::min<std::size_t>(most_uses, shift / line_slots + 1)));
    PoolVector<Slot> lines;
    lines.reserve(cache.size());
    const auto renumbered = [&, moved = cache.data(), mask = static_cast<Slot>(cache.size() - 1)](Slot slot) {
        if (slot > shift) return slot - shift;
        const Slot line = slot / line_slots, last = slot | (line_slots - 1);
        Moved& known = moved[line & mask];
        if (known.last != last) [[unlikely]] {
            known = {last, own_end + (static_cast<Slot>(lines.size()) - line) * line_slots};
            lines.push_back(Slot{line});
        }
        return slot + known.by;
    };
    const auto move = [&](Operand& one) {
        if (one.scalar && one.slot != 0) one.slot = renumbered(one.slot);
    };

    for (std::size_t position = 0; position < call_.end_.entry; ++position) {
        Tape::Entry& entry = tape.entry(position);
        entry.first_slot -= shift;
        for (ScalarRecord& record : std::span(entry.records, entry.count)) {
            record.a = renumbered(record.a);
            record.b = renumbered(record.b);
        }
        if (entry.node == nullptr) continue;
        for (Operand& one : entry.node->operands()) move(one);
        const bool gives_scalars = entry.node->kind == Node::Kind::scalar || entry.node->kind == Node::Kind::elements;
        if (gives_scalars && entry.node->output != 0) entry.node->output -= shift;
    }
    move(call_.output_);
    call_.end_.scalar = own_end + static_cast<Slot>(lines.size()) * line_slots;
    return lines;
}

BranchResult Branch::finish(const Real& output) && {
    note_end();
    call_.finish(output);
    BranchResult result{.value = primal(output), .lines = {}, .partials = {}, .tensors = {}};
    if (call_.output_.slot == 0) return result;

    result.lines = renumber();
    Adjoints adjoints = call_.gradient();
    const double* end = adjoints.plain_ + call_.end_.scalar;
    result.partials.assign(end - result.lines.size() * line_slots, end);
    for (Slot slot = 1; slot < fork_.at.variable; ++slot) {
        if (std::optional<Tensor>& adjoint = adjoints.tensors_[slot - 1]) {
            result.tensors.emplace_back(slot, with_shape(std::move(*adjoint), fork_.tape.variable(slot).shape));
        }
    }
    return result;
}

void retire_ids(const Fork& fork) {
    Tape& tape = *recorder.tape;
    while (tape.next_variable() < fork.end.variable) {
        const Slot lost = tape.add_variable(Tensor{});
        recorder.variables[lost].latest = Latest::lost;
    }
    // The inlined steps check no scalar, so those become the elements of a tensor that refuses any adjoint.
    const Index count = fork.end.scalar - fork.at.scalar;
    if (count == 0) return;
    Tensor trap = adopt(new_zeros({count}, count, f32));
    RefuseAdjoint rule;
    give_rule<Tensor>(append_node("parallel_sum", trap, {}, sizeof rule), rule);
    Node& block = with_operands(tape.add_node("index", Node::Kind::elements, 1), std::array{operand(trap)});
    block.output = tape.add_slots(count);
}

}  // namespace ebb::detail
