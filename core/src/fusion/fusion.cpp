#include "fusion/fusion.hpp"

#include <algorithm>
#include <cfenv>

#include "ebb/core/detail/tape/track.hpp"
#include "fusion/group.hpp"

namespace ebb::detail {
namespace {

/// The gradients of a sum are held until the sweep, which the unfused program would not do. So a gradient call finds
/// them ahead for few sums, and only for those with few.
constexpr int most_sums_ahead = 2;
constexpr std::size_t most_gradients_ahead = 5;

bool take_turn_ahead() {
    if (std::exchange(thread_context.summing_call, recorder.outermost) != recorder.outermost)
        thread_context.sums_ahead = 0;
    return thread_context.sums_ahead++ < most_sums_ahead;
}

/// The NaN check and a tracer look at each op as it runs, and a nested gradient has no use for first derivatives alone.
bool sees_each_op() { return is_nested() || is_tracing() || nan_check_on.load(std::memory_order_relaxed); }

bool is_worth_deferring(Index size) {
    if (size < (thread_context.compilation != nullptr ? thresholds.compiled_elements : thresholds.fused_elements)) {
        return false;
    }
    // A sweep, and a thread that prepares batches, would only leave their work to whoever reads the result.
    const bool hands_results_on = recorder.paused || (thread_context.serial && recorder.call == nullptr);
    return !hands_results_on && !sees_each_op();
}

/// Whether `x` is still to be computed, and its id, if it is tracked, is that of the op in its recipe. It is another
/// once `x` has been made the input of a gradient call, or the result of a custom rule.
bool can_join_group(const Tensor& x) {
    const Storage& storage = storage_of(x);
    return awaits_fusion(storage) && (id_of(x) < first_tape_id || id_of(x) == recipe_of(storage).id);
}

}  // namespace

std::optional<Tensor> defer(ElementOp op, const Shape& shape, const ElementOperands& operands) {
    const auto is_exposed = [](const Tensor* x) { return x != nullptr && base_of(storage_of(*x)).exposed; };
    // `polygamma` checks its order as it runs, and errors are never put off.
    if (!is_worth_deferring(element_count(shape)) || op.function == Function::polygamma_2 ||
        std::any_of(operands.begin(), operands.end(), is_exposed)) {
        return std::nullopt;
    }

    auto recipe = std::make_unique<Recipe>(op);
    for (const Tensor* x : operands) {
        if (x == nullptr) break;
        if (awaits_fusion(storage_of(*x)) && (!can_join_group(*x) || x->shape() != shape)) data_of(storage_of(*x));
        recipe->operands.at(recipe->arity++) = *x;
    }
    Tensor y = adopt(new_pending(shape, op.to, Form::fused, Owner::pool, std::move(recipe)));
    for (const Tensor* x : operands) {
        if (x != nullptr && awaits_fusion(storage_of(*x)) && Group(y).is_too_large()) data_of(storage_of(*x));
    }
    return y;
}

void note_recorded(const Tensor& y) {
    if (storage_of(y).form == Form::fused) recipe_of(storage_of(y)).id = id_of(y);
}

std::optional<GroupSum> sum_group(const Tensor& x, double divisor) {
    if (!can_join_group(x) || sees_each_op()) return std::nullopt;
    const Group group(x);
    // A value that is summed twice is worth keeping, or a loop that sums its running state would recompute all of it.
    if (group.members().back().is_leaf() || !group.mark_summed()) return std::nullopt;

    const bool tracked = is_first_order(id_of(x));
    const std::shared_ptr<const Program> program = plan_for(group.as_sum(tracked));
    if (program->results.size() > most_gradients_ahead || (tracked && !take_turn_ahead())) return std::nullopt;

    GroupSum sum;
    PoolVector<Binding> arrays = group.bindings();
    for (const int leaf : program->results) {
        const Tensor& read = sum.leaves.emplace_back(group.members()[leaf].tensor);
        arrays.push_back({out<void>(sum.gradients.emplace_back(uninitialised_like(x, read.dtype()))), read.dtype()});
    }
    const Outcome outcome = run_program(*program, x.size(), arrays, 1 / divisor);
    sum.total = outcome.total;
    sum.overflowed = (outcome.exceptions & FE_OVERFLOW) != 0;
    sum.underflowed = (outcome.exceptions & FE_UNDERFLOW) != 0;
    return sum;
}

}  // namespace ebb::detail
