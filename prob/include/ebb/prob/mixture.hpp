#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/prob/detail/chance.hpp"
#include "ebb/prob/detail/cumulative.hpp"
#include "ebb/prob/support.hpp"

namespace ebb {

namespace detail {

/// How many axes one value of a distribution has.
template <class Distribution>
constexpr int value_rank_of() {
    if constexpr (requires { Distribution::value_rank; }) return Distribution::value_rank;
    return 0;
}

/// The part of `Mixture` that is the same for all components. It gives them f64 values, with an axis to broadcast.
class Mixing {
public:
    using Pointwise = FunctionRef<Tensor(const Tensor&)>;

    Mixing(const Chance& weights, const Shape& components, int value_rank, bool components_have_edges);

    /// `cdf` is called only if the components have edges.
    Real logpdf(const Tensor& x, Pointwise log_density, Pointwise cdf) const;
    Tensor pointwise_logpdf(const Tensor& x, Pointwise log_density, Pointwise cdf) const;
    Tensor log_tail(laws::Side side, const Tensor& x, Pointwise log_cdf, Pointwise log_ccdf) const;
    Tensor sample(const Shape& size, Rng& rng, FunctionRef<Tensor(const Shape&)> draw_components) const;
    Support support(Support of_components) const;
    const Shape& shape() const { return shape_; }

private:
    Tensor for_components(const Tensor& x) const;
    Tensor log_densities(const Tensor& x, Pointwise log_density, Pointwise cdf) const;
    Tensor mixed(const Tensor& log_terms, FunctionRef<Tensor()> vanished) const;

    Tensor log_weights_;
    ParamSource source_{log_weights_};
    std::optional<Tensor> at_edge_;  ///< The weights, if they are tracked and one is zero or subnormal.
    bool components_have_edges_;
    Index axis_;  ///< That of the components, from the end.
    Shape components_, shape_;
};

}  // namespace detail

/// `Mixture{weights, components}` or `Mixture{{.logits = l}, components}`. The weights are [..., k] and sum to one.
/// The components are a batch of distributions whose last axis is as long: [..., k], or on vectors [..., k, n].
/// It has the members of `Univariate`; those that give a tensor for each `x` give f32 for f32, and else f64.
template <class Components>
class Mixture : public detail::Cumulative<Mixture<Components>> {
public:
    static constexpr int value_rank = detail::value_rank_of<Components>();
    static constexpr bool has_edges = detail::has_edges_of<Components>();

    /// Throws an `InvalidParameter` for weights that are not probabilities, and an `Error` for shapes that do not fit.
    Mixture(const detail::Chance& weights, Components components)
        : components_(std::move(components)), mixing_(weights, components_.shape(), value_rank, has_edges) {}
    Mixture(const Tensor& weights, Components components)
        : Mixture(detail::Chance{.probability = weights}, std::move(components)) {}

    Real logpdf(const Real& x) const { return logpdf(detail::widened(x)); }
    Real logpdf(const Tensor& x) const { return mixing_.logpdf(x, densities(), cdfs()); }
    Tensor pointwise_logpdf(const Tensor& x) const { return mixing_.pointwise_logpdf(x, densities(), cdfs()); }

    /// One number, which throws for a batch; or on vectors a tensor of `shape()`.
    auto sample(Rng& rng = default_rng()) const {
        if constexpr (value_rank == 0) {
            detail::require_single("Mixture", shape());
            return value(sample(Shape{}, rng));
        } else {
            return sample(shape(), rng);
        }
    }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const {
        return mixing_.sample(size, rng, [&](const Shape& of_all) { return components_.sample(of_all, rng); });
    }

    /// From the least bound of a component to the greatest.
    Support support() const { return mixing_.support(components_.support()); }
    Shape shape() const { return mixing_.shape(); }

private:
    friend detail::Cumulative<Mixture>;

    auto densities() const {
        return [this](const Tensor& x) { return components_.pointwise_logpdf(x); };
    }
    auto cdfs() const {
        return [&](const Tensor& x) {
            if constexpr (has_edges) return components_.cdf(x);
            return x;
        };
    }
    Real log_tail(laws::Side side, const Real& x) const {
        detail::require_one_tail("Mixture", shape());
        return log_tail(side, detail::widened(x))();
    }
    Tensor log_tail(laws::Side side, const Tensor& x) const {
        const auto log_cdf = [&](const Tensor& at) { return components_.log_cdf(at); };
        const auto log_ccdf = [&](const Tensor& at) { return components_.log_ccdf(at); };
        return mixing_.log_tail(side, x, log_cdf, log_ccdf);
    }

    Components components_;
    detail::Mixing mixing_;
};

}  // namespace ebb
