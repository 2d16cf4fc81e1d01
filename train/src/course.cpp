#include "course.hpp"

#include "ebb/core/detail/base/require.hpp"

namespace ebb::detail {

namespace {

void check_fit_options(const FitCall& call, const FitOptions& options) {
    const char* const op = "fit";
    require_at_least(op, ".epochs", options.epochs.value_or(1), 1);
    require_at_least(op, ".steps", options.steps.value_or(1), 1);
    require_at_least(op, ".epoch_steps", options.epoch_steps.value_or(1), 1);
    require_at_least(op, ".save_every", options.save_every.value_or(1), 1);
    require_at_least(op, ".patience", options.patience.value_or(1), 1);
    require_at_least(op, ".accumulate", options.accumulate, 1);
    require_not_negative(op, ".min_delta", options.min_delta);
    require_positive(op, ".clip_norm", options.clip_norm.value_or(1));
    if (options.epochs && options.steps) fail("fit: expected .epochs or .steps, got both");
    if (options.out.empty() && options.save_every) fail("fit: .save_every needs .out, the folder to save in");
    if (options.out.empty() && options.resume && options.resume_from.empty()) {
        fail("fit: .resume needs .out, the folder of the checkpoint");
    }
    if (options.validation_name.empty() || options.validation_name == "train") {
        fail("fit: expected a .validation_name other than 'train', got '{}'", options.validation_name);
    }
    if (!options.patience && (!options.monitor.empty() || options.maximise)) {
        fail("fit: .monitor and .maximise are for early stopping, which needs .patience");
    }
    if (options.patience && options.monitor.empty() && call.validation == nullptr && !call.validate) {
        fail("fit: .patience needs validation batches, or .monitor = \"train_loss\"");
    }
    if (call.validation != nullptr && call.validation->schedule()->size() == 0) {
        fail("fit: expected one validation batch or more, got none");
    }
}

}  // namespace

Course::Course(const FitCall& call, const FitOptions& options) : accumulate_(options.accumulate) {
    check_fit_options(call, options);
    if (const BatchSchedule* schedule = call.training.schedule()) {
        pass_batches_ = schedule->size();
        first_pass_ = schedule->pass();
        if (pass_batches_ == 0) {
            fail("fit: expected one training batch or more, got none from {} samples", schedule->samples());
        }
        accumulate_ = std::min(accumulate_, pass_batches_);
        pass_steps_ = (pass_batches_ - 1) / accumulate_ + 1;
    } else if (!options.steps && !options.epoch_steps) {
        fail("fit: a function that makes batches has no end; give .steps, or .epoch_steps");
    }
    length_ = options.steps.value_or(options.epochs.value_or(1));
    // Without passes or .epoch_steps, the one row comes at the end, wherever a resume moves that.
    epoch_steps_ = options.epoch_steps.value_or(pass_steps_ > 0 ? pass_steps_ : std::numeric_limits<Index>::max());
    if (options.steps) unit_ = "step";
    if (!options.steps) unit_steps_ = epoch_steps_;
    // So long a run is meant to be ended by patience or by a request.
    length_ = std::min(length_, std::max<Index>(std::numeric_limits<Index>::max() / accumulate_ / unit_steps_, 1));
}

Course::Span Course::batches_of(Index step) const {
    if (pass_steps_ == 0) return {step * accumulate_, (step + 1) * accumulate_};
    const Index pass_begin = (first_pass_ + step / pass_steps_) * pass_batches_;
    const Index begin = pass_begin + step % pass_steps_ * accumulate_;
    return {begin, std::min(begin + accumulate_, pass_begin + pass_batches_)};
}

Course::Span Course::epoch_of(Index step) const {
    const Index begin = step / epoch_steps_ * epoch_steps_;
    return {begin, begin + std::min(epoch_steps_, steps() - begin)};
}

std::string Course::label(Index step) const {
    return fmt::format("{} {}/{}", unit_, epoch_of(step).end / unit_steps_, length_);
}

}  // namespace ebb::detail
