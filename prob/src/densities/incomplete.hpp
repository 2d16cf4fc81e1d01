#pragma once

// The regularised incomplete gamma and beta functions as `Tail`s, differentiable in everything and to any order.
// They throw an `InvalidParameter`, naming `owner`, near the mode of a distribution whose shapes exceed about 1e11.

#include "densities/saddle.hpp"

namespace ebb::detail {

/// Of Gamma(`saddle.a`, 1) at `y`.
laws::Tail incomplete_gamma(const char* owner, const careful::Saddle<Real>& saddle, const Real& y);

/// Of Beta(`saddles.first.a`, `saddles.second.a`) at p = 1 - q.
laws::Tail incomplete_beta(const char* owner, const careful::TwoSaddles<Real>& saddles, const Real& p, const Real& q);

/// p^a q^b / beta(a, b) over the lower tail, for a `p` that is below the mode or near it. `shortfall` is a q - b p.
Real beta_fraction(const char* owner, const Real& a, const Real& b, const Real& p, const Real& shortfall);

}  // namespace ebb::detail
