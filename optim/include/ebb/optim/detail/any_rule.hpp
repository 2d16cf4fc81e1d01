#pragma once

#include <memory>
#include <optional>

#include "ebb/core/detail/trees/archive.hpp"
#include "ebb/optim/rule.hpp"

namespace ebb::detail {

/// What the parameters of one `RuleStep` have in common.
struct StepSettings {
    DType dtype;
    double lr;
    std::optional<double> weight_decay;
    Index count;

    friend bool operator==(const StepSettings&, const StepSettings&) = default;
};

/// A rule of any type. It never changes, so copies of an optimiser share it.
class AnyRule {
public:
    virtual ~AnyRule() = default;

    virtual const char* name() const = 0;
    virtual std::vector<RuleState> state() const = 0;
    virtual bool has_weight_decay() const = 0;
    virtual void update(const StepSettings& settings, const StepShare& share) const = 0;
    /// Whether `update_tensor` is to be called in place of `update`.
    virtual bool sees_tensors() const = 0;
    virtual void update_tensor(const StepSettings& settings, TensorStep& step) const = 0;

    /// Lists the hyperparameters, and returns the rule that they then make.
    virtual std::shared_ptr<const AnyRule> archive(Archive& archive) const = 0;
};

template <class Rule>
concept Decays = requires(Rule& rule) {
    rule.weight_decay = 0.0;
};

template <class Rule>
concept SeesTensors = requires(const Rule& rule, TensorStep& step) {
    rule.update_tensor(step);
};

template <class Rule>
class RuleHolder final : public AnyRule {
public:
    explicit RuleHolder(const Rule& given) : rule(given) {
        if constexpr (requires { rule.check(); }) rule.check();
    }

    const char* name() const override { return Rule::name; }
    std::vector<RuleState> state() const override { return rule.state(); }
    bool has_weight_decay() const override { return Decays<Rule>; }

    bool sees_tensors() const override { return SeesTensors<Rule>; }

    void update([[maybe_unused]] const StepSettings& settings, [[maybe_unused]] const StepShare& share) const override {
        if constexpr (!SeesTensors<Rule>) {
            Rule local = in_group(settings);
            with_float_type(settings.dtype,
                            [&]<class T>(T) { local.update(RuleStep<T>(settings.lr, settings.count, share)); });
        }
    }
    void update_tensor([[maybe_unused]] const StepSettings& settings,
                       [[maybe_unused]] TensorStep& step) const override {
        if constexpr (SeesTensors<Rule>) in_group(settings).update_tensor(step);
    }

    std::shared_ptr<const AnyRule> archive(Archive& archive) const override {
        Rule listed = rule;
        if constexpr (HasFields<Rule>) archive.fields(listed);
        return std::make_shared<RuleHolder>(listed);
    }

    const Rule rule;

private:
    Rule in_group([[maybe_unused]] const StepSettings& settings) const {
        Rule local = rule;
        if constexpr (Decays<Rule>) local.weight_decay = settings.weight_decay.value_or(rule.weight_decay);
        return local;
    }
};

/// Not inline, so that ebb's own rules are compiled once, with the library's flags.
template <class Rule>
std::shared_ptr<const AnyRule> hold_rule(const Rule& rule) {
    return std::make_shared<RuleHolder<Rule>>(rule);
}

/// Null if `rule` is of another type.
template <class Rule>
const Rule* held_rule(const AnyRule& rule) {
    const auto* holder = dynamic_cast<const RuleHolder<Rule>*>(&rule);
    return holder != nullptr ? &holder->rule : nullptr;
}

}  // namespace ebb::detail
