// What a gradient call knows of the cells that it differentiates, and of the constants that its function uses.

#include <algorithm>

#include "ebb/core/detail/tape/interceptor.hpp"
#include "tape/branch.hpp"
#include "tape/id_range.hpp"
#include "tape/tape.hpp"

namespace ebb::detail {

void Call::watch(Cell& cell) {
    if (cells_.find(&cell) != nullptr) return;
    Slot slot = 0;
    if (!cell.frozen) {
        if (cell.tensor.dtype() == bf16) {
            fail(
                "{}: a bf16 parameter, of shape {}, cannot be trained; freeze it, or cast it to f32 and use "
                "mixed_precision",
                name_, cell.tensor.shape());
        }
        const bool constant = outer_ == nullptr && detail::id_of(cell.tensor) < first_tape_id;
        slot = constant ? tape_->add_variable(cell.tensor) : operand(watch(read_cell(cell))).slot;
    }
    const bool counts = slot != 0 && cell.tensor.size() != 0;
    cells_.insert(&cell, Watched{slot, counts});
    cell.retain(slot != 0 ? Cell::reference + Cell::call : Cell::reference);
    differentiated_ += counts ? 1 : 0;
    unread_ = differentiated_;
}

Id Call::id_of(const Cell& cell) {
    for (Call* call = this; call != nullptr; call = call->outer_) {
        if (Watched* watched = call->cells_.find(&cell); watched != nullptr && watched->slot != 0) {
            call->unread_ -= std::exchange(watched->unread, false) ? 1 : 0;
            return recorder.base + watched->slot;
        }
        if (call->branch_ != nullptr) return call->branch_->id_of(cell);
    }
    if (cell.trainable && !cell.frozen && detail::id_of(cell.tensor) < first_tape_id) {
        Call* owner = this;  // the innermost call that is taken in a tree
        while (owner->cells_.size() == 0 && owner->outer_ != nullptr) owner = owner->outer_;
        owner->missed_a_param_ = true;
    }
    return 0;
}

bool Call::differentiates(const Cell& cell) const {
    if (branch_ != nullptr) return branch_->trunk().differentiates(cell);
    const Watched* watched = cells_.find(&cell);
    return (watched != nullptr && watched->slot != 0) || (outer_ != nullptr && outer_->differentiates(cell));
}

bool Call::differentiates(Id origin) const {
    if (branch_ != nullptr) return branch_->trunk().differentiates(origin);
    const auto has_origin = [=](const auto& entry) {
        return entry.value.slot != 0 && entry.cell->given_origin.load(std::memory_order_relaxed) == origin;
    };
    return std::any_of(cells_.begin(), cells_.end(), has_origin) ||
           (outer_ != nullptr && outer_->differentiates(origin));
}

[[gnu::noinline]] void note_untracked(Id id) {
    id &= ~nested_bit;
    if (id >= first_tape_id && id - thread_context.trunk_base >= slot_limit) require_not_foreign(id);
    if (recorder.call != nullptr) recorder.call->note_untracked(id);
    if (thread_context.interceptor != nullptr) thread_context.interceptor->note_untracked(id);
}

[[gnu::noinline]] void Call::note_untracked(Id id) {
    if (is_origin(id) && unread_ != 0 && (origins_used_.empty() || origins_used_.back() != id)) {
        origins_used_.push_back(id);
    }
    for (const auto& [first, last] : forbidden_) {
        if (id < first || id >= last) continue;
        fail(
            "checkpoint: the function handed a value out through a capture or a State, and the loss computes with it. "
            "Only the result is differentiated: make the value a part of that, or hand out stop_gradient of it");
    }
    if (outer_ != nullptr) outer_->note_untracked(id);
    if (branch_ != nullptr) branch_->note_untracked(id);
}

void Call::forbid(Id first, Id last) {
    if (!forbidden_.empty() && forbidden_.back().second == first) {
        forbidden_.back().second = last;
    } else {
        forbidden_.emplace_back(first, last);
    }
}

bool Call::left_unread(const Cell& cell) const {
    const Watched* watched = cells_.find(&cell);
    return watched != nullptr && watched->unread;
}

bool Call::used_value_of(const Cell& cell) const {
    const Id origin = cell.given_origin.load(std::memory_order_relaxed);
    return std::find(origins_used_.begin(), origins_used_.end(), origin) != origins_used_.end();
}

void Call::require_a_read() const {
    if (differentiated_ != 0 && unread_ == differentiated_) reaches_no_parameter();
}

void Call::reaches_no_parameter() const {
    fail(
        "{}: the loss reaches no parameter, so every gradient would be zero. Run the model inside the function: what "
        "was computed before the call is a constant, and so is what went through value or stop_gradient",
        name_);
}

}  // namespace ebb::detail
