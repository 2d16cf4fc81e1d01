// The checks and the states of ebb's own rules. Their updates are in kernels/tuned/steps.cpp.

#include "ebb/optim/optimisers.hpp"

#include "ebb/core/detail/base/require.hpp"
#include "kernels/steps.hpp"

namespace ebb {

using namespace detail;

namespace {

template <class Options>
void check_adam(const Options& options) {
    require_below_one(Options::name, "beta1", options.beta1);
    require_below_one(Options::name, "beta2", options.beta2);
    require_not_negative(Options::name, "eps", options.eps);
    require_not_negative(Options::name, "weight_decay", options.weight_decay);
}

}  // namespace

void SgdOptions::check() const {
    require_not_negative(name, "momentum", momentum);
    require_up_to_one(name, "dampening", dampening);
    require_not_negative(name, "weight_decay", weight_decay);
    if (nesterov && (momentum == 0 || dampening != 0)) {
        fail("Sgd: nesterov needs momentum and no dampening, got {} and {}", momentum, dampening);
    }
}
std::vector<RuleState> SgdOptions::state() const {
    if (momentum == 0) return {};
    return {{"momentum_buffer"}};
}

void AdamOptions::check() const { check_adam(*this); }
std::vector<RuleState> AdamOptions::state() const { return {{"exp_avg"}, {"exp_avg_sq"}}; }

void AdamWOptions::check() const { check_adam(*this); }
std::vector<RuleState> AdamWOptions::state() const { return AdamOptions{}.state(); }

void AmsGradOptions::check() const { check_adam(*this); }
std::vector<RuleState> AmsGradOptions::state() const { return {{"exp_avg"}, {"exp_avg_sq"}, {"max_exp_avg_sq"}}; }

void AdaMaxOptions::check() const { check_adam(*this); }
std::vector<RuleState> AdaMaxOptions::state() const { return {{"exp_avg"}, {"exp_inf"}}; }

void NAdamOptions::check() const {
    check_adam(*this);
    require_not_negative(name, "momentum_decay", momentum_decay);
}
std::vector<RuleState> NAdamOptions::state() const { return AdamOptions{}.state(); }

void RAdamOptions::check() const { check_adam(*this); }
std::vector<RuleState> RAdamOptions::state() const { return AdamOptions{}.state(); }

void RmsPropOptions::check() const {
    require_up_to_one(name, "alpha", alpha);
    require_not_negative(name, "eps", eps);
    require_not_negative(name, "weight_decay", weight_decay);
    require_not_negative(name, "momentum", momentum);
}
std::vector<RuleState> RmsPropOptions::state() const {
    std::vector<RuleState> states{{"square_avg"}};
    if (centered) states.push_back({"grad_avg"});
    if (momentum != 0) states.push_back({"momentum_buffer"});
    return states;
}

void AdaGradOptions::check() const {
    require_not_negative(name, "lr_decay", lr_decay);
    require_not_negative(name, "weight_decay", weight_decay);
    require_not_negative(name, "initial_accumulator_value", initial_accumulator_value);
    require_not_negative(name, "eps", eps);
}
std::vector<RuleState> AdaGradOptions::state() const { return {{"sum", initial_accumulator_value}}; }

void AdaDeltaOptions::check() const {
    require_up_to_one(name, "rho", rho);
    require_not_negative(name, "eps", eps);
    require_not_negative(name, "weight_decay", weight_decay);
}
std::vector<RuleState> AdaDeltaOptions::state() const { return {{"square_avg"}, {"acc_delta"}}; }

void LionOptions::check() const {
    require_below_one(name, "beta1", beta1);
    require_below_one(name, "beta2", beta2);
    require_not_negative(name, "weight_decay", weight_decay);
}
std::vector<RuleState> LionOptions::state() const { return {{"exp_avg"}}; }

#define EBB_DEFINE_OPTIMISER(Name)                                                   \
    template <class T>                                                               \
    void Name##Options::update(const RuleStep<T>& step) const {                      \
        std::get<StepKernel<Name##Options, T>>(tuned<StepKernels>())(*this, step);   \
    }                                                                                \
    template void Name##Options::update(const RuleStep<float>&) const;               \
    template void Name##Options::update(const RuleStep<double>&) const;              \
    template std::shared_ptr<const AnyRule> detail::hold_rule(const Name##Options&); \
    template const Name##Options* detail::held_rule(const AnyRule&);
EBB_OPTIMISERS(EBB_DEFINE_OPTIMISER)

}  // namespace ebb
