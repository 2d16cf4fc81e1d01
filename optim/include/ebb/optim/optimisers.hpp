#pragma once

// The optimisers, with PyTorch's formulas and defaults: `Adam opt{1e-3};`, `Sgd opt{0.1, {.momentum = 0.9}};`.

#include "ebb/optim/optimiser.hpp"

// The members of a rule of ebb's own, which the library defines.
#define EBB_RULE(Name, rate)                   \
    static constexpr const char* name = #Name; \
    static constexpr double default_lr = rate; \
    void check() const;                        \
    std::vector<RuleState> state() const;      \
    template <class T>                         \
    void update(const RuleStep<T>& step) const;

namespace ebb {

/// Stochastic gradient descent.
struct SgdOptions {
    double momentum = 0;
    double dampening = 0;
    double weight_decay = 0;
    bool nesterov = false;  ///< Needs momentum, and no dampening.
    EBB_FIELDS(momentum, dampening, weight_decay, nesterov)
    EBB_RULE(Sgd, 1e-3)
};

/// Its weight decay is added to the gradient.
struct AdamOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0;
    EBB_FIELDS(beta1, beta2, eps, weight_decay)
    EBB_RULE(Adam, 1e-3)
};

/// Adam whose decay shrinks the weights directly.
struct AdamWOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0.01;
    EBB_FIELDS(beta1, beta2, eps, weight_decay)
    EBB_RULE(AdamW, 1e-3)
};

/// Adam that divides by the largest second moment so far.
struct AmsGradOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0;
    EBB_FIELDS(beta1, beta2, eps, weight_decay)
    EBB_RULE(AmsGrad, 1e-3)
};

/// Adam in the infinity norm.
struct AdaMaxOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0;
    EBB_FIELDS(beta1, beta2, eps, weight_decay)
    EBB_RULE(AdaMax, 2e-3)
};

/// Adam with Nesterov's momentum.
struct NAdamOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0;
    double momentum_decay = 4e-3;
    EBB_FIELDS(beta1, beta2, eps, weight_decay, momentum_decay)
    EBB_RULE(NAdam, 2e-3)
};

/// Adam that adapts its rate only once the second moment can be trusted.
struct RAdamOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0;
    EBB_FIELDS(beta1, beta2, eps, weight_decay)
    EBB_RULE(RAdam, 1e-3)
};

/// Divides by a moving root mean square of the gradient.
struct RmsPropOptions {
    double alpha = 0.99;
    double eps = 1e-8;
    double weight_decay = 0;
    double momentum = 0;
    bool centered = false;  ///< Divide by the gradient's deviation instead.
    EBB_FIELDS(alpha, eps, weight_decay, momentum, centered)
    EBB_RULE(RmsProp, 1e-2)
};

/// Divides by the root of the sum of all squared gradients.
struct AdaGradOptions {
    double lr_decay = 0;
    double weight_decay = 0;
    double initial_accumulator_value = 0;
    double eps = 1e-10;
    EBB_FIELDS(lr_decay, weight_decay, initial_accumulator_value, eps)
    EBB_RULE(AdaGrad, 1e-2)
};

/// Scales the gradient by the ratio of recent steps to recent gradients.
struct AdaDeltaOptions {
    double rho = 0.9;
    double eps = 1e-6;
    double weight_decay = 0;
    EBB_FIELDS(rho, eps, weight_decay)
    EBB_RULE(AdaDelta, 1)
};

/// Steps by the sign of a moving average. Its decay shrinks the weights directly.
struct LionOptions {
    double beta1 = 0.9;
    double beta2 = 0.99;
    double weight_decay = 0;
    EBB_FIELDS(beta1, beta2, weight_decay)
    EBB_RULE(Lion, 1e-4)
};

#undef EBB_RULE

#define EBB_OPTIMISERS(ROW) \
    ROW(Sgd)                \
    ROW(Adam)               \
    ROW(AdamW) ROW(AmsGrad) ROW(AdaMax) ROW(NAdam) ROW(RAdam) ROW(RmsProp) ROW(AdaGrad) ROW(AdaDelta) ROW(Lion)

#define EBB_DECLARE_OPTIMISER(Name)                                                                 \
    using Name = OptimiserWith<Name##Options>;                                                      \
    extern template std::shared_ptr<const detail::AnyRule> detail::hold_rule(const Name##Options&); \
    extern template const Name##Options* detail::held_rule(const detail::AnyRule&);
/// The optimisers `Sgd`, `Adam` and so on. Each is built from a learning rate and its options: `Adam{1e-3, {.eps =
/// 1e-6}}`.
EBB_OPTIMISERS(EBB_DECLARE_OPTIMISER)

}  // namespace ebb
