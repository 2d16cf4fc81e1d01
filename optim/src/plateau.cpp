#include "ebb/optim/plateau.hpp"

#include "ebb/core/detail/base/require.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Whether `metric` is better than `best` by more than `margin`. Anything but a NaN or the worst infinity beats
/// nothing.
bool beats(double metric, const std::optional<double>& best, double margin, bool maximise) {
    const double gain = maximise ? metric : -metric;
    return gain > (best ? (maximise ? *best : -*best) + margin : -std::numeric_limits<double>::infinity());
}

}  // namespace

PlateauSchedule::PlateauSchedule(double lr, const PlateauOptions& options) : options_(options), lr_(lr) { check(); }

void PlateauSchedule::check() const {
    const char* const op = "PlateauSchedule";
    require_not_negative(op, "lr", lr_);
    require_below_one(op, "factor", options_.factor);
    require_at_least(op, "patience", options_.patience, 0);
    require_not_negative(op, "threshold", options_.threshold);
    require_at_least(op, "cooldown", options_.cooldown, 0);
    require_not_negative(op, "min_lr", options_.min_lr);
    require_count(op, "the count of stale calls", stale_);
}

double PlateauSchedule::operator()(double metric) {
    const bool improved = beats(metric, best_, options_.threshold * std::abs(best_.value_or(0)), options_.maximise);
    if (improved) best_ = metric;
    stale_ = improved || cooling_ > 0 ? 0 : stale_ + 1;
    if (cooling_ > 0) --cooling_;
    if (stale_ > options_.patience) {
        lr_ = std::min(lr_, std::max(lr_ * options_.factor, options_.min_lr));
        cooling_ = options_.cooldown;
        stale_ = 0;
    }
    return lr_;
}

void PlateauSchedule::ebb_archive(Archive& archive) {
    archive("options", options_);
    archive("lr", lr_);
    archive("best", best_);
    archive("stale", stale_);
    archive("cooling", cooling_);
    check();
}

void BestMetric::check() const {
    const char* const op = "EarlyStopping";
    require_at_least(op, "patience", options.patience, 1);
    require_not_negative(op, "min_delta", options.min_delta);
    require_count(op, "the count of calls", calls);
    if (best_call < -1 || best_call >= calls) fail("{}: the best epoch is {}, of {}", op, best_call, calls);
}

bool BestMetric::improves(double metric) {
    const Index call = calls++;
    if (!beats(metric, best, options.min_delta, options.maximise)) return false;
    best = metric;
    best_call = call;
    return true;
}

void BestMetric::ebb_archive(Archive& archive) {
    archive("options", options);
    archive("best", best);
    archive("calls", calls);
    archive("best_call", best_call);
    check();
}

}  // namespace ebb
