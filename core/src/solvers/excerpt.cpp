#include "solvers/excerpt.hpp"

#include <algorithm>

namespace ebb::detail {

Excerpt::Excerpt(Mark begin, const Tensor& result) : source_(*recorder.tape), begin_(begin) {
    const Slot output = operand(result).slot;
    const Mark end = recorder.tape->mark();
    scalars_.resize(end.scalar - begin.scalar);
    variables_.resize(end.variable - begin.variable);

    const Pause pause;
    call_.emplace("solve_ode");
    try {
        for (std::size_t position = begin.entry; position < end.entry; ++position) {
            const auto [records, first_slot, count, node] = source_.entry(position);
            for (Slot i = 0; i < count; ++i) copy(records[i], first_slot + i);
            if (node != nullptr) copy(*node);
        }
        Tensor copied = result;
        set_id(copied, recorder.base + variable(output));
        call_->finish(copied);
    } catch (...) {
        call_.reset();  // a call must end before the pause around it does
        throw;
    }
}

void Excerpt::copy(const ScalarRecord& record, Slot slot) {
    const ScalarRecord copied{scalar(record.a), scalar(record.b), record.da, record.db};
    scalars_[slot - begin_.scalar] = static_cast<Slot>(push_record(copied) - recorder.base);
}

void Excerpt::copy(const Node& node) {
    if (node.output == 0) return;  // its op threw
    PoolVector<Operand> operands(node.operands().begin(), node.operands().end());
    for (Operand& one : operands) one.slot = one.scalar ? scalar(one.slot) : variable(one.slot);

    Tape& tape = *recorder.tape;
    Node& copied = with_operands(tape.add_node(node.name, node.kind, operands.size(), sizeof(const void*)), operands);
    if (node.kind == Node::Kind::tensor || node.kind == Node::Kind::update) {
        copied.output = variable(node.output);
    } else {
        const Index count = node.kind == Node::Kind::scalar ? 1 : original(node.operands()[0].slot).size;
        copied.output = tape.add_slots(count);
        for (Slot i = 0; i < count; ++i) scalars_[node.output - begin_.scalar + i] = copied.output + i;
    }
    if (node.run == nullptr) return;
    ::new (copied.kept()) const Node*(&node);
    copied.run = [](void* kept, Backward& back, void* adjoint) {
        const Node& lender = **static_cast<const Node**>(kept);
        lender.run(lender.kept(), back, adjoint);
    };
}

/// Each use of an earlier scalar is an input of its own. A later one that no step made is an inner call's constant.
Slot Excerpt::scalar(Slot original) {
    if (original == 0) return 0;
    if (original >= begin_.scalar) return scalars_[original - begin_.scalar];
    recorder.tape->mark();
    return inputs_.emplace_back(Input{{original, true, 1}, recorder.tape->add_slots(1)}).slot;
}

Slot Excerpt::variable(Slot original) {
    if (original == 0) return 0;
    const auto add = [&] {
        const Variable& like = source_.variable(original);
        return recorder.tape->add_variable(uninitialised(like.shape, like.dtype));
    };
    if (original >= begin_.variable) {
        Slot& known = variables_[original - begin_.variable];
        if (known == 0) known = add();
        return known;
    }
    const auto known = std::find_if(inputs_.begin(), inputs_.end(), [&](const Input& input) {
        return !input.original.scalar && input.original.slot == original;
    });
    return known != inputs_.end() ? known->slot : inputs_.emplace_back(Input{{original, false, 1}, add()}).slot;
}

}  // namespace ebb::detail
