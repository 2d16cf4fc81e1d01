#pragma once

// The distributions on vectors and matrices where they are so concentrated that their textbook formulas cancel, and
// their draws where they are so diffuse that rounding would put them outside the support. All tensors are f64.

#include "ebb/core/random.hpp"

namespace ebb::detail::careful {

/// The constant `exact`, with the derivatives of `rounded`.
Tensor corrected(const Tensor& rounded, const Tensor& exact);

/// A Dirichlet's log-density, summed over the vectors of `x`, and its partial in `concentration`, of the same shape.
Real dirichlet_density(const Tensor& x, const Tensor& concentration);
Tensor dirichlet_partial(const Tensor& x, const Tensor& concentration);

/// A Dirichlet draw for each vector of the constant `concentration`.
Tensor dirichlet_draws(Tensor concentration, Rng& rng);

/// The terms of a Wishart's log-density that cancel, and their partial in `df`. `whitened` is the value's Cholesky
/// factor, solved against the scale's.
Real wishart_terms(const Real& df, const Tensor& whitened);
double wishart_partial(double df, const Tensor& whitened);

/// left (x - count scale) right / 2, which is symmetric: the form of its partials in the two constant matrices.
Tensor wishart_pull(const Tensor& left, Tensor x, double count, const Tensor& scale, const Tensor& right);

/// The logarithm of the determinant of `factor`, the constant Cholesky factor of a correlation `matrix`. Near the
/// identity, the factor's diagonal has rounded to one.
double unit_log_diagonal(const Tensor& factor, const Tensor& matrix);

/// A symmetric matrix that is singular to rounding, moved just far enough to have a Cholesky factor.
Tensor definite_draw(Tensor matrix);

}  // namespace ebb::detail::careful
