#include "ebb/optim/optimiser.hpp"

#include "ebb/core/detail/parallel.hpp"
#include "flush_subnormals.hpp"
#include "require.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Threads share out whole blocks. So they share no cache line, and the result does not depend on their number.
constexpr Index block = 64;
constexpr double nanoseconds_a_block = 25;

/// The cells of a tree's parameters, each once, with those of their gradients in a `Grads`.
class GradsLookup final : public Visitor {
public:
    GradsLookup(const char* op, const Grads& grads) : op_(op), grads_(grads) {
        cells.reserve(grads.size());
        gradients.reserve(grads.size());
    }

    void param(Param& param) override {
        Cell* const cell = &cell_of(param);
        if (cell->frozen || seen_.find(cell) != nullptr) return;
        Cell* const gradient = find_gradient(grads_, *cell);
        if (gradient == nullptr) fail("{}: the Grads has no gradient for parameter '{}'", op_, path());
        if (gradient->tensor.dtype() != param.dtype() || gradient->tensor.shape() != param.shape()) {
            fail("{}: expected a gradient of {} {} for parameter '{}', got {} {}", op_, param.dtype(), param.shape(),
                 path(), gradient->tensor.dtype(), gradient->tensor.shape());
        }
        seen_.insert(cell, true);
        cells.push_back(cell);
        gradients.push_back(gradient);
    }

    PoolVector<Cell*> cells, gradients;

private:
    const char* op_;
    const Grads& grads_;
    CellMap<bool> seen_;
};

bool is_stepped(const Cell& cell, const Cell& gradient) { return !cell.frozen && !gradient.unused; }

void require_steppable(const char* op, TreeRef tree, const Cell& cell, const Cell& gradient) {
    const auto path = [&] { return path_of(&cell, tree).value_or(""); };
    cell.require_writable(op);
    if (&cell == &gradient) fail("{}: parameter '{}' was given as its own gradient", op, path());
    if (is_tracked(cell.tensor) || is_tracked(gradient.tensor)) {
        fail(
            "{}: a step is not differentiable, and a running gradient call tracks parameter '{}' or its gradient; "
            "use stop_gradient, or map_params to differentiate through an update",
            op, path());
    }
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
    for (Cell* cell : cells) slot_for(cell);
    groups_.push_back({options, options.lr ? lr_ : 1});
    for (Cell* cell : cells) slot_for(cell).group = std::ssize(groups_) - 1;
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
    step_cells(parameters, param_cells(parameters), matching_cells(rule_->name(), parameters, gradients));
}

void Optimiser::step_tree(TreeRef parameters, const Grads& gradients) {
    GradsLookup lookup(rule_->name(), gradients);
    parameters.walk(lookup);
    step_cells(parameters, lookup.cells, lookup.gradients);
}

void Optimiser::step_cells(TreeRef parameters, std::span<Cell* const> cells, std::span<Cell* const> gradients) {
    // Whatever can throw comes first, and changes no value.
    const FlushSubnormals flush;
    const char* const op = rule_->name();
    PoolVector<StepJob> jobs;
    PoolVector<Run> runs;
    jobs.reserve(cells.size());
    Index blocks = 0;
    for (std::size_t i = 0; i < cells.size(); ++i) {
        if (!is_stepped(*cells[i], *gradients[i])) continue;
        require_steppable(op, parameters, *cells[i], *gradients[i]);
        Tensor& weights = cells[i]->tensor;
        Slot& slot = slot_for(cells[i]);
        while (slot.state.size() < layout_.size()) {
            slot.state.push_back(full(weights.shape(), layout_[slot.state.size()].initial, weights.dtype()));
        }

        const StepSettings settings = next_settings(slot);
        if (runs.empty() || runs.back().settings != settings) runs.push_back({settings, jobs.size(), 0});
        ++runs.back().count;

        StepJob& job = jobs.emplace_back();
        job.weights = writable_data(weights);
        job.gradient = data_of(storage_of(gradients[i]->tensor));
        for (std::size_t k = 0; k < slot.state.size(); ++k) job.state[k] = writable_data(slot.state[k]);
        job.start = blocks * block;
        job.size = weights.size();
        blocks += (job.size + block - 1) / block;
    }

    parallel_for(blocks, nanoseconds_a_block, [&](Index begin, Index end) {
        const FlushSubnormals flush_on_this_thread;
        for (const Run& run : runs) {
            const std::span<const StepJob> share(jobs.data() + run.first, run.count);
            rule_->update(run.settings, {share, begin * block, end * block, layout_.size()});
        }
    });

    for (std::size_t i = 0; i < cells.size(); ++i) {
        if (is_stepped(*cells[i], *gradients[i])) ++slots_.find(cells[i])->count;
    }
    ++steps_;
}

}  // namespace ebb
