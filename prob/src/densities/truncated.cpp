#include "ebb/prob/truncated.hpp"

#include <bit>

#include "densities/first_order.hpp"
#include "densities/log_chances.hpp"
#include "ebb/core/create.hpp"

namespace ebb::detail {
namespace {

using laws::Side;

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

/// The logarithm of the probability above `low` and up to `high`, from the tails in which it does not cancel.
template <class Value>
Value log_mass_between(const Argument& low, const Argument& high, Truncation::Tails tails) {
    const auto at = [&](Side side, const Argument& x) { return taken_as<Value>(tails(side, taken_as<Value>(x))); };
    if (is_absent(low) && low.number() < 0) return at(Side::lower, high);
    if (is_absent(high) && high.number() > 0) return at(Side::upper, low);
    const Value below = at(Side::lower, low);
    return where(below < -std::numbers::ln2, log_difference(at(Side::lower, high), below),
                 log_difference(at(Side::upper, low), at(Side::upper, high)));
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

Truncation::Truncation(Bounds bounds, const Support& whole, const Shape& batch, Tails tails)
    : excluded_(std::move(bounds.lower)), upper_(std::move(bounds.upper)), support_(whole), shape_(batch) {
    require_ordered("Truncated", excluded_, upper_);
    support_.lower = tighter(Side::lower, excluded_, whole.lower);
    support_.upper = tighter(Side::upper, upper_, whole.upper);
    if (whole.kind == Support::Kind::whole_numbers) {
        excluded_ =
            excluded_.is_tensor() ? Argument(ceil(constant(excluded_)) - 1) : std::ceil(value(excluded_.number())) - 1;
    }
    if (batch.empty() && !excluded_.is_tensor() && !upper_.is_tensor()) {
        log_mass_ = log_mass_between<Real>(excluded_, upper_, tails);
        if (log_mass_.number() > -infinity) return;
    } else {
        shape_ = matched_shapes("Truncated", {batch, excluded_.shape(), upper_.shape()});
        log_mass_ = broadcast_to(log_mass_between<Tensor>(excluded_, upper_, tails), shape_);
        if (all_true(log_mass_.tensor() > -infinity)) return;
    }
    throw InvalidParameter(
        fmt::format("Truncated: expected some probability between the bounds, got none from {} to {}",
                    constant(support_.lower), constant(support_.upper)));
}

Tensor Truncation::outside(const Tensor& x) const {
    const Tensor at = constant(x);
    return (at < constant(support_.lower)) | (at > constant(support_.upper));
}

Real Truncation::logpdf(const Real& x, const Real& whole) const {
    const bool cut_off =
        support_.kind == Support::Kind::whole_numbers ? x <= excluded_.number() : x < excluded_.number();
    return cut_off || x > upper_.number() ? -infinity : settled(whole - log_mass_.number());
}

Real Truncation::logpdf(const Tensor& x, FunctionRef<Real(const Tensor&)> whole) const {
    const Tensor all = broadcast_to(x, matched_shapes("Truncated", {x.shape(), shape_}));
    if (all.size() == 0) return 0;
    if (any_true(outside(x)))
        return any_true(isnan(constant(x))) ? std::numeric_limits<double>::quiet_NaN() : -infinity;
    const Index repeats = all.size() / element_count(shape_);
    const Real log_mass = is_on_numbers() ? log_mass_.number() : sum(log_mass_.tensor());
    return settled(whole(all) - static_cast<double>(repeats) * log_mass);
}

Tensor Truncation::pointwise_logpdf(const Tensor& x, FunctionRef<Tensor(const Tensor&)> whole) const {
    matched_shapes("Truncated", {x.shape(), shape_});
    const Tensor each = whole(widened(x)) - widened(log_mass_);
    return cast(where(outside(x) | (each == -infinity), -infinity, each), dtype_for(x));
}

template <class Value>
Value Truncation::any_log_tail(Side side, const Value& x, Tails tails) const {
    const Value low = taken_as<Value>(excluded_), high = taken_as<Value>(upper_), log_mass = taken_as<Value>(log_mass_);
    const Value within = where(x < low, low, where(x > high, high, x));
    return from_smaller<Value>(side, log_mass_between<Value>(excluded_, within, tails) - log_mass,
                               log_mass_between<Value>(within, upper_, tails) - log_mass);
}

Real Truncation::log_tail(Side side, const Real& x, Tails tails) const {
    require_one_tail("Truncated", shape_);
    return is_on_numbers() ? any_log_tail(side, x, tails) : any_log_tail(side, widened(x), tails)();
}

Tensor Truncation::log_tail(Side side, const Tensor& x, Tails tails) const {
    matched_shapes("Truncated", {x.shape(), shape_});
    return cast(any_log_tail(side, widened(x), tails), dtype_for(x));
}

Tensor Truncation::sample(const Shape& size, Rng& rng, Tails tails, FunctionRef<Tensor()> draw_whole) const {
    require_broadcasts("Truncated", shape_, size);
    const Pause constants;
    constexpr double least_log_mass = -4;  // Below this, rejection takes longer than 64 steps of bisection.
    if (any_true(constant(log_mass_) < least_log_mass)) return draw_by_inversion(size, rng, tails);
    Tensor draws = draw_whole();
    // Where doubles cannot hold the whole distribution's draws, they may never fall within the bounds.
    for (int round = 0; round < 2000; ++round) {
        const Tensor rejected = outside(draws);
        if (!any_true(rejected)) return draws;
        draws = where(rejected, draw_whole(), draws);
    }
    return draw_by_inversion(size, rng, tails);
}

/// Finds by bisection the least value whose tail reaches a uniform share of the mass.
Tensor Truncation::draw_by_inversion(const Shape& size, Rng& rng, Tails tails) const {
    Tensor log_shares = uninitialised(size, f64);
    for (double& log_share : log_shares.mutable_data<double>()) log_share = -laws::draw_exponential(rng);
    log_shares += constant(log_mass_);
    Tensor lows = broadcast_to(constant(excluded_), size), highs = broadcast_to(constant(support_.upper), size);
    const auto at = [&](Side side, const Argument& x) { return tails(side, constant(x)).tensor(); };
    const Tensor below = at(Side::lower, excluded_), from_below = below < -std::numbers::ln2;
    const Tensor reached = logaddexp(below, log_shares), left = logaddexp(at(Side::upper, upper_), log_shares);
    const bool any_below = any_true(from_below), any_above = !all_true(from_below);
    for (int bit = 0; bit < 64; ++bit) {
        const Tensor middles = halfway_doubles(lows, highs);
        Tensor enough = from_below;
        if (any_below) enough = enough & (at(Side::lower, middles) >= reached);
        if (any_above) enough = enough | ((!from_below) & (at(Side::upper, middles) <= left));
        lows = where(enough, lows, middles);
        highs = where(enough, middles, highs);
    }
    const Tensor draws = minimum(highs, std::numeric_limits<double>::max());
    return support_.kind == Support::Kind::whole_numbers ? cast(draws, i64) : draws;
}

}  // namespace ebb::detail
