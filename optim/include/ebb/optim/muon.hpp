#pragma once

#include "ebb/optim/optimiser.hpp"

namespace ebb {

/// Momentum that is made nearly orthogonal, by Newton-Schulz iteration, before each step. The formula and the defaults
/// are PyTorch's, but it computes in the parameter's dtype and not in bf16.
/// PyTorch takes only matrices. Here a parameter of more axes, such as a convolution's, is a matrix [first axis, rest];
/// and one of fewer, such as a bias, takes the step of `AdamW` with its default betas and eps.
struct MuonOptions {
    double momentum = 0.95;
    bool nesterov = true;
    double weight_decay = 0.1;  ///< It shrinks the weights directly.
    Index ns_steps = 5;
    double eps = 1e-7;
    /// Scale a matrix's step by 0.2 sqrt(max(rows, columns)), so that AdamW's rate suits it.
    /// Otherwise it is scaled by sqrt(max(1, rows / columns)).
    bool match_rms_adamw = false;
    EBB_FIELDS(momentum, nesterov, weight_decay, ns_steps, eps, match_rms_adamw)

    static constexpr const char* name = "Muon";
    static constexpr double default_lr = 1e-3;
    void check() const;
    std::vector<RuleState> state() const;
    void update_tensor(TensorStep& step) const;
};

/// Built like any other optimiser: `Muon{1e-3, {.match_rms_adamw = true}}`.
using Muon = OptimiserWith<MuonOptions>;

}  // namespace ebb
