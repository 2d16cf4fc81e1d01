#include "ebb/optim/muon.hpp"

#include <cmath>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/optim/optimisers.hpp"

namespace ebb {

using namespace detail;

namespace {

/// A matrix with the singular vectors of `x`, and singular values near 1.
Tensor orthogonalised(Tensor x, Index iterations, double eps) {
    // These make the polynomial as steep at 0 as it can be while it still keeps the values near 1.
    constexpr double a = 3.4445, b = -4.7750, c = 2.0315;
    const double largest = value(max(abs(x)));
    if (largest == 0) return x;
    // The norm bounds the singular values. It is taken of a scaled copy, whose squares cannot overflow.
    x = x / std::max(largest, eps);
    x = x / std::max(value(norm(x)), eps / std::max(largest, eps));

    const bool tall = x.shape(0) > x.shape(1);
    for (Index i = 0; i < iterations; ++i) {
        // Of the two Gram matrices, the smaller is cheaper.
        const Tensor gram = tall ? matmul(transpose(x), x) : matmul(x, transpose(x));
        const Tensor polynomial = b * gram + c * matmul(gram, gram);
        x = a * x + (tall ? matmul(x, polynomial) : matmul(polynomial, x));
    }
    return x;
}

/// Moves AdamW's two averages on, and gives the direction of its step.
Tensor adam_direction(TensorStep& step) {
    const AdamWOptions adam;
    const auto count = static_cast<double>(step.count);
    Tensor &mean = step.state[0], &mean_square = step.state[1];
    mean = adam.beta1 * mean + (1 - adam.beta1) * step.gradient;
    mean_square = adam.beta2 * mean_square + (1 - adam.beta2) * square(step.gradient);
    return mean / (1 - std::pow(adam.beta1, count)) /
           (sqrt(mean_square / (1 - std::pow(adam.beta2, count))) + adam.eps);
}

Tensor muon_direction(const MuonOptions& options, TensorStep& step) {
    const double momentum = options.momentum;
    Tensor& buffer = step.state[0];
    buffer = momentum * buffer + (1 - momentum) * step.gradient;
    step.state[1] = Tensor{};  // Only AdamW needs it.

    const Tensor ahead = options.nesterov ? momentum * buffer + (1 - momentum) * step.gradient : buffer;
    const Tensor matrix = reshape(ahead, {ahead.shape(0), -1});
    const auto rows = static_cast<double>(matrix.shape(0)), columns = static_cast<double>(matrix.shape(1));
    const double scale =
        options.match_rms_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));
    return scale * reshape(orthogonalised(matrix, options.ns_steps, options.eps), ahead.shape());
}

}  // namespace

void MuonOptions::check() const {
    require_below_one(name, "momentum", momentum);
    require_not_negative(name, "weight_decay", weight_decay);
    require_not_negative(name, "eps", eps);
    if (ns_steps < 1 || ns_steps > 99) fail("{}: expected ns_steps from 1 to 99, got {}", name, ns_steps);
}

std::vector<RuleState> MuonOptions::state() const { return {{"momentum_buffer"}, {"exp_avg_sq"}}; }

void MuonOptions::update_tensor(TensorStep& step) const {
    if (step.weight.size() == 0) return;
    const Tensor direction = step.weight.rank() < 2 ? adam_direction(step) : muon_direction(*this, step);
    step.weight = (1 - step.lr * weight_decay) * step.weight - step.lr * direction;
}

}  // namespace ebb
