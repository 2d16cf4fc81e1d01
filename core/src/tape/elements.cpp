// Reading and writing single elements of tracked tensors, and changing tracked tensors in place.
//
// The first read gives a tensor a block of scalar slots, and the first write a table with a `Real` for each element.
// Later reads and writes record nothing, until the tensor is next used whole, when one node stacks the table.
//
// Each of those three is a pass over the whole tensor. A loop that mixes elements with whole-tensor steps must
// not pay for one at each turn. So after each pass the tensor owes some accesses, which are recorded as nodes.

#include <algorithm>

#include "ebb/core/detail/base/thresholds.hpp"
#include "kernels/layout/copy.hpp"
#include "tape/attempt.hpp"
#include "tape/tape.hpp"

namespace ebb::detail {
namespace {

struct ReadElement {
    Index offset;

    void backward(Backward& back, const Real& dy) const {
        if (!back.needs(0)) return;
        Tensor& total = back.total(0);
        write_element(total, offset, read_element(total, offset) + dy);
    }
};

struct WriteElement {
    Index offset;

    void backward(Backward& back, Tensor& dx) const {
        back.add(0, read_element(dx, offset));
        write_element(dx, offset, 0);
    }
};

Variable& variable_at(Slot slot) {
    Variable& variable = recorder.variables[slot];
    if (variable.latest == Latest::lost) escaped_from_branch();
    return variable;
}

void note_pass(Variable& variable) { variable.debt = static_cast<Slot>(variable.size / thresholds.elements_per_node); }

/// Whether the next access may take a pass over the tensor. If not, it pays off some of the debt.
bool affords_pass(Variable& variable) {
    if (variable.debt == 0) return variable.size <= thresholds.table_elements;
    --variable.debt;
    return false;
}

/// The elements get a block of slots, whose adjoints the sweep adds to the tensor's.
void make_block(Slot slot) {
    const Operand whole{slot, false, 1};
    Node& node = with_operands(recorder.tape->add_node("index", Node::Kind::elements, 1), {&whole, 1});
    node.output = recorder.tape->add_slots(recorder.variables[slot].size);
    recorder.variables[slot].first = recorder.base + node.output;
}

Id id_at(Slot slot) { return slot != 0 ? (recorder.base + slot) | recorder.nested : 0; }

void make_table(Slot slot, const Storage& elements, bool is_constant) {
    Variable& variable = recorder.variables[slot];
    if (!is_constant && variable.first == 0) make_block(slot);
    variable.table = recorder.tape->add_table(variable.size);
    const Id first = std::exchange(variable.first, 0) | recorder.nested;
    for (Index i = 0; i < variable.size; ++i) {
        std::construct_at(entries_of(variable.table) + i,
                          linked(load_float(elements, i), {1, is_constant ? 0 : first + i}));
    }
}

/// Makes `x` the only holder of its elements and its id. Returns its slot: 0 if neither it nor the source is tracked.
Slot prepare_update(Tensor& x, bool source_tracked) {
    const Slot slot = slot_of(id_of(x));
    if (!is_unshared(storage_of(x))) {
        Tensor copy = duplicate(x);
        set_id(copy, id_of(x));
        if (slot != 0) renew_id(copy);
        x = std::move(copy);
    } else if (slot != 0 && recorder.call->predates(slot)) {
        renew_id(x);  // or the running call would take it for a constant
    } else if (slot != 0 && recorder.call->shares_with_branches(slot)) {
        fail("parallel_sum: a term wrote to a tracked tensor from before the sum; write to a copy of it");
    }
    data_of(storage_of(x));
    if (slot == 0) set_id(x, source_tracked ? recorder.base + recorder.tape->add_variable(x) : 0);
    if (id_of(x) == 0) return 0;
    const auto updated = static_cast<Slot>(id_of(x) - recorder.base);
    variable_at(updated).written = true;
    return updated;
}

/// Lets the inlined code reach the elements of `x` by the block or the table of its variable, if that has one.
void give_shortcut(const Tensor& x, const Variable& variable) {
    const Storage& storage = storage_of(x);
    Shortcut& shortcut = shortcut_of(x) = {.first = variable.first};
    ElementTable* table = variable.table;
    if (table == nullptr || (storage.table != table && base_of(storage).table != table)) return;
    shortcut.entries = entries_of(table);
    shortcut.keep(storage.shape);
}

double read_number(const Tensor& x, Index offset) {
    return with_stored_type(x.dtype(), [&]<class T>(T) {
        const T element = in<T>(x)[offset];
        const auto number = static_cast<double>(element);
        if constexpr (std::is_same_v<T, std::int64_t>) {
            if (number == 0x1p63 || static_cast<T>(number) != element) {
                fail("index: a Real cannot hold the element {} exactly; read it with data<std::int64_t>()", element);
            }
        }
        return number;
    });
}

Link link_element(const Tensor& x, Index offset) {
    const Slot slot = slot_of(id_of(x));
    if (slot == 0) return {1, is_origin(id_of(x)) && is_outside_calls() ? id_of(x) : 0};
    Variable& variable = variable_at(slot);
    if (variable.table == nullptr && variable.first == 0) {
        if (!affords_pass(variable)) {
            Real element;
            record("index", element, std::array{Operand{slot, false, 1}}, ReadElement{offset});
            return link_of(element);
        }
        make_block(slot);
    }
    // Other threads may be reading this very `Tensor`, if it is from before a branch.
    if (!recorder.call->shares_with_branches(slot)) give_shortcut(x, variable);
    if (variable.table != nullptr) return link_of(entries_of(variable.table)[offset]);
    return {1, (variable.first + offset) | recorder.nested};
}

void link_written(Tensor& x, Slot slot, bool was_constant, Index offset, const Operand& source) {
    Variable& variable = recorder.variables[slot];
    Storage& elements = storage_of(x);
    if (variable.latest == Latest::in_tensor && affords_pass(variable)) {
        if (variable.table == nullptr) make_table(slot, elements, was_constant);
        variable.latest = Latest::in_table;
        variable.table->writer.store(recorder.base, std::memory_order_relaxed);
    }
    if (ElementTable* table = variable.table) {
        entries_of(table)[offset] = linked(load_float(elements, offset), {source.scale, id_at(source.slot)});
        if (elements.table != table) {
            add_references(table->references, 1);
            release(std::exchange(elements.table, table));
        }
    }
    if (std::exchange(variable.first, 0) != 0) note_pass(variable);
    give_shortcut(x, variable);
    if (variable.latest == Latest::in_table) return;

    Node& node =
        with_operands(recorder.tape->add_node("index", Node::Kind::update, 1, sizeof(WriteElement)), {&source, 1});
    node.output = slot;
    WriteElement rule{offset};
    give_rule<Tensor>(node, rule);
}

void write_any_element(Tensor& x, Index offset, const Real& element) {
    const Operand source = operand(element);
    if (!is_floating(x.dtype())) {
        if (source.slot != 0) fail("index: a Real that is being differentiated needs f32 or f64, got {}", x.dtype());
        const double number = primal(element);
        prepare_update(x, false);
        convert(f64, &number, 1, x.dtype(), advanced(out<void>(x), x.dtype(), offset));
        return;
    }
    const bool was_constant = !is_tracked(x);
    const Slot slot = prepare_update(x, source.slot != 0);
    store_float(storage_of(x), offset, primal(element));
    if (slot != 0) link_written(x, slot, was_constant, offset, source);
}

}  // namespace

Attempt<Real> read_element_slowly(const Tensor& x, Index offset) noexcept {
    return attempt([&] {
        if (is_tracing()) show_read(storage_of(x));
        const double number = read_number(x, offset);
        return linked(number, link_element(x, offset));
    });
}

Attempt<bool> write_element_slowly(Tensor& x, Index offset, double number, double scale, Id id) noexcept {
    return attempt([&] {
        write_any_element(x, offset, linked(number, {scale, id}));
        return true;
    });
}

[[gnu::noinline]] void stack_elements(Slot slot) {
    Variable& variable = variable_at(slot);
    Node& node = recorder.tape->add_node("stack", Node::Kind::tensor, static_cast<std::size_t>(variable.size),
                                         sizeof(ToElements));
    const Real* entries = entries_of(variable.table);
    std::transform(entries, entries + variable.size, node.operands().begin(),
                   [](const Real& element) { return operand(element); });
    node.output = slot;
    ToElements rule;
    give_rule<Tensor>(node, rule);
    variable.latest = Latest::in_tensor;
    variable.table->writer.store(0, std::memory_order_relaxed);
    note_pass(variable);
}

Node* append_update(const char* name, Tensor& x, const Tensor& source, std::size_t kept_bytes) {
    const Operand from = operand(source);
    operand(x);  // brings the tensor up to date with its table
    const Slot slot = prepare_update(x, from.slot != 0);
    shortcut_of(x) = {};
    release(std::exchange(storage_of(x).table, nullptr));
    if (slot == 0) return nullptr;
    if (Variable& variable = recorder.variables[slot]; variable.first != 0 || variable.table != nullptr) {
        variable.first = 0;
        variable.table = nullptr;
        note_pass(variable);
    }
    Node& node = with_operands(recorder.tape->add_node(name, Node::Kind::update, 1, kept_bytes), {&from, 1});
    node.output = slot;
    return &node;
}

}  // namespace ebb::detail
