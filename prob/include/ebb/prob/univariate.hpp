#pragma once

#include "ebb/core/detail/tape/track.hpp"
#include "ebb/prob/detail/cumulative.hpp"
#include "ebb/prob/detail/family.hpp"
#include "ebb/prob/support.hpp"

namespace ebb {
namespace detail {

/// The parameters of a distribution. It is no array, whose destructor is a loop, and no tuple, whose destructor GCC 12
/// calls out of line: either would keep the distribution in memory.
template <std::size_t count>
struct ParameterList {
    template <class First, class... Rest>
    [[gnu::always_inline]] ParameterList(std::in_place_t, First&& given, Rest&&... others)
        : first(std::forward<First>(given)), rest(std::in_place, std::forward<Rest>(others)...) {}
    ParameterList(const ParameterList&) = default;
    ParameterList(ParameterList&&) noexcept = default;
    ParameterList& operator=(const ParameterList&) = default;
    ParameterList& operator=(ParameterList&&) noexcept = default;
    [[gnu::always_inline]] ~ParameterList() {
    }  // NOLINT(modernize-use-equals-default): GCC 12 would ignore the attribute

    template <std::size_t k>
    [[gnu::always_inline]] const Argument& at() const {
        if constexpr (k == 0) {
            return first;
        } else {
            return rest.template at<k - 1>();
        }
    }

    Argument first;
    [[no_unique_address]] ParameterList<count - 1> rest;
};

template <>
struct ParameterList<0> {
    explicit ParameterList(std::in_place_t) {}
};

}  // namespace detail

/// The distribution that a family (see law.hpp) gives with some parameters. Where those are tensors it is a batch of
/// independent distributions, which broadcasts against the values. The arithmetic is in double precision.
//
// Nothing here lets the object's address escape: the library is given copies. So in a user's loop it dissolves into
// registers, and the checks and logarithms of constants fold away.
template <class Family>
class Univariate : public detail::Cumulative<Univariate<Family>> {
    static constexpr std::size_t arity = detail::arity<Family>;
    static_assert(arity >= 1 && arity < detail::max_operands, "a law has one to three parameters");
    using Positions = std::make_index_sequence<arity>;

public:
    /// Throws an `InvalidParameter` that names the distribution, the parameter and its value.
    template <std::convertible_to<Argument>... Given>
    requires(sizeof...(Given) == arity) [[gnu::always_inline, gnu::flatten]] explicit Univariate(Given&&... given)
        : parameters_(std::in_place, std::forward<Given>(given)...) {
        check(Positions{});
    }
    Univariate(const Univariate&) = default;
    Univariate(Univariate&&) noexcept = default;
    Univariate& operator=(const Univariate&) = default;
    Univariate& operator=(Univariate&&) noexcept = default;
    [[gnu::always_inline]] ~Univariate() {}  // NOLINT(modernize-use-equals-default): as above

    /// The log-density at `x`; over a tensor or a batch, the sum, as one step on the tape. Outside the support it is
    /// -inf, with a gradient of zero. Throws unless the shapes broadcast.
    [[gnu::always_inline]] Real logpdf(const Real& x) const {
        if (has_tensor(Positions{})) return detail::summed_logpdf(detail::family<Family>(), x, arguments());
        return logpdf_of_numbers(x, Positions{});
    }
    Real logpdf(const Tensor& x) const { return detail::summed_logpdf(detail::family<Family>(), x, arguments()); }

    /// Each element's log-density, in the broadcast shape. It is f32 if some tensor is f32 and none f64.
    Tensor pointwise_logpdf(const Tensor& x) const {
        return detail::pointwise_logpdf(detail::family<Family>(), x, arguments());
    }

    /// For a `Normal`: that of each distribution of the batch, in the dtype of `pointwise_logpdf`.
    Tensor entropy() const { return Family::entropy(arguments()); }

    /// One draw. Throws for a batch, of which `sample(shape())` draws one each.
    double sample(Rng& rng = default_rng()) const {
        if (has_tensor(Positions{})) {
            detail::require_single(Family::name, shape());
            return value(sample(Shape{}, rng));
        }
        const auto copies = arguments();
        return detail::spread<arity>([&](auto... numbers) { return Family::draw(rng, numbers...); },
                                     [&](std::size_t k) { return value(copies[k].number()); });
    }

    /// Constant draws, in f64, or in i64 for counts. Throws unless the parameters broadcast to `size`.
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const {
        const auto draw = [](Rng& source, const double* numbers) -> double {
            return detail::spread<arity>([&](auto... each) { return Family::draw(source, each...); },
                                         [&](std::size_t k) { return numbers[k]; });
        };
        return detail::draw_elements(detail::family<Family>(), draw, arguments(), size, rng);
    }

    [[gnu::always_inline]] Support support() const { return support(Positions{}); }

    /// The shape of the batch.
    [[gnu::always_inline]] Shape shape() const {
        return has_tensor(Positions{}) ? detail::common_shape(Family::name, arguments()) : Shape{};
    }

protected:
    template <std::size_t k>
    [[gnu::always_inline]] const Argument& parameter() const {
        return parameters_.template at<k>();
    }

private:
    friend detail::Cumulative<Univariate>;
    template <class Same>
    friend Tensor kl_divergence(const Univariate<Same>& p, const Univariate<Same>& q);

    Real log_tail(laws::Side side, const Real& x) const {
        if (has_tensor(Positions{})) {
            detail::require_one_tail(Family::name, shape());
            return log_tail(side, detail::widened(x))();
        }
        const auto operands = detail::spread<arity>(
            [&](const auto&... each) {
                return std::array{x, each.number()...};
            },
            [&](auto k) -> const Argument& { return parameter<k>(); });
        return detail::tail_formula<Family>(side, operands.data());
    }
    Tensor log_tail(laws::Side side, const Tensor& x) const {
        return detail::pointwise_tail(detail::family<Family>(), detail::tail_formula<Family>, side, x, arguments());
    }

    [[gnu::always_inline, gnu::flatten]] std::array<Argument, arity> arguments() const {
        return arguments(Positions{});
    }

    template <std::size_t... k>
    [[gnu::always_inline]] std::array<Argument, arity> arguments(std::index_sequence<k...>) const {
        return {parameter<k>()...};
    }

    /// A constant of its own, since GCC 12 would read the array's at run time.
    template <std::size_t k>
    static constexpr auto domain = Family::parameters[k].domain;

    template <std::size_t... k>
    [[gnu::always_inline]] void check(std::index_sequence<k...>) const {
        (detail::require(Family::name, Family::parameters[k].name, domain<k>, parameter<k>()), ...);
    }

    template <std::size_t... k>
    [[gnu::always_inline]] bool has_tensor(std::index_sequence<k...>) const {
        return (parameter<k>().is_tensor() || ...);
    }

    template <std::size_t... k>
    [[gnu::always_inline, gnu::flatten]] Support support(std::index_sequence<k...>) const {
        auto range = Family::support(parameter<k>()...);
        return {detail::is_discrete<Family> ? Support::Kind::whole_numbers : Support::Kind::interval,
                std::move(range.lower), std::move(range.upper)};
    }

    template <std::size_t... k>
    [[gnu::always_inline, gnu::flatten]] Real logpdf_of_numbers(const Real& x, std::index_sequence<k...>) const {
        if constexpr (detail::HasPartials<Family>) {
            if (is_first_order(x) && (is_first_order(parameter<k>().number()) && ...)) [[likely]] {
                const double density =
                    detail::log_density_at<Family>(detail::primal(x), detail::primal(parameter<k>().number())...);
                if (density < std::numeric_limits<double>::lowest()) [[unlikely]] {
                    return density;
                }
                const auto partials = Family::partials(detail::primal(x), detail::primal(parameter<k>().number())...);
                detail::Link link;
                chain(link, x, partials[0]);
                (chain(link, parameter<k>().number(), partials[k + 1]), ...);
                return detail::linked(density, link);
            }
        }
        return by_formula(x, parameter<k>().number()...);
    }

    [[gnu::always_inline]] static bool is_first_order(const Real& x) {
        const detail::Link link = detail::link_of(x);
        return detail::is_literal(link) || detail::usually(detail::is_first_order(link.id)) || link.id == 0;
    }

    /// Adds an operand's share to `total`. The partial in a constant is not used, so the compiler skips its work.
    [[gnu::always_inline]] static void chain(detail::Link& total, const Real& operand, double partial) {
        if (!detail::usually(detail::link_of(operand).id != 0)) return;
        const detail::Link share = detail::scaled(detail::link_of(operand), partial);
        total = total.id == 0 ? share : detail::joined(total, share);
    }

    [[gnu::always_inline]] static Real by_formula(const auto&... operands) {
        const std::array<Real, arity + 1> copies{operands...};
        return detail::family<Family>().formula(copies.data());
    }

    detail::ParameterList<arity> parameters_;
};

/// `distribution.logpdf(x)`.
template <class Distribution, class Value>
[[gnu::always_inline]] inline auto logpdf(const Distribution& distribution, const Value& x)
    -> decltype(distribution.logpdf(x)) {
    return distribution.logpdf(x);
}

/// `distribution.entropy()`.
template <class Distribution>
auto entropy(const Distribution& distribution) -> decltype(distribution.entropy()) {
    return distribution.entropy();
}

/// KL(p || q) for each pair of `Normal`s, whose batches broadcast, in the dtype of `pointwise_logpdf`.
template <class Family>
Tensor kl_divergence(const Univariate<Family>& p, const Univariate<Family>& q) {
    return Family::kl_divergence(p.arguments(), q.arguments());
}

}  // namespace ebb
