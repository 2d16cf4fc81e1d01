#include "fusion/group.hpp"

#include <mutex>

#include "base/spin_lock.hpp"

namespace ebb::detail {
namespace {

/// Bounds a group, and with it the depth of the recursion over recipes.
constexpr int most_ops = 32;

/// A pending tensor holds its leaves, which the unfused program might have freed: at most this many times its own size.
constexpr Index most_held = 4;

/// The operands of `storage`, if it is still to be computed.
std::optional<std::array<Tensor, 3>> waiting_operands(const Storage& storage) {
    if (!awaits_fusion(storage)) return std::nullopt;
    const std::lock_guard lock(lock_of(storage.pending));
    return is_pending(storage) ? std::optional(recipe_of(storage).operands) : std::nullopt;
}

struct FreeElements {
    std::size_t bytes;
    void operator()(void* block) const { pool_free(block, bytes); }
};
using Elements = std::unique_ptr<void, FreeElements>;

void publish(Storage& storage, Elements elements) {
    std::array<Tensor, 3> spent;  // freed after the lock
    const std::lock_guard lock(lock_of(storage.pending));
    if (!is_pending(storage)) return;
    publish_data(storage, elements.release());
    spent.swap(recipe_of(storage).operands);
}

}  // namespace

void Recipe::compute(Storage& storage) { Group(adopt(retain(&storage))).compute(); }

int Group::add(const Tensor& x) {
    const Storage& storage = storage_of(x);
    for (const Member& known : members_) {
        if (&storage_of(known.tensor) == &storage && (!known.is_leaf() || id_of(known.tensor) == id_of(x))) {
            return static_cast<int>(&known - members_.data());
        }
    }
    Expression::Term term{.dtype = x.dtype()};
    if (const auto operands = waiting_operands(storage)) {
        term.op = recipe_of(storage).op;
        for (std::size_t k = 0; k < recipe_of(storage).arity; ++k) {
            const int operand = add((*operands)[k]);
            ++members_[operand].readers;
            term.operands[k] = static_cast<short>(operand);
            term.differentiated[k] = is_first_order(id_of((*operands)[k]));
        }
    }
    members_.push_back({x, term});
    return static_cast<int>(members_.size()) - 1;
}

bool Group::is_too_large() const {
    Index ops = 0, held = 0;
    for (const Member& member : members_) {
        member.is_leaf() ? held += member.tensor.size() - 1 : ++ops;
    }
    return ops > most_ops || held > most_held * root().size();
}

bool Group::mark_summed() const {
    bool fresh = true;
    for (const Member& member : members_) {
        if (!member.is_leaf() && recipe_of(storage_of(member.tensor)).summed.exchange(true)) fresh = false;
    }
    return fresh;
}

Expression Group::expression() const {
    Expression expression;
    expression.terms.reserve(members_.size());
    for (const Member& member : members_) {
        const Index size = member.tensor.size();
        Expression::Term& term = expression.terms.emplace_back(member.term);
        term.coverage = size == root().size() ? Coverage::whole : size == 1 ? Coverage::single : Coverage::broadcast;
        term.differentiated = {};
    }
    return expression;
}

Expression Group::as_sum(bool with_gradients) const {
    Expression sum = expression();
    sum.sums = true;
    PoolVector<char> reached(members_.size());
    reached.back() = with_gradients ? 1 : 0;
    for (std::size_t i = members_.size(); i-- > 0;) {
        if (reached[i] == 0) continue;
        Expression::Term& term = sum.terms[i];
        term.differentiated = members_[i].term.differentiated;
        term.written = term.is_leaf() && term.coverage == Coverage::whole;
        for (std::size_t k = 0; k < term.operands.size(); ++k) {
            if (term.differentiated[k]) reached[term.operands[k]] = 1;
        }
    }
    return sum;
}

PoolVector<Binding> Group::bindings() const {
    PoolVector<Binding> arrays(members_.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
        if (!members_[i].is_leaf()) continue;
        Storage& leaf = storage_of(members_[i].tensor);
        arrays[i] = {data_of(leaf), leaf.dtype};
        if (leaf.size != root().size()) arrays[i].view = Strided::broadcast(leaf.shape, root().shape());
    }
    return arrays;
}

void Group::compute() const {
    if (members_.back().is_leaf()) return;
    Expression values = expression();
    for (std::size_t i = 0; i < members_.size(); ++i) {
        // Another thread may be taking or dropping a reference. Either answer is right: what is not kept stays pending.
        const int references = storage_of(members_[i].tensor).references.load(std::memory_order_relaxed);
        values.terms[i].written = !members_[i].is_leaf() && references > members_[i].readers + 1;
    }
    values.terms.back().written = true;
    const std::shared_ptr<const Program> program = plan_for(values);

    PoolVector<Binding> arrays = bindings();
    PoolVector<Elements> results;
    results.reserve(program->results.size());
    for (const int member : program->results) {
        const Storage& storage = storage_of(members_[member].tensor);
        results.emplace_back(pool_allocate(byte_count(storage)), FreeElements{byte_count(storage)});
        arrays.push_back({results.back().get(), storage.dtype});
    }
    run_program(*program, root().size(), arrays);
    for (std::size_t i = 0; i < results.size(); ++i) {
        publish(storage_of(members_[program->results[i]].tensor), std::move(results[i]));
    }
}

}  // namespace ebb::detail
