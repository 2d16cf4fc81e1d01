// The probability between two bounds is a difference of tails. Where the bounds are so close that it cancels, it is
// summed from the density instead. Where they are far in a tail, the work is left to `FarTail`.

#include "ebb/prob/truncated.hpp"

#include <bit>

#include "densities/far_tail.hpp"
#include "densities/first_order.hpp"
#include "densities/log_chances.hpp"
#include "densities/quadrature.hpp"
#include "ebb/core/create.hpp"

namespace ebb::detail {
namespace {

using laws::Side;

/// Below the first, the logarithm of a tail has a rounding error above 1e-10. Counts have no derivative for a `FarTail`
/// to use, so they go on as far as the second.
constexpr double far_log_tail = -1e6, least_log_tail_of_counts = -1e8;

/// An argument as a `Real`, which it must be, or as an f64 tensor.
template <class Value>
Value taken_as(const Argument& x) {
    if constexpr (std::is_same_v<Value, Real>) {
        return x.number();
    } else {
        return widened(x);
    }
}

bool is_absent(const Argument& bound) { return !bound.is_tensor() && isinf(bound.number()); }

/// The higher of two lower bounds, or the lower of two upper ones.
Argument tighter(Side side, const Argument& given, const Argument& own) {
    const bool higher = side == Side::lower;
    if (!given.is_tensor() && !own.is_tensor()) return (given.number() > own.number()) == higher ? given : own;
    if (is_absent(given) || is_absent(own)) return is_absent(given) ? own : given;
    const Tensor a = widened(given), b = widened(own);
    return where(higher ? a > b : a < b, a, b);
}

/// Whether a difference of tails is such a small `share` of them that it has lost that many digits.
bool has_cancelled(double log_mass, double log_tail, double share = 1e-4) {
    const double log_share = log_mass - log_tail;
    return log_share < -1 && log_share < std::log(share * std::max(1.0, -log_tail));
}
Tensor has_cancelled(const Tensor& log_mass, const Tensor& log_tail, double share = 1e-4) {
    return stop_gradient(log_mass) - stop_gradient(log_tail) <
           minimum(log(share * maximum(-stop_gradient(log_tail), 1)), -1);
}

/// The logarithm of the sum of the chances of `counts` whole numbers, from `first` on.
Tensor log_sum_of_chances(const Tensor& first, const Tensor& counts, const Untruncated& whole) {
    const Tensor steps = arange(static_cast<Index>(value(max(counts))), f64);
    const Tensor offsets = as_first_axis(steps.data<double>(), counts.rank()), counted = offsets < counts;
    return logsumexp(where(counted, whole.log_density(where(counted, first + offsets, 0)), -infinity), 0);
}

/// Numbers the doubles in order. It is its own inverse.
std::int64_t in_order(std::int64_t bits) { return bits < 0 ? std::numeric_limits<std::int64_t>::min() - bits : bits; }

/// For each element, the double that has as many others below it as above it, within its bounds.
Tensor halfway_doubles(Tensor lows, const Tensor& highs) {
    const double* high = in<double>(highs);
    for (double& low : lows.mutable_data<double>()) {
        const auto first = in_order(std::bit_cast<std::int64_t>(low)),
                   last = in_order(std::bit_cast<std::int64_t>(*high++));
        low = std::bit_cast<double>(in_order((first | last) - ((first ^ last) >> 1)));  // their mean, rounded up
    }
    return lows;
}

}  // namespace

Truncation::Truncation(Bounds bounds, const Support& own, const Shape& batch, const Untruncated& whole)
    : excluded_(std::move(bounds.lower)), upper_(std::move(bounds.upper)), support_(own), shape_(batch) {
    require_ordered("Truncated", excluded_, upper_);
    support_.lower = tighter(Side::lower, excluded_, own.lower);
    support_.upper = tighter(Side::upper, upper_, own.upper);
    if (is_discrete()) {
        excluded_ =
            excluded_.is_tensor() ? Argument(ceil(constant(excluded_)) - 1) : std::ceil(value(excluded_.number())) - 1;
    }
    if (batch.empty() && !excluded_.is_tensor() && !upper_.is_tensor()) {
        const Mass<Real> mass = mass_between<Real>(excluded_, upper_, whole);
        log_mass_ = mass.log_mass;
        if (mass.log_mass > -infinity && mass.log_tail >= far_log_tail) return;
    }
    shape_ = matched_shapes("Truncated", {batch, excluded_.shape(), upper_.shape()});
    const Mass<Tensor> mass = mass_between<Tensor>(excluded_, upper_, whole);
    log_mass_ = broadcast_to(mass.log_mass, shape_);
    if (any_true(mass.log_tail < far_log_tail)) set_far_apart(broadcast_to(constant(mass.log_tail), shape_), whole);
    if (all_true(log_mass_.tensor() > -infinity)) return;
    throw InvalidParameter(
        fmt::format("Truncated: expected some probability between the bounds, got none from {} to {}",
                    constant(support_.lower), constant(support_.upper)));
}

/// Above `low` and up to `high`, from the tails in which it cancels least.
template <class Value>
Truncation::Mass<Value> Truncation::mass_between(const Argument& low, const Argument& high,
                                                 const Untruncated& whole) const {
    const auto at = [&](Side side, const Argument& x) {
        return taken_as<Value>(whole.log_tail(side, taken_as<Value>(x)));
    };
    const bool open_below = is_absent(low) && low.number() < 0;
    if (open_below || (is_absent(high) && high.number() > 0)) {
        const Value tail = open_below ? at(Side::lower, high) : at(Side::upper, low);
        return {tail, tail};
    }
    const Value below = at(Side::lower, low), up_to = at(Side::lower, high), from = at(Side::upper, low);
    const auto of_lower = below < -std::numbers::ln2;
    const Value tail = where(of_lower, up_to, from), cut = where(of_lower, below, at(Side::upper, high));
    Value log_mass = log_difference(tail, cut);
    if (is_discrete()) {
        // At an end of a parameter's range, what is cut off is zero but has derivatives. Its complement keeps them.
        const Value lost = where(cut == -infinity, expm1(where(of_lower, from, up_to)), 0);
        log_mass = log_mass + vanishing_share(lost, tail);
    }
    if constexpr (std::is_same_v<Value, Real>) {
        if (!has_cancelled(value(log_mass), value(tail)) || low.number() >= high.number()) return {log_mass, tail};
        return {summed_where_narrow({widened(log_mass), widened(tail)}, widened(low), widened(high), whole)(), tail};
    } else {
        return {summed_where_narrow({log_mass, tail}, widened(low), widened(high), whole), tail};
    }
}

Tensor Truncation::summed_where_narrow(const Mass<Tensor>& mass, const Tensor& low, const Tensor& high,
                                       const Untruncated& whole) const {
    Tensor narrow = has_cancelled(mass.log_mass, mass.log_tail);
    if (!any_true(narrow)) return mass.log_mass;
    const Tensor least = widened(support_.lower), most = widened(support_.upper);
    if (is_discrete()) {
        constexpr double max_terms = 4096;
        const Tensor first = stop_gradient(maximum(floor(low) + 1, ceil(least)));
        const Tensor counts = stop_gradient(floor(minimum(high, most))) - first + 1;
        if (any_true((counts > max_terms) & has_cancelled(mass.log_mass, mass.log_tail, 1e-8))) {
            throw InvalidParameter(fmt::format(
                "Truncated: expected at most {} counts between bounds that hold so little probability, got {}",
                max_terms, max(where(narrow, counts, 0))));
        }
        narrow = narrow & (counts > 0) & (counts <= max_terms);
        if (!any_true(narrow)) return mass.log_mass;
        return where(narrow, log_sum_of_chances(first, where(narrow, counts, 0), whole), mass.log_mass);
    }
    const Tensor from = where(low < least, least, low), to = where(high > most, most, high);
    narrow = narrow & (from < to) & (mass.log_tail >= far_log_tail);
    if (!any_true(narrow)) return mass.log_mass;
    const Tensor start = where(narrow, from, 0), width = where(narrow, to - from, 1);
    const auto log_height = [&](const Tensor& t) { return whole.log_density(start + t * width); };
    return where(narrow, log(width) + log_integral("Truncated", log_height, narrow), mass.log_mass);
}

void Truncation::set_far_apart(const Tensor& log_tail, const Untruncated& whole) {
    const double limit = is_discrete() ? least_log_tail_of_counts : far_log_tail;
    const Tensor mask = (log_tail < limit) & (log_tail > -infinity);
    if (!any_true(mask)) return;
    if (!is_discrete()) {
        const Tensor lower = widened(support_.lower), upper = widened(support_.upper);
        const Tensor is_upper = mask & (whole.log_tail(Side::upper, constant(excluded_)).tensor() < limit);
        const Tensor direction = 2 * cast(is_upper, f64) - 1;
        const Tensor start = where(mask, where(is_upper, lower, upper), 0), end = where(is_upper, upper, lower);
        if (const FarTail tail(whole.log_density, direction, mask); tail.is_steep(start, end)) {
            far_ = Far{mask, direction, start, end, tail.log_mass(start, end)};
            log_mass_ = where(mask, 0, log_mass_.tensor());
            return;
        }
    }
    throw InvalidParameter(fmt::format(
        "Truncated: expected bounds that hold a log-probability above {:g}, got {:g}; this far in the tail, rounding "
        "would swamp the log-density",
        limit, min(where(mask, log_tail, 0))));
}

Tensor Truncation::outside(const Tensor& x) const {
    const Tensor at = constant(x);
    return (at < constant(support_.lower)) | (at > constant(support_.upper));
}

Real Truncation::logpdf(const Real& x, const Real& log_density) const {
    const bool cut_off = is_discrete() ? x <= excluded_.number() : x < excluded_.number();
    return cut_off || x > upper_.number() ? -infinity : settled(log_density - log_mass_.number());
}

Real Truncation::logpdf(const Tensor& x, const Untruncated& whole, FunctionRef<Real(const Tensor&)> summed) const {
    if (far_) return settled(sum(log_densities(x, whole)));
    const Tensor all = broadcast_to(x, matched_shapes("Truncated", {x.shape(), shape_}));
    if (all.size() == 0) return 0;
    if (any_true(outside(x)))
        return any_true(isnan(constant(x))) ? std::numeric_limits<double>::quiet_NaN() : -infinity;
    const Index repeats = all.size() / element_count(shape_);
    const Real log_mass = is_on_numbers() ? log_mass_.number() : sum(log_mass_.tensor());
    return settled(summed(all) - static_cast<double>(repeats) * log_mass);
}

Tensor Truncation::log_densities(const Tensor& x, const Untruncated& whole) const {
    matched_shapes("Truncated", {x.shape(), shape_});
    const Tensor at = widened(x);
    Tensor each = whole.log_density(at) - widened(log_mass_);
    if (far_) {
        const FarTail tail(whole.log_density, far_->direction, far_->mask);
        each = where(far_->mask, tail.log_ratio(far_->start, at) - far_->log_mass, each);
    }
    return where(outside(x) | (each == -infinity), -infinity, each);
}

Tensor Truncation::pointwise_logpdf(const Tensor& x, const Untruncated& whole) const {
    return cast(log_densities(x, whole), dtype_for(x));
}

template <class Value>
Value Truncation::any_log_tail(Side side, const Value& x, const Untruncated& whole) const {
    const Value low = taken_as<Value>(excluded_), high = taken_as<Value>(upper_), log_mass = taken_as<Value>(log_mass_);
    const Value within = where(x < low, low, where(x > high, high, x));
    Value lower = mass_between<Value>(excluded_, within, whole).log_mass - log_mass;
    Value upper = mass_between<Value>(within, upper_, whole).log_mass - log_mass;
    if constexpr (std::is_same_v<Value, Tensor>) {
        if (far_) {
            const FarTail tail(whole.log_density, far_->direction, far_->mask);
            const Tensor before = tail.log_mass(far_->start, within) - far_->log_mass;
            const Tensor rest = tail.log_mass(within, far_->end);
            const Tensor beyond =
                where(rest == -infinity, -infinity, tail.log_ratio(far_->start, within) + rest - far_->log_mass);
            const Tensor mask = far_->mask & !isnan(x), is_upper = far_->direction > 0;
            lower = where(mask, where(is_upper, before, beyond), lower);
            upper = where(mask, where(is_upper, beyond, before), upper);
        }
    }
    return from_smaller(side, lower, upper);
}

Real Truncation::log_tail(Side side, const Real& x, const Untruncated& whole) const {
    require_one_tail("Truncated", shape_);
    return is_on_numbers() ? any_log_tail(side, x, whole) : any_log_tail(side, widened(x), whole)();
}

Tensor Truncation::log_tail(Side side, const Tensor& x, const Untruncated& whole) const {
    matched_shapes("Truncated", {x.shape(), shape_});
    return cast(any_log_tail(side, widened(x), whole), dtype_for(x));
}

Tensor Truncation::sample(const Shape& size, Rng& rng, const Untruncated& whole,
                          FunctionRef<Tensor()> draw_whole) const {
    require_broadcasts("Truncated", shape_, size);
    const Pause constants;
    if (far_) {
        const FarTail tail(whole.log_density, far_->direction, far_->mask);
        const Tensor draws = tail.sample(constant(far_->start), constant(far_->end), size, rng);
        const Tensor within = minimum(maximum(draws, constant(support_.lower)), constant(support_.upper));
        return all_true(far_->mask) ? within : where(far_->mask, within, draw_by_inversion(size, rng, whole));
    }
    constexpr double least_log_mass = -4;  // Below this, rejection takes longer than 64 steps of bisection.
    if (any_true(constant(log_mass_) < least_log_mass)) return draw_by_inversion(size, rng, whole);
    Tensor draws = draw_whole();
    // Where doubles cannot hold the whole distribution's draws, they may never fall within the bounds.
    for (int round = 0; round < 2000; ++round) {
        const Tensor rejected = outside(draws);
        if (!any_true(rejected)) return draws;
        draws = where(rejected, draw_whole(), draws);
    }
    return draw_by_inversion(size, rng, whole);
}

/// Finds by bisection the least value whose tail reaches a uniform share of the mass.
Tensor Truncation::draw_by_inversion(const Shape& size, Rng& rng, const Untruncated& whole) const {
    Tensor log_shares = uninitialised(size, f64);
    for (double& log_share : log_shares.mutable_data<double>()) log_share = -laws::draw_exponential(rng);
    log_shares += constant(log_mass_);
    Tensor lows = broadcast_to(constant(excluded_), size), highs = broadcast_to(constant(support_.upper), size);
    const auto at = [&](Side side, const Argument& x) { return whole.log_tail(side, constant(x)).tensor(); };
    const Tensor below = at(Side::lower, excluded_), from_below = below < -std::numbers::ln2;
    const Tensor reached = logaddexp(below, log_shares), left = logaddexp(at(Side::upper, upper_), log_shares);
    const bool any_below = any_true(from_below), any_above = !all_true(from_below);
    const Tensor log_tail = where(from_below, at(Side::lower, upper_), at(Side::upper, excluded_));
    const bool any_narrow = any_true(has_cancelled(constant(log_mass_), log_tail));
    const auto is_enough = [&](const Tensor& x) {
        if (any_narrow) return mass_between<Tensor>(constant(excluded_), x, whole).log_mass >= log_shares;
        Tensor enough = from_below;
        if (any_below) enough = enough & (at(Side::lower, x) >= reached);
        if (any_above) enough = enough | ((!from_below) & (at(Side::upper, x) <= left));
        return enough;
    };
    for (int bit = 0; bit < 64; ++bit) {
        const Tensor middles = halfway_doubles(lows, highs), enough = is_enough(middles);
        lows = where(enough, lows, middles);
        highs = where(enough, middles, highs);
    }
    const Tensor draws = minimum(highs, std::numeric_limits<double>::max());
    return is_discrete() ? cast(draws, i64) : draws;
}

}  // namespace ebb::detail
