#pragma once

// Distributions over counts and classes, for observations. Values may have any dtype; one that is not a whole number
// in range has the log-probability -inf. They have the members of `Univariate`.

#include <variant>

#include "ebb/prob/detail/count_laws.hpp"
#include "ebb/prob/detail/labels.hpp"
#include "ebb/prob/univariate.hpp"

namespace ebb {

namespace detail {

struct Chance {
    ByName by_name{};
    Choice probability{}, logits{};
};

struct Intensity {
    ByName by_name{};
    Choice rate{}, log_rate{};
};

/// A distribution whose last parameter is given either plainly or on the log scale, each with a law of its own.
template <class PlainLaw, class LogLaw>
class Counts {
public:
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
    using Form = std::variant<Univariate<PlainLaw>, Univariate<LogLaw>>;

    auto visit(const auto& f) const { return form_.index() == 0 ? f(std::get<0>(form_)) : f(std::get<1>(form_)); }

    Form form_;
};

}  // namespace detail

/// `Bernoulli{probability}` or `Bernoulli{{.logits = l}}`, on 0 and 1.
struct Bernoulli : detail::Counts<detail::law::Bernoulli, detail::law::BernoulliLogit> {
    explicit Bernoulli(Argument probability);
    explicit Bernoulli(detail::Chance named);
};

/// `Binomial{trials, probability}` or `Binomial{trials, {.logits = l}}`.
struct Binomial : detail::Counts<detail::law::Binomial, detail::law::BinomialLogit> {
    Binomial(Argument trials, Argument probability);
    Binomial(Argument trials, detail::Chance named);
};

/// `Poisson{rate}` or `Poisson{{.log_rate = l}}`.
struct Poisson : detail::Counts<detail::law::Poisson, detail::law::PoissonLog> {
    explicit Poisson(Argument rate);
    explicit Poisson(detail::Intensity named);
};

/// `Categorical{probabilities}` or `Categorical{{.logits = l}}`, each [..., classes], on 0 ... classes - 1. The leading
/// axes are the batch. Probabilities sum to one; a logit of -inf rules its class out.
class Categorical {
public:
    explicit Categorical(const Tensor& probabilities);
    explicit Categorical(const detail::Chance& named);

    /// A label that is not one of the classes throws.
    Real logpdf(const Real& x) const;
    Real logpdf(const Tensor& x) const;
    Tensor pointwise_logpdf(const Tensor& x) const;
    /// A label for each distribution of the batch: an i64 `Tensor` of `shape()`, or without a batch a `double`.
    detail::Labels sample(Rng& rng = default_rng()) const;
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const;
    Support support() const { return {Support::Kind::whole_numbers, 0, log_probabilities_.shape(-1) - 1}; }
    Shape shape() const;

private:
    Tensor log_probabilities_;
};

}  // namespace ebb
