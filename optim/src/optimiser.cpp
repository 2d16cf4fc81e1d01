#include "ebb/optim/optimiser.hpp"

#include "ebb/core/detail/base/flush_subnormals.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "step_jobs.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr double nanoseconds_a_block = 25;

/// The cell at each place of a tree that holds a parameter.
struct Places final : Visitor {
    explicit Places(TreeRef tree) {
        cells.reserve(32);
        tree.walk(*this);
    }
    void param(Param& param) override { cells.push_back(&cell_of(param)); }

    PoolVector<Cell*> cells;
};

/// Whether `cell` is to be stepped. Throws if it cannot be.
bool is_stepped(const char* op, TreeRef tree, const Cell& cell, const Cell& gradient) {
    const auto path = [&] { return path_of(&cell, tree).value_or(""); };
    const Tensor &w = cell.tensor, &g = gradient.tensor;
    if (w.dtype() != g.dtype() || w.shape() != g.shape()) {
        fail("{}: expected a gradient of {} {} for parameter '{}', got {} {}", op, w.dtype(), w.shape(), path(),
             g.dtype(), g.shape());
    }
    if (cell.frozen || gradient.unused) return false;
    cell.require_writable(op);
    if (&cell == &gradient) fail("{}: parameter '{}' was given as its own gradient", op, path());
    if (is_tracked(w) || is_tracked(g)) {
        fail(
            "{}: a step is not differentiable, and a running gradient call tracks parameter '{}' or its gradient; "
            "use stop_gradient, or map_params to differentiate through an update",
            op, path());
    }
    return true;
}

/// A stretch of jobs with the same settings. Usually there is one.
struct Run {
    StepSettings settings;
    std::size_t first, count;
};

}  // namespace

void detail::too_few_states(std::size_t taken, std::size_t declared) {
    fail("step: the rule's update takes {} states, and its state() declares {}", taken, declared);
}

Optimiser::Optimiser(double rate, std::shared_ptr<const AnyRule> rule) {
    set_rule(std::move(rule));
    set_lr(rate);
}

void Optimiser::set_lr(double rate) {
    require_not_negative(rule_->name(), "lr", rate);
    lr_ = rate;
}

double Optimiser::lr(const Param& param) const {
    const Slot* slot = slots_.find(&cell_of(param));
    return slot != nullptr ? next_settings(*slot).lr : lr_;
}

void Optimiser::set_rule(std::shared_ptr<const AnyRule> rule) {
    std::vector<RuleState> layout = rule->state();
    if (layout.size() > max_rule_states) {
        fail("{}: a rule has at most {} states, got {}", rule->name(), max_rule_states, layout.size());
    }
    const auto same_name = [](const RuleState& a, const RuleState& b) { return a.name == b.name; };
    if (!std::equal(layout.begin(), layout.end(), layout_.begin(), layout_.end(), same_name)) {
        // As when momentum is switched on: the states that both rules have carry over.
        CellMap<Slot> slots = slots_;
        for (auto& [cell, slot] : slots) {
            if (slot.state.size() != layout_.size()) continue;
            const std::vector<Tensor> old = std::exchange(slot.state, {});
            for (const RuleState& state : layout) {
                std::size_t k = 0;
                while (k < old.size() && !same_name(layout_[k], state)) ++k;
                slot.state.push_back(k < old.size() ? old[k]
                                                    : full(cell->tensor.shape(), state.initial, cell->tensor.dtype()));
            }
        }
        slots_ = std::move(slots);
    }
    layout_ = std::move(layout);
    rule_ = std::move(rule);
}

void Optimiser::group_tree(TreeRef tree, const GroupOptions& options) {
    const char* const op = "add_group";
    if (options.lr) require_not_negative(op, "lr", *options.lr);
    if (options.lr && lr_ == 0) fail("{}: a group's rate keeps its ratio to the optimiser's, and that is 0", op);
    if (options.weight_decay) require_not_negative(op, "weight_decay", *options.weight_decay);
    if (options.weight_decay && !rule_->has_weight_decay()) fail("{}: {} has no weight_decay", op, rule_->name());

    const PoolVector<Cell*> cells = param_cells(tree);
    // Whoever adds a group has seen to the layers that were replaced.
    for (auto& entry : slots_) {
        if (entry.value.cell.abandoned()) entry.value.group = -1;
    }
    for (Cell* cell : cells) slot_for(cell);
    groups_.push_back({options, options.lr ? lr_ : 1});
    for (Cell* cell : cells) join_group(slot_for(cell), std::ssize(groups_) - 1);
}

void Optimiser::join_group(Slot& slot, Index group) {
    static constinit std::atomic<std::uint32_t> last_lineage{0};
    if (slot.cell->lineage == 0) slot.cell->lineage = ++last_lineage;
    grouped_lineages_.insert(slot.cell->lineage);
    slot.group = group;
}

void Optimiser::require_members_alive(TreeRef parameters, const Cell& newcomer) const {
    for (const auto& [cell, slot] : slots_) {
        if (slot.group < 0 || !slot.cell.abandoned()) continue;
        fail(
            "{}: a parameter of shape {} that was in a group is gone, and '{}' is new, as after cast, clone or "
            "replacing a layer; call add_group for the new parameters, with {{}} if they need no options",
            rule_->name(), cell->tensor.shape(), path_of(&newcomer, parameters).value_or(""));
    }
}

void Optimiser::require_no_lost_group(TreeRef parameters, std::span<Cell* const> cells, const Cell& newcomer) const {
    if (!grouped_lineages_.contains(newcomer.lineage)) return;
    // A copy that is stepped beside its grouped original has not taken its place.
    for (const Cell* cell : cells) {
        const Slot* slot = cell->lineage == newcomer.lineage ? slots_.find(cell) : nullptr;
        if (slot != nullptr && slot->group >= 0) return;
    }
    fail(
        "{}: parameter '{}' is a copy of one that was in a group, as after cast or clone, and is in none itself; "
        "call add_group for it, with {{}} if it needs no options",
        rule_->name(), path_of(&newcomer, parameters).value_or(""));
}

void Optimiser::reset() {
    steps_ = 0;
    for (auto& entry : slots_) {
        entry.value.count = 0;
        entry.value.state.clear();
    }
}

Optimiser::Slot& Optimiser::slot_for(Cell* cell) {
    if (Slot* slot = slots_.find(cell)) return *slot;
    // One optimiser may outlive many models. Looking each time the map has doubled costs a constant for each slot.
    if (slots_.size() > 2 * slots_at_last_drop_) drop_abandoned();
    return slots_.insert(cell, {CellRef(cell)});
}

void Optimiser::drop_abandoned() {
    CellMap<Slot> kept;
    for (const auto& [cell, slot] : slots_) {
        if (!slot.cell.abandoned()) kept.insert(cell, slot);
    }
    slots_ = std::move(kept);
    slots_at_last_drop_ = slots_.size();
}

StepSettings Optimiser::next_settings(const Slot& slot) const {
    StepSettings settings{slot.cell->tensor.dtype(), lr_, std::nullopt, slot.count + 1};
    if (slot.group >= 0) {
        const Group& group = groups_[static_cast<std::size_t>(slot.group)];
        if (group.options.lr) settings.lr = *group.options.lr * (lr_ / group.base_lr);
        settings.weight_decay = group.options.weight_decay;
    }
    return settings;
}

void Optimiser::step_tree(TreeRef parameters, TreeRef gradients) {
    const Places ours(parameters), theirs(gradients);
    if (ours.cells.size() != theirs.cells.size()) {
        fail("{}: expected gradients for {} parameters, got {}", rule_->name(), ours.cells.size(), theirs.cells.size());
    }
    step_cells(parameters, ours.cells, theirs.cells);
}

void Optimiser::step_tree(TreeRef parameters, const Grads& gradients) {
    Places places(parameters);
    std::erase_if(places.cells, [](const Cell* cell) { return cell->frozen; });
    PoolVector<Cell*> found(places.cells.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
        found[i] = find_gradient(gradients, *places.cells[i]);
        if (found[i] != nullptr) continue;
        fail("{}: the Grads has no gradient for parameter '{}'", rule_->name(),
             path_of(places.cells[i], parameters).value_or(""));
    }
    step_cells(parameters, places.cells, found);
}

TensorStep Optimiser::updated(TreeRef parameters, const Slot& slot, const Tensor& gradient) const {
    const char* const op = rule_->name();
    const auto path = [&] { return path_of(slot.cell.get(), parameters).value_or(""); };
    if (slot.cell->sparse) fail("{}: it steps whole tensors, and '{}' is a sparse embedding", op, path());
    const Tensor& old = slot.cell->tensor;
    const StepSettings settings = next_settings(slot);
    TensorStep step{settings.lr, settings.count, stop_gradient(old), stop_gradient(gradient), slot.state};
    rule_->update_tensor(settings, step);
    if (step.weight.dtype() != old.dtype() || step.weight.shape() != old.shape() ||
        step.state.size() != layout_.size()) {
        fail("{}: expected the rule to leave '{}' as {} {} with {} states, got {} {} with {}", op, path(), old.dtype(),
             old.shape(), layout_.size(), step.weight.dtype(), step.weight.shape(), step.state.size());
    }
    // A lazy result would keep the tensors of every earlier step alive.
    const auto settle = [](Tensor& x) { writable_data(x = stop_gradient(x)); };
    settle(step.weight);
    std::for_each(step.state.begin(), step.state.end(), settle);
    return step;
}

void Optimiser::step_cells(TreeRef parameters, std::span<Cell* const> cells, std::span<Cell* const> gradients) {
    // Whatever can throw comes first, and changes no value.
    const char* const op = rule_->name();
    StepJobs work;
    PoolVector<StepJob>& jobs = work.jobs;
    PoolVector<Run> runs;
    std::vector<std::pair<Cell*, TensorStep>> whole;
    const bool sees_tensors = rule_->sees_tensors();
    jobs.reserve(cells.size());
    ++calls_;
    bool met_newcomer = false;
    for (std::size_t i = 0; i < cells.size(); ++i) {
        if (!is_stepped(op, parameters, *cells[i], *gradients[i])) continue;
        Tensor& weights = cells[i]->tensor;
        if (weights.dtype() == bf16) {
            fail(
                "{}: cannot step the bf16 parameter '{}', which would round most updates away; freeze it, or cast it "
                "to f32",
                op, path_of(cells[i], parameters).value_or(""));
        }
        Slot* const known = slots_.find(cells[i]);
        if (known == nullptr && !groups_.empty()) {
            require_no_lost_group(parameters, cells, *cells[i]);
            if (!std::exchange(met_newcomer, true)) require_members_alive(parameters, *cells[i]);
        }
        Slot& slot = known != nullptr ? *known : slot_for(cells[i]);
        if (std::exchange(slot.last_call, calls_) == calls_) continue;
        while (slot.state.size() < layout_.size()) {
            slot.state.push_back(full(weights.shape(), layout_[slot.state.size()].initial, weights.dtype()));
        }
        if (sees_tensors) {
            whole.emplace_back(cells[i], updated(parameters, slot, gradients[i]->tensor));
            continue;
        }

        const StepSettings settings = next_settings(slot);
        if (runs.empty() || runs.back().settings != settings) runs.push_back({settings, jobs.size(), 0});
        work.add(*cells[i], gradients[i]->tensor, slot.state);
        runs.back().count = jobs.size() - runs.back().first;
    }

    parallel_for(work.blocks(), nanoseconds_a_block, [&](Index begin, Index end) {
        // Not around the loop: a thread that was started meanwhile would inherit the mode, and keep it.
        const FlushSubnormals flush;
        for (const Run& run : runs) {
            const std::span<const StepJob> share(jobs.data() + run.first, run.count);
            rule_->update(run.settings, {share, begin * StepJobs::block, end * StepJobs::block, layout_.size()});
        }
    });
    for (auto& [cell, step] : whole) {
        cell->tensor = std::move(step.weight);
        slots_.find(cell)->state = std::move(step.state);
    }

    for (const Cell* cell : cells) {
        Slot* const slot = slots_.find(cell);
        if (slot != nullptr && std::exchange(slot->last_call, 0) == calls_) ++slot->count;
    }
    ++steps_;
}

}  // namespace ebb
