#include "ebb/optim/schedules.hpp"

#include <numbers>

#include "ebb/core/detail/base/require.hpp"

namespace ebb {

using namespace detail;

namespace {

void require_call(const char* op, double lr, Index step) {
    require_not_negative(op, "lr", lr);
    require_at_least(op, "a step", step, 0);
}

/// How far `step` has come through `length`, up to 1.
double progress(double step, double length) { return step < length ? step / length : 1; }

double ease(double from, double to, double progress) {
    return to + (from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

double cycle(const OneCycleSchedule& schedule, Index step, double start, double turn, double end) {
    const char* const op = "OneCycleSchedule";
    require_call(op, schedule.lr, step);
    require_at_least(op, "steps", schedule.steps, 1);
    require_up_to_one(op, "pct_start", schedule.pct_start);
    require_positive(op, "div_factor", schedule.div_factor);
    require_positive(op, "final_div_factor", schedule.final_div_factor);
    const auto now = static_cast<double>(step), last = static_cast<double>(schedule.steps - 1);
    const double peak = schedule.pct_start * static_cast<double>(schedule.steps) - 1;
    return now <= peak ? ease(start, turn, progress(now, peak)) : ease(turn, end, progress(now - peak, last - peak));
}

}  // namespace

double StepSchedule::operator()(Index step) const {
    require_call("StepSchedule", lr, step);
    require_at_least("StepSchedule", "every", every, 1);
    require_positive("StepSchedule", "gamma", gamma);
    const Index drops = step / every;
    return lr * std::pow(gamma, static_cast<double>(drops));
}

double ExponentialSchedule::operator()(Index step) const {
    require_call("ExponentialSchedule", lr, step);
    require_positive("ExponentialSchedule", "gamma", gamma);
    return lr * std::pow(gamma, static_cast<double>(step));
}

double CosineSchedule::operator()(Index step) const {
    require_call("CosineSchedule", lr, step);
    require_at_least("CosineSchedule", "steps", steps, 1);
    require_not_negative("CosineSchedule", "min_lr", min_lr);
    return ease(lr, min_lr, progress(static_cast<double>(step), static_cast<double>(steps)));
}

double WarmUpSchedule::operator()(Index step) const {
    require_call("WarmUpSchedule", lr, step);
    require_at_least("WarmUpSchedule", "steps", steps, 0);
    require_up_to_one("WarmUpSchedule", "start_factor", start_factor);
    return lr * std::lerp(start_factor, 1.0, progress(static_cast<double>(step), static_cast<double>(steps)));
}

double OneCycleSchedule::operator()(Index step) const {
    return cycle(*this, step, lr / div_factor, lr, lr / div_factor / final_div_factor);
}

double OneCycleSchedule::momentum(Index step) const {
    return cycle(*this, step, max_momentum, base_momentum, max_momentum);
}

}  // namespace ebb
