#include "fusion/group.hpp"

#include <algorithm>

namespace ebb::detail {
namespace {

/// A pending tensor holds its leaves, which the unfused program might have freed: at most this many times its own size.
constexpr Index most_held = 4;

}  // namespace

void Recipe::compute(Storage& storage) {
    const std::lock_guard lock(planner->mutex);
    if (is_pending(storage)) Group(storage).compute();
}

Group::Group(Storage& root) : root_(root) {
    PoolVector<Storage*> ops;
    gather_ops(root, ops);
    std::sort(ops.begin(), ops.end(), [](Storage* a, Storage* b) { return recipe_of(*a).order < recipe_of(*b).order; });
    ops_ = static_cast<int>(ops.size());
    members_.reserve(2 * ops.size() + 1);
    for (Storage* op : ops) {
        const Recipe& recipe = recipe_of(*op);
        // Its slot is filled in by its readers; that of the root is the caller's to know.
        Member member{op, 0};
        for (int k = 0; k < describe(recipe.f).arity; ++k) member.operands[k] = add_reader(recipe, k);
        members_.push_back(member);
    }
}

void Group::gather_ops(Storage& storage, PoolVector<Storage*>& ops) const {
    if (!is_pending(storage) || std::find(ops.begin(), ops.end(), &storage) != ops.end()) return;
    ops.push_back(&storage);
    for (const Tensor& operand : recipe_of(storage).operands) gather_ops(storage_of(operand), ops);
}

int Group::add_reader(const Recipe& reader, int k) {
    Storage* storage = &storage_of(reader.operands[k]);
    const Slot slot = reader.slots[k];
    auto member = std::find_if(members_.begin(), members_.end(), [=](const Member& known) {
        return known.storage == storage && (!known.is_leaf() || known.slot == slot);
    });
    if (member == members_.end()) {
        member =
            members_.insert(member, {.storage = storage, .slot = slot, .earlier_readers = reader.earlier_readers[k]});
    }
    member->slot = slot;
    ++member->readers;
    return static_cast<int>(member - members_.begin());
}

bool Group::is_too_large() const {
    Index held = 0;
    for (const Member& member : members_) held += member.is_leaf() ? member.storage->size - 1 : 0;
    return ops_ > Expression::most_ops || held > most_held * root_.size;
}

Expression Group::expression() const {
    Expression expression{.dtype = root_.dtype};
    for (const Member& member : members_) {
        Expression::Term& term = expression.terms.at(expression.count++);
        const Index size = member.storage->size;
        term.coverage = size == root_.size ? Coverage::whole : size == 1 ? Coverage::single : Coverage::broadcast;
        term.tracked = member.slot != 0;
        if (member.is_leaf()) continue;
        term.f = recipe_of(*member.storage).f;
        term.operands = {static_cast<signed char>(member.operands[0]), static_cast<signed char>(member.operands[1])};
    }
    return expression;
}

PoolVector<Binding> Group::bindings() const {
    PoolVector<Binding> arrays(members_.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
        if (!members_[i].is_leaf()) continue;
        Storage& leaf = *members_[i].storage;
        arrays[i] = {data_of(leaf), leaf.size == root_.size, Strided::broadcast(leaf.shape, root_.shape)};
    }
    return arrays;
}

void Group::compute() const {
    Goal goal;
    for (std::size_t i = 0; i < members_.size(); ++i) {
        const Storage& storage = *members_[i].storage;
        if (members_[i].is_leaf()) continue;
        // Another thread may be taking or dropping a reference. Either answer is right: what is not kept stays pending.
        goal.kept[i] = storage.references.load(std::memory_order_relaxed) > static_cast<int>(members_[i].readers);
        if (Planned* sum = recipe_of(storage).summed_by.get()) sum->has_other_readers = true;
    }
    Planner& planner = *recipe_of(root_).planner;
    const Expression form = expression();
    const std::shared_ptr<const Program> program = planner.program_for(*planner.plan_for(form), form, goal);

    PoolVector<Binding> arrays = bindings();
    arrays.resize(program->first_tile());
    PoolVector<Tensor> results(program->results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
        results[i] = adopt(new_header(root_.shape, root_.size, root_.dtype));
        storage_of(results[i]).data = pool_allocate(byte_count(root_));
        arrays[program->first_result() + i] = {out<void>(results[i]), true};
    }
    run(*program, root_.dtype, root_.size, arrays);

    // In order, so that no member is dropped before its turn.
    for (std::size_t i = 0; i < results.size(); ++i) {
        Storage& storage = *members_[program->results[i]].storage;
        recipe_of(storage).operands = {};
        storage.data.store(storage_of(results[i]).data.exchange(nullptr), std::memory_order_release);
    }
}

}  // namespace ebb::detail
