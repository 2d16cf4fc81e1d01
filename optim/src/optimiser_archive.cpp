// An optimiser in a checkpoint. These names are part of the file format.

#include "ebb/core/detail/base/require.hpp"
#include "ebb/optim/optimiser.hpp"

namespace ebb {

using namespace detail;

void Optimiser::Group::ebb_archive(Archive& archive) {
    archive("lr", options.lr);
    archive("weight_decay", options.weight_decay);
    archive("base_lr", base_lr);
    require_not_negative("group", "lr", options.lr.value_or(0));
    require_not_negative("group", "weight_decay", options.weight_decay.value_or(0));
    require_positive("group", "base_lr", base_lr);
}

void Optimiser::archive_slot(Archive& archive, const ArchivedParam& parameter) {
    const std::string count_name = Archive::name_for("step", parameter);
    const std::string group_name = Archive::name_for("group", parameter);
    if (archive.loading() ? !archive.has(count_name) : slots_.find(parameter.cell) == nullptr) return;

    Slot& slot = slot_for(parameter.cell);
    archive(count_name, slot.count);
    require_count(rule_->name(), count_name.c_str(), slot.count);
    if (archive.loading() ? archive.has(group_name) : slot.group >= 0) {
        archive(group_name, slot.group);
        if (slot.group < 0 || slot.group >= std::ssize(groups_)) {
            fail("{}: parameter '{}' is in group {} of {}", rule_->name(), parameter.path, slot.group, groups_.size());
        }
        if (archive.loading()) join_group(slot, slot.group);
    }
    if (slot.count == 0) return;
    slot.state.resize(layout_.size());
    for (std::size_t k = 0; k < layout_.size(); ++k) {
        const std::string name = "state." + layout_[k].name;
        if (!rule_->sees_tensors()) {
            archive.tensor_for(name, parameter, slot.state[k]);
            continue;
        }
        // Such a rule chooses its state's shapes. A model that is loaded in f64 needs its state in f64 too.
        archive(Archive::name_for(name, parameter), slot.state[k]);
        if (archive.loading()) slot.state[k] = cast_if_floating(slot.state[k], parameter.cell->tensor.dtype());
    }
}

void Optimiser::ebb_archive(Archive& archive) {
    archive.note_optimiser();
    std::string kind = rule_->name();
    archive("rule", kind);
    if (kind != rule_->name()) fail("expected an optimiser of kind {}, and the file has {}", rule_->name(), kind);

    struct Options {
        std::shared_ptr<const AnyRule> rule;
        void ebb_archive(Archive& inner) { rule = rule->archive(inner); }
    } options{rule_};
    double rate = lr_;
    archive("options", options);
    archive("lr", rate);
    archive("steps", steps_);
    archive("groups", groups_);
    require_count(rule_->name(), "steps", steps_);

    if (archive.loading()) {
        slots_ = {};
        grouped_lineages_.clear();
        set_rule(options.rule);
        set_lr(rate);
    }
    for (const ArchivedParam& parameter : archive.parameters()) archive_slot(archive, parameter);
    for (const auto& [cell, slot] : slots_) {
        if (!slot.cell.abandoned()) archive.require_listed(*cell);
    }
}

}  // namespace ebb
