#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/prob/detail/site.hpp"

namespace ebb {

struct LogDensityOptions;

namespace detail {
class Survey;
}

/// What a model is written against. A model is any function of a `Trace&`, and is run on every evaluation, from several
/// threads at once. It must visit the same named sites, with the same shapes, in the same order, each time.
///
/// A name is a string, `{"x", i}` or `{"x", i, j}`. A distribution is anything with `logpdf`, `support` and `shape`.
class Trace {
public:
    Trace(const Trace&) = delete;
    Trace& operator=(const Trace&) = delete;

    /// A latent number with the prior `distribution`. Throws unless that is continuous and scalar.
    template <class Distribution>
    [[gnu::always_inline]] Real sample(detail::SiteName name, const Distribution& distribution) {
        if constexpr (requires { distribution.logpdf(Real()); }) {
            if (!distribution.shape().empty()) not_scalar(copy(name), distribution.shape());
            Real x;
            if (survey_ == nullptr && next_ != end_ && next_->free_number && next_->is_named(name) &&
                is_on_real_line(distribution)) [[likely]] {
                ++next_;
                x = detail::read_element(*position_, offset_++);
            } else {
                x = latent_number(copy(name), distribution.support());
            }
            add_term(distribution.logpdf(x), Term::prior);
            return x;
        } else {
            not_scalar(name, distribution.shape());
        }
    }

    /// A latent f64 tensor of `shape`. Throws unless the distribution's shape broadcasts to that.
    template <class Distribution>
    Tensor sample(detail::SiteName name, const Distribution& distribution, const Shape& shape) {
        Tensor x = latent_tensor(name, distribution.support(), distribution.shape(), shape);
        add_term(distribution.logpdf(x), Term::prior);
        return x;
    }

    /// Each of those, held to where `support` and the distribution's own overlap. The density is not normalised again,
    /// which matters only if the prior or the bounds depend on other sites. Throws if the two are of unlike kinds.
    template <class Distribution>
    Tensor sample(detail::SiteName name, const Distribution& distribution, const Shape& shape, const Support& support) {
        const Support narrower = narrowed(name, distribution.support(), support);
        Tensor x = latent_tensor(name, narrower, distribution.shape(), shape);
        add_term(distribution.logpdf(x), Term::prior);
        if (!linked_) add_term(Flat{narrower}.logpdf(x), Term::prior);
        return x;
    }
    // The support's type is deduced, so that `{}` in its place can only be a shape.
    template <class Distribution>
    Real sample(detail::SiteName name, const Distribution& distribution, const std::same_as<Support> auto& support) {
        if constexpr (requires { distribution.logpdf(Real()); }) {
            if (!distribution.shape().empty()) not_scalar(name, distribution.shape());
            const Support narrower = narrowed(name, distribution.support(), support);
            const Real x = latent_number(name, narrower);
            add_term(distribution.logpdf(x), Term::prior);
            if (!linked_) add_term(Flat{narrower}.logpdf(x), Term::prior);
            return x;
        } else {
            not_scalar(name, distribution.shape());
        }
    }

    /// Conditions on `data`, a tensor or a number. Throws where broadcasting would enlarge the data.
    template <class Distribution>
    void observe(const Distribution& distribution, const Tensor& data) {
        require_fit(distribution.shape(), data.shape());
        const Real term = distribution.logpdf(data);
        total_ += term;
        if (survey_ == nullptr || !report_term(detail::primal(term), Term::observation)) return;
        if constexpr (requires { report_element(data, distribution.pointwise_logpdf(data)); }) {
            report_element(data, distribution.pointwise_logpdf(data));
        } else {
            report_element(data, data);
        }
    }
    template <class Distribution>
    [[gnu::always_inline]] void observe(const Distribution& distribution, const Real& data) {
        if (!distribution.shape().empty()) require_fit(distribution.shape(), {});
        const Real term = distribution.logpdf(data);
        total_ += term;
        if (survey_ != nullptr) [[unlikely]] {
            report_datum(detail::primal(term), value(data));
        }
    }

    /// The same as a named site, for errors to speak of.
    template <class Distribution, class Data>
    void observe(detail::SiteName name, const Distribution& distribution, const Data& data) {
        visit_observed(name);
        observe(distribution, data);
    }

    /// Adds any term to the log-density.
    void add(const Real& term) { add_term(term, Term::added); }

    /// Keeps a derived value with each draw.
    void record(detail::SiteName name, const Real& derived);
    void record(detail::SiteName name, const Tensor& derived);

    /// Keeps `make()`, a number or a tensor of one shape, with each draw. It is called only for those, and by
    /// `LogDensity::values`. It may draw from `default_rng()`, and must not use this trace.
    template <class Make>
    void generate(detail::SiteName name, Make&& make) {
        visit_generated(name, [&] { return Argument(make()); });
    }

private:
    /// Flattened, so that the support is never built where the distribution's type settles it.
    [[gnu::flatten]] static bool is_on_real_line(const auto& distribution) {
        return distribution.support().is_real_line();
    }

    friend class LogDensity;
    friend class detail::Survey;

    enum class Term : unsigned char { prior, observation, added };

    Trace(const std::vector<detail::Site>& sites, const Tensor& position, const LogDensityOptions& options,
          detail::Survey* survey);

    /// For the slow paths: if they were given the name itself, the quick one would have to put it in memory.
    [[gnu::always_inline]] static detail::SiteName copy(const detail::SiteName& name) {
        return {name.text, name.i, name.j};
    }

    [[gnu::always_inline]] void add_term(const Real& term, Term kind) {
        total_ += term;
        if (survey_ != nullptr) [[unlikely]] {
            report_term(detail::primal(term), kind);
        }
    }

    const detail::Site& visit(const detail::SiteName& name, detail::Site::Role role, const Support& support,
                              const Shape& shape);
    void visit_observed(const detail::SiteName& name);
    void visit_generated(const detail::SiteName& name, detail::FunctionRef<Argument()> make);
    static Support narrowed(const detail::SiteName& name, const Support& own, const Support& asked);
    Real latent_number(const detail::SiteName& name, const Support& support);
    Tensor latent_tensor(const detail::SiteName& name, const Support& support, const Shape& least, const Shape& shape);
    void require_fit(const Shape& predicted, const Shape& data) const;
    [[noreturn]] static void not_scalar(const detail::SiteName& name, const Shape& shape);
    /// Returns whether `term` is the first that is not finite.
    bool report_term(double term, Term kind);
    void report_datum(double term, double datum);
    /// Adds to that report the first element of `data` that is not a finite number, or else whose term in `each` is
    /// not.
    void report_element(const Tensor& data, const Tensor& each);
    Real finish() const;

    const detail::Site *begin_, *next_, *end_;
    const Tensor* position_;
    Index offset_ = 0;
    Real total_;
    bool linked_, jacobian_;
    detail::Survey* survey_;
};

}  // namespace ebb
