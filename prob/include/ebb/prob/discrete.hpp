#pragma once

// Distributions over counts and classes, for observations. Values may have any dtype; one that is not a whole number
// in range has the log-probability -inf. They have the members of `Univariate`.

#include <variant>

#include "ebb/prob/detail/chance.hpp"
#include "ebb/prob/detail/count_families.hpp"
#include "ebb/prob/univariate.hpp"

namespace ebb {

namespace detail {

struct Intensity {
    ByName by_name{};
    Choice rate{}, log_rate{};
};

struct Overdispersion {
    ByName by_name{};
    Choice mean{}, log_mean{};
    Argument concentration{};
};

/// A distribution whose last parameter is given either plainly or on the log scale, each with a family of its own.
template <class PlainLaw, class LogLaw>
class Counts : public Cumulative<Counts<PlainLaw, LogLaw>> {
public:
    static constexpr bool has_edges = true;

    Real logpdf(const Real& x) const {
        return visit([&](const auto& form) { return form.logpdf(x); });
    }
    Real logpdf(const Tensor& x) const {
        return visit([&](const auto& form) { return form.logpdf(x); });
    }
    Tensor pointwise_logpdf(const Tensor& x) const {
        return visit([&](const auto& form) { return form.pointwise_logpdf(x); });
    }
    double sample(Rng& rng = default_rng()) const {
        return visit([&](const auto& form) { return form.sample(rng); });
    }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const {
        return visit([&](const auto& form) { return form.sample(size, rng); });
    }
    Support support() const {
        return visit([](const auto& form) { return form.support(); });
    }
    Shape shape() const {
        return visit([](const auto& form) { return form.shape(); });
    }

protected:
    template <class... Others>
    Counts(const char* alternatives, Choice plain, Choice logarithmic, Others... others)
        : form_([&]() -> Form {
              if (plain && !logarithmic) return Univariate<PlainLaw>(others..., std::move(*plain));
              require_one_of(PlainLaw::name, alternatives, int{plain.has_value()} + int{logarithmic.has_value()});
              return Univariate<LogLaw>(others..., std::move(logarithmic).value_or(0));
          }()) {}

private:
    friend Cumulative<Counts>;
    using Form = std::variant<Univariate<PlainLaw>, Univariate<LogLaw>>;

    auto visit(const auto& f) const { return form_.index() == 0 ? f(std::get<0>(form_)) : f(std::get<1>(form_)); }

    template <class Value>
    Value log_tail(laws::Side side, const Value& x) const {
        return visit([&](const auto& form) { return tail_of(form, side, x); });
    }

    Form form_;
};

}  // namespace detail

/// `Bernoulli{probability}` or `Bernoulli{{.logits = l}}`, on 0 and 1.
struct Bernoulli : detail::Counts<detail::families::Bernoulli, detail::families::BernoulliLogit> {
    explicit Bernoulli(Argument probability);
    explicit Bernoulli(detail::Chance named);
};

/// `Binomial{trials, probability}` or `Binomial{trials, {.logits = l}}`.
struct Binomial : detail::Counts<detail::families::Binomial, detail::families::BinomialLogit> {
    Binomial(Argument trials, Argument probability);
    Binomial(Argument trials, detail::Chance named);
};

/// `Poisson{rate}` or `Poisson{{.log_rate = l}}`.
struct Poisson : detail::Counts<detail::families::Poisson, detail::families::PoissonLog> {
    explicit Poisson(Argument rate);
    explicit Poisson(detail::Intensity named);
};

/// `NegativeBinomial{{.mean = m, .concentration = r}}`, or with `.log_mean`. Its variance is m + m^2 / r.
struct NegativeBinomial : detail::Counts<detail::families::NegativeBinomial, detail::families::NegativeBinomialLog> {
    explicit NegativeBinomial(detail::Overdispersion named);
};

/// `Categorical{probabilities}` or `Categorical{{.logits = l}}`, each [..., classes], on 0 ... classes - 1. The leading
/// axes are the batch. Probabilities sum to one; a logit of -inf rules its class out.
class Categorical : public detail::Cumulative<Categorical> {
public:
    static constexpr bool has_edges = true;

    explicit Categorical(const Tensor& probabilities);
    explicit Categorical(const detail::Chance& named);

    /// A label that is not one of the classes throws.
    Real logpdf(const Real& x) const;
    Real logpdf(const Tensor& x) const;
    Tensor pointwise_logpdf(const Tensor& x) const;
    /// A label for each distribution of the batch: an i64 tensor of `shape()`.
    Tensor sample(Rng& rng = default_rng()) const { return sample(shape(), rng); }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const;
    Support support() const { return {Support::Kind::whole_numbers, 0, log_probabilities_.shape(-1) - 1}; }
    Shape shape() const;
    /// That of each distribution of the batch: f32 if the parameters are, and else f64.
    Tensor entropy() const;

private:
    friend detail::Cumulative<Categorical>;
    friend Tensor kl_divergence(const Categorical& p, const Categorical& q);

    Real log_tail(laws::Side side, const Real& x) const;
    Tensor log_tail(laws::Side side, const Tensor& x) const;

    Tensor log_probabilities_;
    detail::ParamSource source_{log_probabilities_};
    std::optional<Tensor> at_edge_;  ///< The probabilities, if they are tracked and one is zero or subnormal.
    DType dtype_;
};

/// KL(p || q) for each pair, whose batches broadcast: f32 if both have f32 parameters, and else f64. It is infinite
/// where `q` alone rules a class out. Throws unless they have as many classes.
Tensor kl_divergence(const Categorical& p, const Categorical& q);

/// `OrderedLogistic{location, cutpoints}`, on 0 ... n for increasing `cutpoints` [..., n]: how many of them lie below
/// the location plus logistic noise. Their leading axes and the location are the batch.
class OrderedLogistic : public detail::Cumulative<OrderedLogistic> {
public:
    OrderedLogistic(Argument location, Tensor cutpoints);

    /// A label that is not one of the classes throws.
    Real logpdf(const Real& x) const;
    Real logpdf(const Tensor& x) const;
    Tensor pointwise_logpdf(const Tensor& x) const;
    double sample(Rng& rng = default_rng()) const;
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const;
    Support support() const { return {Support::Kind::whole_numbers, 0, cutpoints_.shape(-1)}; }
    Shape shape() const { return shape_; }

private:
    friend detail::Cumulative<OrderedLogistic>;

    Tensor terms(const Tensor& x) const;
    Real log_tail(laws::Side side, const Real& x) const;
    Tensor log_tail(laws::Side side, const Tensor& x) const;

    Argument location_;
    Tensor cutpoints_;
    detail::ParamSource source_{cutpoints_};
    Shape shape_;
};

/// `Multinomial{trials, probabilities}` or `Multinomial{trials, {.logits = l}}`, each [..., classes]: how often each
/// class comes up. The leading axes and the trials are the batch.
class Multinomial {
public:
    static constexpr int value_rank = 1;

    Multinomial(const Argument& trials, const Tensor& probabilities);
    Multinomial(const Argument& trials, const detail::Chance& named);

    /// `x` is [..., classes]. Counts that do not add up to the trials have the log-probability -inf.
    Real logpdf(const Tensor& x) const;
    /// One for each vector of counts.
    Tensor pointwise_logpdf(const Tensor& x) const;
    /// Counts, in i64. `size` is [..., classes].
    Tensor sample(Rng& rng = default_rng()) const { return sample(shape(), rng); }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const;
    Support support() const { return {Support::Kind::whole_numbers, 0, trials_}; }
    Shape shape() const { return log_rates_.shape(); }

private:
    Tensor totals(const Tensor& x) const;
    Poisson counts() const;

    Tensor trials_;     ///< [..., 1]
    Tensor log_rates_;  ///< The logarithms of the expected counts.
    detail::ParamSource source_;
    std::optional<Tensor> at_edge_;  ///< The probabilities, if they are tracked and one is zero or subnormal.
    DType dtype_;
};

}  // namespace ebb
