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

/// The distribution that is being truncated.
struct Untruncated {
    /// The logarithm of a tail: a number at a number, and a tensor at a tensor.
    FunctionRef<Argument(laws::Side, const Argument& x)> log_tail;
    FunctionRef<Tensor(const Tensor&)> log_density;  ///< Of each element.
};

/// The part of `Truncated` that is the same for every distribution. It gives them numbers, or f64 tensors.
class Truncation {
public:
    Truncation(Bounds bounds, const Support& own, const Shape& batch, const Untruncated& whole);

    /// `log_density` is the whole distribution's, and `summed` its sum over a tensor.
    Real logpdf(const Real& x, const Real& log_density) const;
    Real logpdf(const Tensor& x, const Untruncated& whole, FunctionRef<Real(const Tensor&)> summed) const;
    Tensor pointwise_logpdf(const Tensor& x, const Untruncated& whole) const;
    Real log_tail(laws::Side side, const Real& x, const Untruncated& whole) const;
    Tensor log_tail(laws::Side side, const Tensor& x, const Untruncated& whole) const;
    Tensor sample(const Shape& size, Rng& rng, const Untruncated& whole, FunctionRef<Tensor()> draw_whole) const;

    const Support& support() const { return support_; }
    const Shape& shape() const { return shape_; }
    /// Whether there is no tensor among the bounds, and no batch, and the bounds are not far in a tail.
    bool is_on_numbers() const { return !log_mass_.is_tensor(); }

private:
    /// The logarithms of a probability between two points, and of the tail that it was cut from.
    template <class Value>
    struct Mass {
        Value log_mass, log_tail;
    };

    /// The elements of the batch that are left to a `FarTail`. Their `log_mass` is over the density at `start`.
    struct Far {
        Tensor mask, direction, start, end, log_mass;
    };

    bool is_discrete() const { return support_.kind == Support::Kind::whole_numbers; }
    template <class Value>
    Mass<Value> mass_between(const Argument& low, const Argument& high, const Untruncated& whole) const;
    Tensor summed_where_narrow(const Mass<Tensor>& mass, const Tensor& low, const Tensor& high,
                               const Untruncated& whole) const;
    void set_far_apart(const Tensor& log_tail, const Untruncated& whole);
    template <class Value>
    Value any_log_tail(laws::Side side, const Value& x, const Untruncated& whole) const;
    Tensor log_densities(const Tensor& x, const Untruncated& whole) const;
    Tensor outside(const Tensor& x) const;
    Tensor draw_by_inversion(const Shape& size, Rng& rng, const Untruncated& whole) const;

    Argument excluded_;  ///< The greatest value that the lower bound cuts off, or for a density the bound itself.
    Argument upper_, log_mass_;
    std::optional<Far> far_;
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
    static constexpr bool has_edges = detail::has_edges_of<Whole>();

    /// Throws an `InvalidParameter` unless lower < upper, with a probability between them that can be worked out.
    Truncated(Whole whole, detail::Bounds bounds)
        : whole_(std::move(whole)),
          truncation_(std::move(bounds), whole_.support(), whole_.shape(), {tails(), densities()}) {}

    Real logpdf(const Real& x) const {
        return truncation_.is_on_numbers() ? truncation_.logpdf(x, whole_.logpdf(x)) : logpdf(detail::widened(x));
    }
    Real logpdf(const Tensor& x) const {
        return truncation_.logpdf(x, {tails(), densities()}, [&](const Tensor& at) { return whole_.logpdf(at); });
    }
    Tensor pointwise_logpdf(const Tensor& x) const { return truncation_.pointwise_logpdf(x, {tails(), densities()}); }

    double sample(Rng& rng = default_rng()) const {
        detail::require_single("Truncated", shape());
        return value(sample(Shape{}, rng));
    }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const {
        return truncation_.sample(size, rng, {tails(), densities()}, [&] { return whole_.sample(size, rng); });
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
    auto densities() const {
        return [this](const Tensor& x) { return whole_.pointwise_logpdf(x); };
    }
    template <class Value>
    Value log_tail(laws::Side side, const Value& x) const {
        return truncation_.log_tail(side, x, {tails(), densities()});
    }

    Whole whole_;
    detail::Truncation truncation_;
};

}  // namespace ebb
