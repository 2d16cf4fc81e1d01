#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/prob/detail/cumulative.hpp"
#include "ebb/prob/support.hpp"

namespace ebb {

namespace detail {

struct Bounds {
    ByName by_name{};
    Argument lower = -infinity, upper = infinity;
};

/// The part of `Truncated` that is the same for every distribution. It gives them numbers, or f64 tensors.
class Truncation {
public:
    /// The logarithm of a tail of the whole distribution: a number at a number, and a tensor at a tensor.
    using Tails = FunctionRef<Argument(laws::Side, const Argument& x)>;

    Truncation(Bounds bounds, const Support& whole, const Shape& batch, Tails tails);

    Real logpdf(const Real& x, const Real& whole) const;
    Real logpdf(const Tensor& x, FunctionRef<Real(const Tensor&)> whole) const;
    Tensor pointwise_logpdf(const Tensor& x, FunctionRef<Tensor(const Tensor&)> whole) const;
    Real log_tail(laws::Side side, const Real& x, Tails tails) const;
    Tensor log_tail(laws::Side side, const Tensor& x, Tails tails) const;
    Tensor sample(const Shape& size, Rng& rng, Tails tails, FunctionRef<Tensor()> draw_whole) const;

    const Support& support() const { return support_; }
    const Shape& shape() const { return shape_; }
    /// Whether there is no tensor among the bounds, and no batch.
    bool is_on_numbers() const { return !log_mass_.is_tensor(); }

private:
    template <class Value>
    Value any_log_tail(laws::Side side, const Value& x, Tails tails) const;
    Tensor outside(const Tensor& x) const;
    Tensor draw_by_inversion(const Shape& size, Rng& rng, Tails tails) const;

    Argument excluded_;  ///< The greatest value that the lower bound cuts off, or for a density the bound itself.
    Argument upper_, log_mass_;
    Support support_;
    Shape shape_;
};

}  // namespace detail

/// `Truncated{distribution, {.lower = a, .upper = b}}`: a distribution on numbers, given that it lies within the
/// bounds, both included. Either may be left out. They may be tracked, and may be finite tensors, which join the batch.
/// It has the members of `Univariate`; those that give a tensor for each `x` give f32 for f32, and else f64.
template <class Whole>
class Truncated : public detail::Cumulative<Truncated<Whole>> {
public:
    /// Throws an `InvalidParameter` unless lower < upper, with some probability between them.
    Truncated(Whole whole, detail::Bounds bounds)
        : whole_(std::move(whole)), truncation_(std::move(bounds), whole_.support(), whole_.shape(), tails()) {}

    Real logpdf(const Real& x) const {
        return truncation_.is_on_numbers() ? truncation_.logpdf(x, whole_.logpdf(x)) : logpdf(detail::widened(x));
    }
    Real logpdf(const Tensor& x) const {
        return truncation_.logpdf(x, [&](const Tensor& at) { return whole_.logpdf(at); });
    }
    Tensor pointwise_logpdf(const Tensor& x) const {
        return truncation_.pointwise_logpdf(x, [&](const Tensor& at) { return whole_.pointwise_logpdf(at); });
    }

    double sample(Rng& rng = default_rng()) const {
        detail::require_single("Truncated", shape());
        return value(sample(Shape{}, rng));
    }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const {
        return truncation_.sample(size, rng, tails(), [&] { return whole_.sample(size, rng); });
    }

    Support support() const { return truncation_.support(); }
    Shape shape() const { return truncation_.shape(); }

private:
    friend detail::Cumulative<Truncated>;

    auto tails() const {
        return [this](laws::Side side, const Argument& x) -> Argument {
            if (x.is_tensor()) return detail::tail_of(whole_, side, x.tensor());
            return detail::tail_of(whole_, side, x.number());
        };
    }
    template <class Value>
    Value log_tail(laws::Side side, const Value& x) const {
        return truncation_.log_tail(side, x, tails());
    }

    Whole whole_;
    detail::Truncation truncation_;
};

}  // namespace ebb
