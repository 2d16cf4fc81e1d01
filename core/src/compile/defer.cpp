// Every deferred op has its node on the tape, as in a plain call. But only those whose result is read get an adjoint,
// and their rule carries it through the whole group to the leaves, past the nodes between.

#include "compile/defer.hpp"

#include "compile/group.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "ops/elementwise.hpp"
#include "storage.hpp"
#include "tape/sweep.hpp"

namespace ebb::detail {
namespace {

/// Sends the adjoint of `y` to the leaves of its group.
void send_back(Planner& planner, Backward& back, const Tensor& y, Recipe& recipe, const Group::Wanted& wanted) {
    const std::lock_guard lock(planner.mutex);
    for (auto& [target, tensor] : Group::run(planner, y, recipe, wanted).adjoints) {
        back.sweep().add(target, std::move(tensor));
    }
}

}  // namespace

bool can_fuse(const Tensor& x) {
    const Deferred* deferred = storage_of(x).deferred;
    if (deferred != nullptr && should_defer(x.size()) && deferred->planner == &recorder.call->planner()) {
        const std::lock_guard lock(deferred->planner->mutex);
        if (deferred->recipe != nullptr && deferred->recipe->id == id_of(x)) return true;
    }
    data_of(storage_of(x));
    return false;
}

Tensor defer(Function f, const Shape& shape, const Tensor& a, const Tensor* b) {
    Planner& planner = recorder.call->planner();
    const std::lock_guard lock(planner.mutex);
    Tensor y = without_elements(shape, a.dtype());
    const auto recipe =
        std::allocate_shared<Recipe>(PoolAllocator<Recipe>{}, Recipe{f, {a, b != nullptr ? *b : Tensor{}}, {}});
    for (const int k : {0, 1}) {
        const Tensor& x = recipe->operands[k];
        recipe->slots[k] = operand(x).slot;
        if (!is_pending(x)) continue;
        const int weight = recipe->weight + storage_of(x).deferred->recipe->weight;
        if (x.shape() == shape && weight <= Expression::most_ops) {
            recipe->weight = weight;
        } else {
            materialise(storage_of(x));
        }
    }

    auto* deferred = new Deferred{{}, &planner, &storage_of(y), recipe, planner.deferred, &planner.deferred};
    if (planner.deferred != nullptr) planner.deferred->link_here = &deferred->next;
    storage_of(y).deferred = planner.deferred = deferred;

    const std::array operands{operand(recipe->operands[0]), operand(recipe->operands[1])};
    if (auto node = track_all(describe(f).name, y, operands)) {
        recipe->id = id_of(y);
        node.rule([&planner, recipe, y](Backward& back, const Tensor& dy) {
            send_back(planner, back, y, *recipe, {.seed = &dy});
        });
    }
    return y;
}

void materialise(Storage& storage) {
    if (storage.deferred == nullptr)
        throw OutOfMemory("out of memory: this tensor's gradient call could not compute it");
    Deferred& deferred = *storage.deferred;
    const std::lock_guard lock(deferred.planner->mutex);
    if (storage.data != nullptr) return;
    const Tensor root = adopt(retain(&storage));
    const Tensor elements = Group::run(*deferred.planner, root, *deferred.recipe, {.value = true}).value;
    std::atomic_thread_fence(std::memory_order_release);  // a thread that sees the pointer does not take the lock
    storage.data = std::exchange(storage_of(elements).data, nullptr);
    deferred.recipe.reset();
}

Real sum_pending(const Tensor& x, double divisor) {
    Planner& planner = recorder.call->planner();
    const std::lock_guard lock(planner.mutex);
    Recipe& recipe = *storage_of(x).deferred->recipe;
    // A sum's adjoint is one number, so the leaves' adjoints are known up to that factor now, while the tiles are hot.
    const Tensor seed = full({}, 1 / divisor, x.dtype());
    const Group::View everything{{}, x.shape()};
    Group::Results results = Group::run(planner, x, recipe, {true, &everything, recipe.id != 0 ? &seed : nullptr});

    Real y = *in<double>(results.value) / divisor;
    const Operand whole = operand(x);
    if (auto node = track_all("sum", y, {&whole, 1})) {
        using Partials = PoolVector<Group::Adjoint>;
        // The rule may use them up, since a call that defers is swept once.
        node.rule([partials = std::allocate_shared<Partials>(PoolAllocator<Partials>{}, std::move(results.adjoints))](
                      Backward& back, const Real& dy) {
            for (auto& [target, tensor] : *partials) {
                if (dy != 1) {
                    const Tensor factor = full({}, dy, tensor.dtype());
                    tensor = map_adjoints(Function::multiply_2, 0, std::move(tensor), factor, factor, factor);
                }
                back.sweep().add(target, std::move(tensor));
            }
        });
    }
    return y;
}

Tensor sum_pending(const Tensor& x, AxisSplit split, double divisor, const Shape& shape) {
    Planner& planner = recorder.call->planner();
    const std::lock_guard lock(planner.mutex);
    const std::shared_ptr<Recipe> recipe = storage_of(x).deferred->recipe;
    const Group::View view{{split.outer, 1, split.inner}, {split.outer, split.length, split.inner}};
    Tensor y;
    {
        const Pause eagerly;
        y = with_shape(cast(Group::run(planner, x, *recipe, {true, &view}).value / divisor, x.dtype()), shape);
    }
    if (auto node = track("sum", y, x)) {
        node.rule([&planner, recipe, x, view, divisor](Backward& back, const Tensor& dy) {
            const Tensor seed = dy / divisor;
            send_back(planner, back, x, *recipe, {.seed = &seed, .seed_view = &view});
        });
    }
    return y;
}

}  // namespace ebb::detail
