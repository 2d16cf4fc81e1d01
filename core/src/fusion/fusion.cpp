// Only values are put off. Every op has its node on the tape as usual, so the sweep is right whatever happens here.
//
// A sum of a pending tensor runs its group without keeping anything, and finds the leaves' adjoints in the same pass,
// on a guess at its own. The sweep takes those only where they have the very bits that it would compute.

#include "ebb/core/detail/fusion/fusion.hpp"

#include <algorithm>

#include "ebb/core/detail/ops/apply.hpp"
#include "fusion/group.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "tape/deferred.hpp"
#include "tape/sweep.hpp"

namespace ebb::detail {

constinit thread_local const std::shared_ptr<PlanCache>* compiled_plans = nullptr;

namespace {

/// A guess holds its adjoints until the sweep, which the unfused program does not. So a call makes few, and small ones.
constexpr int most_guesses = 2;
constexpr std::size_t most_guessed_results = 5;

/// A tracked member of a group, and how many readers it has if the group's are its last.
struct Readership {
    Slot slot;
    std::uint32_t expected;
};

/// With any other reader, the sweep would add up the same terms in another order.
bool is_closed(const Tape& tape, std::span<const Readership> members) {
    return std::all_of(members.begin(), members.end(), [&](Readership member) {
        return tape.variable(member.slot).readers == member.expected && !tape.variable(member.slot).written;
    });
}

/// A group's program with its leaves, which sums the root and finds their adjoints.
class Pass {
public:
    Pass(const Group& group, std::shared_ptr<const Program> program)
        : program_(std::move(program)), arrays_(group.bindings()), leaves_(group.members().size()) {
        const Storage& root = *group.members().back().storage;
        shape_ = root.shape;
        dtype_ = root.dtype;
        for (std::size_t i = 0; i < leaves_.size(); ++i) {
            const Group::Member& member = group.members()[i];
            if (member.is_leaf()) leaves_[i] = {adopt(retain(member.storage)), member.slot};
        }
        arrays_.emplace_back();
        for (std::size_t i = 0; i < program_->results.size(); ++i) {
            arrays_.push_back({out<void>(adjoints_.emplace_back(uninitialised(shape_, dtype_))), true});
        }
    }

    /// `each` is the adjoint of every element of the root.
    double run_for(double each) {
        each_ = each;
        return with_float_type(dtype_, [&]<class T>(T) {
            T seed = static_cast<T>(each);
            arrays_[program_->seed()].data = &seed;
            return run(*program_, dtype_, element_count(shape_), arrays_);
        });
    }

    void hand_over(Sweep& sweep, double each) {
        if (std::bit_cast<std::uint64_t>(each) != std::bit_cast<std::uint64_t>(each_)) run_for(each);
        for (std::size_t i = 0; i < adjoints_.size(); ++i) {
            const auto& [leaf, slot] = leaves_[program_->results[i]];
            sweep.add({slot, false, 1}, sum_repeats(std::move(adjoints_[i]), repeated_axes(leaf.shape(), shape_)));
        }
    }

private:
    std::shared_ptr<const Program> program_;
    PoolVector<Binding> arrays_;
    PoolVector<std::pair<Tensor, Slot>> leaves_;
    PoolVector<Tensor> adjoints_;
    Shape shape_;
    DType dtype_;
    double each_ = 0;
};

/// The sum of a tensor that was pending, which has been worked out.
struct FusedSum {
    const char* name;
    SumAll plain;
    std::shared_ptr<Planned> planned = {};
    double total = 0;
    std::shared_ptr<Pass> guess = {};
    PoolVector<Readership> members = {};

    Real result(const Tensor& x) const { return guess != nullptr ? total / plain.divisor : plain.result(x); }
    void save(Needs needs, const Real& y, const Tensor& x) { plain.save(needs, y, x); }

    void backward(Backward& back, const Real& dy) const {
        planned->note_adjoint(value(dy));
        if (guess != nullptr && is_closed(back.sweep().tape(), members)) {
            return guess->hand_over(back.sweep(), value(dy / plain.divisor));
        }
        if (guess != nullptr) planned->has_other_readers = true;
        plain.backward(back, dy);
    }
    void backward_in_ops(Backward& back, const Real& dy) const { plain.backward_in_ops(back, dy); }
};

/// Sums the group of `x` in one pass if that promises to pay, and else gives `x` its elements.
void work_out(FusedSum& sum, Planner& planner, const Tensor& x) {
    const std::lock_guard lock(planner.mutex);
    if (!is_pending(storage_of(x))) return;
    const Group group(storage_of(x));
    const Expression form = group.expression();
    sum.planned = planner.plan_for(form);

    const Slot root = operand(x).slot;
    bool is_fresh = true;
    for (const Group::Member& member : group.members()) {
        if (member.slot != 0) sum.members.push_back({member.slot, member.earlier_readers + member.readers});
        is_fresh = is_fresh && (member.is_leaf() || recipe_of(*member.storage).summed_by == nullptr);
    }
    const bool promising = is_fresh && sum.planned->rewards_guessing() && is_closed(*recorder.tape, sum.members) &&
                           (root == 0 || planner.guesses < most_guesses);
    const auto program = promising ? planner.program_for(*sum.planned, form, {}) : nullptr;
    if (!promising || program->results.size() > most_guessed_results) return group.compute();

    sum.guess = std::allocate_shared<Pass>(PoolAllocator<Pass>{}, group, program);
    sum.total = sum.guess->run_for(sum.planned->last_adjoint / sum.plain.divisor);
    sum.members.push_back({root, 1});
    planner.guesses += root != 0 ? 1 : 0;
    for (const Group::Member& member : group.members()) {
        if (!member.is_leaf()) recipe_of(*member.storage).summed_by = sum.planned;
    }
}

}  // namespace

bool Fusion::owns(const Tensor& x) const {
    Storage& storage = storage_of(x);
    if (!is_pending(storage)) return false;
    const Recipe* recipe = form_of<Recipe>(x);
    if (recipe != nullptr && recipe->planner == planner_ && recipe->id == id_of(x)) return true;
    data_of(storage);
    return false;
}

Tensor Fusion::defer(Function f, const Shape& shape, std::array<const Tensor*, 2> operands) {
    if (planner_ == nullptr) {
        thread_local const std::shared_ptr<PlanCache> for_plain_calls = std::make_shared<PlanCache>();
        planner_ =
            std::allocate_shared<Planner>(PoolAllocator<Planner>{}, plans_ != nullptr ? *plans_ : for_plain_calls);
    }
    Tensor y = adopt(new_header(shape, element_count(shape), operands[0]->dtype()));
    auto* recipe = new Recipe;
    storage_of(y).pending = recipe;
    recipe->planner = planner_;
    recipe->f = f;
    recipe->order = planner_->ops++;
    for (int k = 0; k < describe(f).arity; ++k) {
        const Tensor& x = recipe->operands[k] = *operands[k];
        if (owns(x) && x.shape() != shape) data_of(storage_of(x));
        recipe->slots[k] = operand(x).slot;
        recipe->earlier_readers[k] = recorder.tape->variable(recipe->slots[k]).readers;
        if (recipe->slots[k] != 0) recipe->id = recorder.base + recorder.tape->next_variable();
    }

    const std::lock_guard lock(planner_->mutex);
    for (const Tensor& x : recipe->operands) {
        if (is_pending(storage_of(x)) && Group(storage_of(y)).is_too_large()) Group(storage_of(x)).compute();
    }
    return y;
}

Real Fusion::sum(const char* name, const Tensor& x, double divisor) {
    FusedSum fused{name, {name, divisor}};
    if (owns(x)) work_out(fused, *planner_, x);
    return fused.planned != nullptr ? apply(std::move(fused), x) : apply(fused.plain, x);
}

void Fusion::count_call() const {
    PlanCache& cache = **plans_;
    ++(planner_ != nullptr && planner_->has_planned ? cache.rebuilds : cache.hits);
}

}  // namespace ebb::detail
