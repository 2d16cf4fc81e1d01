// Reading single elements of tracked tensors, and changing tracked tensors in place.
//
// The first read gives a tensor a block of scalar slots, after which reads record nothing; making the tensor cost as
// much as that block does. A tensor changed in place keeps its id and so its adjoint, which the sweep changes back.

#include "ebb/core/detail/base/thresholds.hpp"
#include "kernels/layout/copy.hpp"
#include "tape/attempt.hpp"
#include "tape/tape.hpp"

namespace ebb::detail {
namespace {

ScalarRecord element_record(Slot variable, Index offset, bool writes = false, Operand source = {}) {
    constexpr std::uint64_t offset_mask = ~std::uint64_t{0} >> 1;
    return ElementRecord{variable | ElementRecord::mark, source.slot, source.scale,
                         static_cast<std::uint64_t>(offset) & offset_mask, writes}
        .packed();
}

/// Makes `x` the only holder of its elements and its id. Returns its slot: 0 if neither it nor the source is tracked.
Slot prepare_update(Tensor& x, bool source_tracked) {
    const Slot slot = slot_of(id_of(x));
    if (!is_unique(x)) {
        Tensor copy = duplicate(x);
        set_id(copy, id_of(x));
        if (slot != 0) renew_id(copy);
        x = std::move(copy);
    } else if (slot != 0 && recorder.call->predates(slot)) {
        renew_id(x);  // or the running call would take it for a constant
    }
    if (slot == 0) set_id(x, source_tracked ? recorder.base + recorder.tape->add_variable(x) : 0);
    if (id_of(x) == 0) return 0;

    const auto updated = static_cast<Slot>(id_of(x) - recorder.base);
    recorder.variables[updated].elements = 0;
    recorder.variables[updated].written = true;
    return updated;
}

void record_write(Slot variable, Index offset, const Operand& source) {
    const ScalarRecord write = element_record(variable, offset, true, source);
    // `x[i] = y` has just read x[i] into its proxy, and one record can stand for both.
    ScalarRecord* last = recorder.tape->last_record();
    if (last != nullptr && last->a == write.a && recorder.base + source.slot + 1 != recorder.next_id) {
        const ElementRecord read = ElementRecord::from(*last);
        if (read.writes == 0 && static_cast<Index>(read.offset) == offset) {
            *last = write;
            return;
        }
    }
    push_record(write);
}

Id link_element(Id tensor, Index offset) {
    const Slot slot = slot_of(tensor);
    if (slot == 0) return is_origin(tensor) && is_outside_calls() ? tensor : 0;
    Variable& variable = recorder.variables[slot];
    if (variable.written || variable.size > thresholds.block_elements) {
        return push_record(element_record(slot, offset)) | recorder.nested;
    }
    const Operand whole{slot, false, 1};
    Node& node = with_operands(recorder.tape->add_node("index", Node::Kind::elements, 1), {&whole, 1});
    node.output = recorder.tape->add_slots(variable.size);
    variable.elements = recorder.base + node.output;
    return (variable.elements + offset) | recorder.nested;
}

}  // namespace

Attempt<Id> link_element_slowly(const Storage& storage, Id tensor, Index offset) noexcept {
    return attempt([&] {
        if (is_tracing()) show_read(storage);
        return link_element(tensor, offset);
    });
}

void write_element(Tensor& x, Index offset, const Real& element) {
    const Operand source = operand(element);
    if (!is_floating(x.dtype())) {
        if (source.slot != 0) fail("index: a Real that is being differentiated needs f32 or f64, got {}", x.dtype());
        const double number = primal(element);
        prepare_update(x, false);
        convert(f64, &number, 1, x.dtype(), advanced(out<void>(x), x.dtype(), offset));
        return;
    }
    if (const Slot variable = prepare_update(x, source.slot != 0); variable != 0)
        record_write(variable, offset, source);
    with_float_type(x.dtype(), [&]<class T>(T) { out<T>(x)[offset] = static_cast<T>(primal(element)); });
}

Node* append_update(const char* name, Tensor& x, const Tensor& source, std::size_t kept_bytes) {
    const Operand from = operand(source);
    const Slot variable = prepare_update(x, from.slot != 0);
    if (variable == 0) return nullptr;
    Node& node = with_operands(recorder.tape->add_node(name, Node::Kind::update, 1, kept_bytes), {&from, 1});
    node.output = variable;
    return &node;
}

}  // namespace ebb::detail
