// The distributions on correlation matrices, written as multivariate.cpp says.

#include "densities/concentrated.hpp"
#include "densities/factored.hpp"
#include "densities/first_order.hpp"
#include "densities/saddle.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/prob/multivariate.hpp"
#include "models/geometry.hpp"

namespace ebb {
namespace {

using detail::constant, detail::Domain, detail::FirstOrder, detail::gram, detail::infinity, detail::is_nested;
using detail::inverse_from_cholesky, detail::log_diagonal, detail::out, detail::require_matrix;
namespace careful = detail::careful;

// An LKJ matrix's partial correlations are independent. Column j of its factor has n - 1 - j of them, each a symmetric
// Beta stretched onto (-1, 1).

template <class T>
T beta_parameter(const T& concentration, Index below) {
    return concentration + 0.5 * static_cast<double>(below - 1);
}

template <class T>
T lkj_normaliser(Index n, const T& concentration) {
    T total = 0;
    for (Index below = 1; below < n; ++below) {
        const T b = beta_parameter(concentration, below);
        // beta(b, 1/2) is 2^(2 b - 1) beta(b, b). That is quicker to find, but for a large b the two factors cancel.
        const bool large = b > careful::large;
        const T doubling = large ? T(0) : (2 * b - 1) * std::numbers::ln2;
        total -= static_cast<double>(below) * (doubling + laws::log_beta(b, large ? T(0.5) : b));
    }
    return total;
}

/// The partial in the concentration, given the `log_diagonal` of the matrix's factor.
double lkj_partial(Index n, double concentration, double log_root) {
    double partial = 2 * log_root;
    for (Index below = 1; below < n; ++below) {
        const double b = beta_parameter(concentration, below);
        partial += static_cast<double>(below) * (careful::half_step_excess(b) + 0.5 / b);
    }
    return partial;
}

void require_lkj(const char* owner, Index n, const Real& concentration) {
    if (n < 1) detail::fail("{}: expected at least one dimension, got {}", owner, n);
    detail::require(owner, "concentration", Domain::positive, concentration);
}

}  // namespace

LkjCholesky::LkjCholesky(Index n, const Real& concentration) : n_(n), concentration_(concentration) {
    require_lkj("LkjCholesky", n, concentration);
}

Real LkjCholesky::logpdf(const Tensor& x) const {
    require_matrix("LkjCholesky", x, shape());
    if (!support().contains(x)) return -infinity;
    const auto powers = [&](const Real& eta) { return 2 * eta + static_cast<double>(n_ - 3) - arange(n_, f64); };
    if (is_nested()) {
        return dot(powers(concentration_), log(diag(cast(x, f64)))) + lkj_normaliser(n_, concentration_);
    }
    const double eta = value(concentration_);
    const Tensor factor = constant(x), diagonal = diag(factor), power = powers(eta);
    FirstOrder node;
    node.operand(x, [&] { return diag(power / diagonal); });
    node.operand(concentration_, [&] { return lkj_partial(n_, eta, value(log_diagonal(factor))); });
    return std::move(node).result("LkjCholesky", value(dot(power, log(diagonal))) + lkj_normaliser(n_, eta));
}

Tensor LkjCholesky::sample(Rng& rng) const {
    Tensor free = detail::uninitialised({support().free_size(shape())}, f64);
    double* next = out<double>(free);
    for (Index i = 1; i < n_; ++i) {
        for (Index j = 0; j < i; ++j) {
            // The link takes atanh of a partial correlation, which is half the log-odds of its Beta.
            const double b = std::max(beta_parameter(value(concentration_), n_ - 1 - j), laws::vanishing_shape);
            if (b >= laws::normal_shape) {
                *next++ = rng.normal() * std::sqrt(0.5 / b);
                continue;
            }
            const double first = laws::draw_log_gamma(rng, b);
            // Further out, the factor's diagonal would underflow.
            *next++ = std::clamp(0.5 * (first - laws::draw_log_gamma(rng, b)), -650.0, 650.0);
        }
    }
    return constrain(support(), free, shape()).value;
}

Lkj::Lkj(Index n, const Real& concentration) : n_(n), concentration_(concentration) {
    require_lkj("Lkj", n, concentration);
}

Real Lkj::logpdf(const Tensor& x) const {
    require_matrix("Lkj", x, shape());
    const Tensor matrix = constant(x);
    const std::optional<Tensor> root = detail::factor_of(matrix);
    if (!root || !detail::has_unit_diagonal(matrix)) return -infinity;
    const double log_root =
        concentration_ > careful::large ? careful::unit_log_diagonal(*root, matrix) : value(log_diagonal(*root));
    const auto formula = [&](const auto& eta, const auto& of_root) {
        return 2 * (eta - 1) * of_root + lkj_normaliser(n_, eta);
    };
    if (is_nested()) return formula(concentration_, detail::factored_log_root(cast(x, f64), *root, log_root));
    const double eta = value(concentration_);
    FirstOrder node;
    node.operand(x, [&] { return (eta - 1) * inverse_from_cholesky(*root); });
    node.operand(concentration_, [&] { return lkj_partial(n_, eta, log_root); });
    return std::move(node).result("Lkj", formula(eta, log_root));
}

Tensor Lkj::sample(Rng& rng) const { return careful::definite_draw(gram(LkjCholesky(n_, concentration_).sample(rng))); }

}  // namespace ebb
