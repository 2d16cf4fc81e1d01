#pragma once

#include <set>

#include "ebb/core/params.hpp"
#include "ebb/optim/detail/any_rule.hpp"
#include "ebb/optim/detail/cell_ref.hpp"

namespace ebb {

/// What a group of parameters has of its own.
struct GroupOptions {
    std::optional<double> lr{};  ///< Their rate now. It keeps its ratio to the optimiser's as that changes.
    std::optional<double> weight_decay{};
};

/// Any optimiser, as a value: `Optimiser opt = Adam{1e-3};`. A copy has its own state, for the same parameters.
/// State follows the cell, so parameters may come in either style, in any order, and a few at a time.
class Optimiser {
public:
    /// Updates in place each parameter that is neither frozen nor unused. `gradients` is a tree of the same structure,
    /// or a `Grads` that has every parameter. Throws, with nothing written, unless they match, or inside a gradient
    /// call that tracks either, or if a copy or a replacement of a grouped parameter would be stepped without a group.
    template <detail::Tree Parameters, detail::Tree Gradients>
    void step(const Parameters& parameters, const Gradients& gradients) {
        step_tree(parameters, gradients);
    }

    /// How many steps have been taken: the argument for a schedule.
    Index steps() const { return steps_; }

    double lr() const { return lr_; }
    /// The rate of one parameter, which its group may set.
    double lr(const Param& param) const;
    /// Throws unless `rate` is finite and not negative.
    void set_lr(double rate);

    /// Gives the parameters of `tree` a rate or a decay of their own. They leave any earlier group.
    /// A group holds cells, so add it again after `cast`, `clone` or replacing a layer.
    template <detail::Tree T>
    void add_group(const T& tree, const GroupOptions& options) {
        group_tree(tree, options);
    }

    /// Forgets the state and the count of steps. The hyperparameters and groups stay.
    void reset();

    void ebb_archive(Archive& archive);

protected:
    Optimiser(double rate, std::shared_ptr<const detail::AnyRule> rule);

    const detail::AnyRule& rule() const { return *rule_; }
    void set_rule(std::shared_ptr<const detail::AnyRule> rule);

private:
    struct Group {
        GroupOptions options;
        double base_lr = 1;  ///< The optimiser's rate when the group was made.
        void ebb_archive(Archive& archive);
    };
    struct Slot {
        detail::CellRef cell;
        Index count = 0;
        Index group = -1;
        Index last_call = 0;          ///< Shows a tied cell that this call of `step` has already met.
        std::vector<Tensor> state{};  ///< Empty until the first step.
    };

    void step_tree(detail::TreeRef parameters, detail::TreeRef gradients);
    void step_tree(detail::TreeRef parameters, const Grads& gradients);
    /// `cells` has the parameter at each place of the tree, so a tied one several times.
    void step_cells(detail::TreeRef parameters, std::span<detail::Cell* const> cells,
                    std::span<detail::Cell* const> gradients);
    /// What a rule that sees whole tensors makes of one parameter. Nothing is written yet.
    TensorStep updated(detail::TreeRef parameters, const Slot& slot, const Tensor& gradient) const;
    void group_tree(detail::TreeRef tree, const GroupOptions& options);

    void join_group(Slot& slot, Index group);
    /// For a parameter that has no slot yet. They throw if it may be meant to be in a group.
    void require_members_alive(detail::TreeRef parameters, const detail::Cell& newcomer) const;
    void require_no_lost_group(detail::TreeRef parameters, std::span<detail::Cell* const> cells,
                               const detail::Cell& newcomer) const;

    Slot& slot_for(detail::Cell* cell);
    void drop_abandoned();
    detail::StepSettings next_settings(const Slot& slot) const;
    void archive_slot(Archive& archive, const detail::ArchivedParam& parameter);

    std::shared_ptr<const detail::AnyRule> rule_;
    std::vector<RuleState> layout_;
    double lr_ = 0;
    Index steps_ = 0;
    Index calls_ = 0;
    std::vector<Group> groups_;
    std::set<std::uint32_t> grouped_lineages_;  ///< Of every cell that has been in a group.
    detail::CellMap<Slot> slots_;
    std::size_t slots_at_last_drop_ = 0;
};

/// The optimiser of one rule: see rule.hpp. The constructors throw for a hyperparameter out of range.
template <class Rule>
class OptimiserWith : public Optimiser {
public:
    OptimiserWith() : OptimiserWith(Rule::default_lr) {}
    explicit OptimiserWith(double rate, const Rule& options = {}) : Optimiser(rate, detail::hold_rule(options)) {}

    const Rule& options() const {
        const Rule* held = detail::held_rule<Rule>(rule());
        if (held == nullptr) detail::fail("{}: this optimiser has been assigned a {}", Rule::name, rule().name());
        return *held;
    }
    /// Replaces all the hyperparameters, and keeps the state. To change only some, start from a copy of `options()`.
    void set_options(const Rule& options) { set_rule(detail::hold_rule(options)); }
};

}  // namespace ebb
