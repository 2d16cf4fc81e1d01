#include "ebb/core/detail/tape/call.hpp"

#include <algorithm>

#include "ebb/core/detail/base/thresholds.hpp"
#include "kernels/records.hpp"
#include "tape/sweep.hpp"

namespace ebb::detail {

[[gnu::flatten]] Call::Call(const char* name) : name_(name), outer_(recorder.call), before_(recorder) {
    // The NaN check takes the path of deep nesting, where each scalar step is a node with a name.
    const bool checked = nan_check_on.load(std::memory_order_relaxed);
    if (outer_ != nullptr) {
        tape_ = outer_->tape_;
        begin_ = tape_->mark();
        first_op_ = begin_.entry;
        recorder.second_order = outer_->outer_ == nullptr && !checked;
    } else {
        tape_ = std::allocate_shared<Tape>(PoolAllocator<Tape>{});
    }
    recorder.nested = outer_ != nullptr || checked ? nested_bit : 0;
    recorder.call = this;
}

Call::~Call() {
    end_recording();
    for (const auto& entry : cells_) entry.cell->release(Cell::reference);
}

void Call::end_recording() noexcept {
    if (!std::exchange(recording_, false)) return;
    for (const auto& [cell, watched] : cells_) {
        if (watched.slot != 0) cell->release(Cell::call);
    }
    if (outer_ == nullptr) {
        tape_->stop_recording();
        recorder = before_;
    } else {
        recorder.call = outer_;
        recorder.nested = before_.nested;
        recorder.second_order = before_.second_order;
    }
}

Real Call::watch(const Real& x) {
    check_health("input", x, std::array{Value(x)});
    if (const Operand outside = operand(x); outside.slot != 0) {
        return linked(primal(x), {1, push_record(ScalarRecord::of_one(outside.slot, outside.scale)) | recorder.nested});
    }
    if (outer_ != nullptr) {
        has_constant_input_ = true;
        tape_->mark();
    }
    return linked(primal(x), {1, (recorder.base + tape_->add_slots(1)) | recorder.nested});
}

Tensor Call::watch(const Tensor& x) {
    require_floating(name_, x);
    Tensor input = x;
    if (is_tracked(x)) {
        renew_id(input);
        first_op_ = tape_->mark().entry;
    } else {
        has_constant_input_ = true;
        set_id(input, recorder.base + tape_->add_variable(x));
    }
    return input;
}

template <class Value>
Value Call::finish_with(const Value& output) {
    output_ = operand(output);
    end_ = tape_->mark();
    entangled_ = outer_ != nullptr && (has_constant_input_ ? depends_on_outer(output_) : output_.slot != 0);
    end_recording();
    return entangled_ ? output : stop_gradient(output);
}

Real Call::finish(const Real& output) { return finish_with(output); }

Tensor Call::finish(const Tensor& output) {
    output_shape_ = output.shape();
    output_dtype_ = output.dtype();
    return finish_with(output);
}

template <class Value>
Adjoints Call::sweep(const Value& seed, bool last) const {
    detail::note_untracked(tape_->base());
    // Each rule has the precision of its op. Any other product in it is exact.
    const Scoped exact(thread_context.mixed_precision, nullptr);

    // The sweep is recorded only where a running call can see its result change.
    std::optional<Pause> pause;
    if (!is_tracked(seed) && !(entangled_ && recorder.tape == tape_.get())) pause.emplace();
    Sweep sweep(*this);
    sweep.add(output_, seed);
    return std::move(sweep).run(last);
}

Adjoints Call::gradient() {
    // A pullback taken inside this call may still need its rules.
    Adjoints adjoints = sweep(Real(1), outer_ == nullptr && tape_.use_count() == 1);
    const auto reached = [&](const auto& entry) {
        return entry.value.slot != 0 && adjoints.tensors_[entry.value.slot - begin_.variable];
    };
    if (differentiated_ != 0 && std::none_of(cells_.begin(), cells_.end(), reached)) reaches_no_parameter();
    if (cells_.size() != 0 && output_.slot == 0) {
        fail("{}: the loss reaches no parameter, since all are frozen; unfreeze those that are to be trained", name_);
    }
    return adjoints;
}

Adjoints Call::pull_back(const Real& seed) const { return sweep(seed, false); }

Adjoints Call::pull_back(const Tensor& seed) const {
    if (seed.shape() != output_shape_ || seed.dtype() != output_dtype_) {
        fail("{}: expected an adjoint like the result, {}{}, got {}{}", name_, output_dtype_, output_shape_,
             seed.dtype(), seed.shape());
    }
    return sweep(seed, false);
}

bool Call::is_mostly_scalar() const {
    double records = 0, elements = 0;
    for (std::size_t position = 0; position < end_.entry; ++position) records += tape_->entry(position).count;
    for (Slot slot = 1; slot < end_.variable; ++slot) elements += static_cast<double>(tape_->variable(slot).size);
    return elements <= thresholds.elements_per_record * records;
}

void Call::pull_back_basis(FunctionRef<void(const Adjoints&)> take) const {
    const Index count = element_count(output_shape_);
    const auto unit = [&](Index position) {
        Tensor seed = adopt(new_zeros(output_shape_, count, output_dtype_));
        write_element(seed, position, 1);
        return seed;
    };
    // A sweep of all directions together costs about as much as two single ones.
    if (outer_ != nullptr || count <= 2 || !is_mostly_scalar()) {
        for (Index i = 0; i < count; ++i) take(sweep(unit(i), false));
        return;
    }
    detail::note_untracked(tape_->base());
    const Scratch<double> scalars(Index{end_.scalar} * sweep_directions);
    for (Index first = 0; first < count; first += sweep_directions) {
        PoolVector<Tensor> seeds;
        for (Index i = first; i < std::min(first + sweep_directions, count); ++i) seeds.push_back(unit(i));
        for (const Adjoints& adjoints : Sweep::run_together(*this, seeds, scalars.data())) take(adjoints);
    }
}

double Call::plain(const Real& x) const {
    const Operand result = operand(x);
    if (result.slot != 0 && (recorder.tape != tape_.get() || recorder.call != outer_ || depends_on_outer(result))) {
        fail(
            "{}: a double result would drop its dependence on an enclosing gradient call; use pullback for the "
            "value, and a Real argument for the gradient",
            name_);
    }
    return primal(x);
}

bool Call::depends_on_outer(const Operand& result) const {
    const Mark now = tape_->mark();
    PoolVector<char> scalars(now.scalar - begin_.scalar), variables(now.variable - begin_.variable);
    const auto depends = [&](const Operand& x) {
        const Slot first = x.scalar ? begin_.scalar : begin_.variable;
        return x.slot != 0 && (x.slot < first || (x.scalar ? scalars : variables)[x.slot - first] != 0);
    };
    const auto taint = [&](bool scalar, Slot slot, Index count = 1) {
        std::fill_n(scalar ? &scalars[slot - begin_.scalar] : &variables[slot - begin_.variable], count, 1);
    };
    for (std::size_t position = begin_.entry; position < now.entry; ++position) {
        const auto [records, first_slot, count, node] = tape_->entry(position);
        for (Slot i = 0; i < count; ++i) {
            if (depends({records[i].a, true}) || depends({records[i].b, true})) taint(true, first_slot + i);
        }
        if (node == nullptr || node->output == 0) continue;
        if (std::none_of(node->operands().begin(), node->operands().end(), depends)) continue;
        if (node->kind == Node::Kind::elements) {
            taint(true, node->output, tape_->variable(node->operands()[0].slot).size);
        } else if (node->kind == Node::Kind::scalar || node->output >= begin_.variable) {
            taint(node->kind == Node::Kind::scalar, node->output);
        }
    }
    return depends(result);
}

}  // namespace ebb::detail
