#pragma once

#include "samplers/mass_estimator.hpp"

namespace ebb::detail {

/// Nesterov's dual averaging of the log step size.
class StepSizeTuner {
public:
    /// With Hoffman and Gelman's constants, whose tries range widely.
    static StepSizeTuner bold(double target, double step_size) { return {target, step_size, 10, 0.05}; }

    /// For where the step size only has to serve while the masses are learnt. Wide tries there would nearly double the
    /// cost of a draw.
    static StepSizeTuner steady(double target, double step_size) { return {target, step_size, 1, 0.2}; }

    /// The next step size to try.
    double update(const Transition& transition) {
        ++count_;
        shortfall_ += (target_ - transition.acceptance - shortfall_) / (count_ + 10);
        const double proposed = std::exp(centre_ - std::sqrt(count_) / stiffness_ * shortfall_);
        // The pull towards the centre could otherwise answer a divergence with a longer step.
        last_ = transition.divergent ? std::min(proposed, last_) : proposed;
        log_average_ += (std::log(last_) - log_average_) * std::pow(count_, -0.75);
        return last_;
    }

    /// The step size to keep. The first few tries are bold on purpose, and their average is not to be trusted.
    double settled() const { return std::exp(count_ < 10 ? std::min(log_average_, log_first_) : log_average_); }

private:
    StepSizeTuner(double target, double step_size, double reach, double stiffness)
        : target_(target),
          stiffness_(stiffness),
          centre_(std::log(reach * step_size)),
          log_first_(std::log(step_size)),
          log_average_(log_first_),
          last_(step_size) {}

    double target_, stiffness_, centre_, log_first_, log_average_, last_;
    double count_ = 0, shortfall_ = 0;
};

/// Estimates the mass matrix over windows of doubling length. The start of warm-up is left for finding the
/// posterior, and its end for fitting the step size to the last estimate.
class MassTuner {
public:
    MassTuner(Index warmup, std::unique_ptr<MassEstimator> estimator) : estimator_(std::move(estimator)) {
        const bool roomy = warmup >= 150;
        const Index first_length = estimator_->fewest_draws();
        begin_ = roomy ? 3 * first_length : warmup * 15 / 100;
        last_end_ = warmup < 20 ? 0 : warmup - (roomy ? 50 : std::max<Index>(warmup / 10, 10));
        open_window(roomy ? first_length : last_end_ - begin_);
    }

    /// Takes the draw of `iteration`. Returns whether a window ended, and so changed the masses.
    bool update(Index iteration, Phase& phase) {
        if (iteration < begin_ || iteration >= last_end_) return false;
        estimator_->add(phase);
        if (iteration + 1 < end_) return false;
        estimator_->end_window(phase);
        has_ended_one_ = true;
        const Index length = end_ - begin_;
        begin_ = end_;
        open_window(2 * length);
        return true;
    }

    /// Whether a window has ended, and another is to come.
    bool is_midway() const { return has_ended_one_ && begin_ < last_end_; }

private:
    /// A window is stretched to the end if the next would not fit.
    void open_window(Index length) { end_ = begin_ + 3 * length > last_end_ ? last_end_ : begin_ + length; }

    Index begin_, end_ = 0, last_end_;
    bool has_ended_one_ = false;
    std::unique_ptr<MassEstimator> estimator_;
};

}  // namespace ebb::detail
