#pragma once

// Sets of values, and the links that map unconstrained numbers onto them.

#include "ebb/prob/argument.hpp"

namespace ebb {

/// Where a random value may lie. `Support{}` is the whole real line.
struct Support {
    enum class Kind : unsigned char {
        interval,
        whole_numbers,
        ordered,
        simplex,
        cholesky_factor,
        cholesky_correlation,
        covariance,
        correlation,
    };

    /// Element by element. A bound may be tracked, and may be a tensor that broadcasts to the value's shape.
    /// These throw an `InvalidParameter` unless lower < upper.
    static Support interval(Argument low, Argument high) {
        detail::require_ordered("Support", low, high);
        return {Kind::interval, std::move(low), std::move(high)};
    }
    static Support above(Argument low) { return interval(std::move(low), detail::infinity); }
    static Support below(Argument high) { return interval(-detail::infinity, std::move(high)); }
    static Support positive() { return {Kind::interval, 0}; }

    /// Vectors, along the last axis: increasing; increasing from zero; not negative and summing to one.
    static Support ordered() { return {Kind::ordered}; }
    static Support positive_ordered() { return {Kind::ordered, 0}; }
    static Support simplex() { return {Kind::simplex}; }

    /// One square matrix: lower triangular with a positive diagonal; that with rows of unit length; symmetric and
    /// positive definite; that with a unit diagonal.
    static Support cholesky_factor() { return {Kind::cholesky_factor}; }
    static Support cholesky_correlation() { return {Kind::cholesky_correlation}; }
    static Support covariance() { return {Kind::covariance}; }
    static Support correlation() { return {Kind::correlation}; }

    bool has_lower() const { return lower.is_tensor() || lower.number() != -detail::infinity; }
    bool has_upper() const { return upper.is_tensor() || upper.number() != detail::infinity; }
    bool is_real_line() const { return kind == Kind::interval && !has_lower() && !has_upper(); }

    /// Whether `x` lies in the set or on its edge. Equalities, such as a sum of one, hold to within rounding.
    bool contains(const Tensor& x) const;

    /// How many unconstrained numbers make a value of `shape`. Throws for a shape that the set does not have.
    Index free_size(const Shape& shape) const;

    Kind kind = Kind::interval;
    Argument lower = -detail::infinity, upper = detail::infinity;
};

/// A value inside a support, from `constrain`.
template <class Value>
struct Constrained {
    Value value;
    Real log_jacobian;  ///< What a density of `value` gains as a density of the unconstrained numbers.
};

/// The point of an interval that `free` stands for. It is differentiable in `free` and in the bounds.
Constrained<Real> constrain(const Support& support, const Real& free);

/// The f64 value of `shape` that the `support.free_size(shape)` numbers in `free` stand for.
Constrained<Tensor> constrain(const Support& support, const Tensor& free, const Shape& shape);

/// The inverse, as a constant f64 vector. Throws unless `x` is inside the support, and off its edge.
Tensor unconstrain(const Support& support, const Tensor& x);

/// An improper prior: the log-density is 0 on the support, and -inf off it.
class Flat {
public:
    explicit Flat(Support support = {}) : support_(std::move(support)) {}

    const Support& support() const { return support_; }
    Shape shape() const;
    Real logpdf(const Real& x) const;
    Real logpdf(const Tensor& x) const { return support_.contains(x) ? 0 : -detail::infinity; }

private:
    Support support_;
};

}  // namespace ebb
