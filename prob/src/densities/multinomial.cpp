// A multinomial's counts are independent Poisson counts, given their total. Written so, it has their kernels and their
// care for large counts.

#include "densities/classes.hpp"
#include "densities/first_order.hpp"
#include "ebb/core/create.hpp"
#include "ebb/prob/discrete.hpp"

namespace ebb {

Multinomial::Multinomial(const Argument& trials, const Tensor& probabilities)
    : Multinomial(trials, detail::Chance{.probability = probabilities}) {}

Multinomial::Multinomial(const Argument& trials, const detail::Chance& named)
    : trials_(unsqueeze(detail::constant(trials), -1)),
      log_rates_(detail::log_probabilities("Multinomial", named)),
      at_edge_(detail::probabilities_at_edge(named)),
      dtype_(detail::dtype_of_chances(named)) {
    detail::require("Multinomial", "trials", detail::Domain::count, trials);
    detail::matched_shapes("Multinomial", {trials.shape(), detail::batch_of(log_rates_)});
    log_rates_ = log_rates_ + log(trials_);
    source_ = detail::ParamSource(log_rates_);
}

Poisson Multinomial::counts() const {
    source_.require_current(log_rates_);
    return at_edge_ ? Poisson{*at_edge_ * trials_} : Poisson{{.log_rate = log_rates_}};
}

/// The log-probability that the Poisson counts have the right total, or +inf where those of `x` do not.
Tensor Multinomial::totals(const Tensor& x) const {
    detail::require_vectors("Multinomial", "counts", x.shape(), log_rates_.shape(-1));
    const Shape size = detail::matched_shapes("Multinomial", {x.shape(), shape()});
    const Tensor trials = squeeze(trials_, -1), gaps = sum(detail::constant(x), -1) - trials;
    return broadcast_to(where(abs(gaps) > 0, detail::infinity, Poisson{trials}.pointwise_logpdf(trials)),
                        detail::sub_shape(size, 0, size.rank() - 1));
}

Real Multinomial::logpdf(const Tensor& x) const {
    const Real given = sum(totals(x));
    return detail::settled(counts().logpdf(x) - given);
}

Tensor Multinomial::pointwise_logpdf(const Tensor& x) const {
    const Tensor given = totals(x), each = sum(counts().pointwise_logpdf(x), -1) - given;
    return cast(where(each == -detail::infinity, -detail::infinity, each), x.dtype() == f64 ? f64 : dtype_);
}

Tensor Multinomial::sample(const Shape& size, Rng& rng) const {
    const Index classes = log_rates_.shape(-1);
    detail::require_vectors("Multinomial", "draws", size, classes);
    detail::require_broadcasts("Multinomial", shape(), size);
    const Tensor means = broadcast_to(exp(stop_gradient(log_rates_)), size), trials = broadcast_to(trials_, size);
    Tensor counts = detail::uninitialised(size, i64);
    std::vector<double> rests(classes);
    for (Index first = 0; first < counts.size(); first += classes) {
        // Each class takes a binomial share of the trials that those before it left.
        const double* rate = detail::in<double>(means) + first;
        double rest = 0, left = detail::in<double>(trials)[first];
        for (Index k = classes - 1; k >= 0; --k) rests[k] = rest += rate[k];
        for (Index k = 0; k < classes; ++k) {
            const double count = left > 0 ? laws::draw_binomial(rng, left, rate[k] / rests[k]) : 0;
            detail::out<std::int64_t>(counts)[first + k] = static_cast<std::int64_t>(count);
            left -= count;
        }
    }
    return counts;
}

}  // namespace ebb
