#pragma once

// What to do when a metric, usually the validation loss, stops improving. A NaN is no improvement.

#include "ebb/core/detail/trees/archive.hpp"
#include "ebb/core/tree.hpp"

namespace ebb {

struct PlateauOptions {
    double factor = 0.1;
    Index patience = 10;      ///< How many calls without improvement are put up with.
    double threshold = 1e-4;  ///< An improvement is at least this share of the best so far.
    Index cooldown = 0;       ///< How many calls after a cut do not count.
    double min_lr = 0;
    bool maximise = false;
    EBB_FIELDS(factor, patience, threshold, cooldown, min_lr, maximise)
};

/// Cuts the rate on a plateau: `opt.set_lr(plateau(validation_loss))`, once an epoch.
class PlateauSchedule {
public:
    /// Throws for an option out of range.
    explicit PlateauSchedule(double lr, const PlateauOptions& options = {});

    /// Takes note of `metric`, and returns the rate from now on.
    double operator()(double metric);
    double lr() const { return lr_; }

    void ebb_archive(Archive& archive);

private:
    void check() const;

    PlateauOptions options_;
    double lr_;
    std::optional<double> best_;
    Index stale_ = 0, cooling_ = 0;
};

struct EarlyStoppingOptions {
    Index patience = 10;   ///< Stop after this many calls in a row without improvement.
    double min_delta = 0;  ///< An improvement is more than this.
    bool maximise = false;
    EBB_FIELDS(patience, min_delta, maximise)
};

namespace detail {

/// The part of `EarlyStopping` that does not depend on the model's type.
struct BestMetric {
    void check() const;
    /// Whether `metric` is the best so far.
    bool improves(double metric);
    void ebb_archive(Archive& archive);

    EarlyStoppingOptions options;
    std::optional<double> best{};
    Index calls = 0, best_call = -1;
};

}  // namespace detail

/// `if (stopping.update(validation_loss)) break;` once an epoch, and `stopping.restore()` after the loop.
template <detail::Tree Model>
class EarlyStopping {
public:
    /// It shares the cells of `model`, and keeps one snapshot of them. Throws for an option out of range.
    explicit EarlyStopping(const Model& model, const EarlyStoppingOptions& options = {})
        : model_(detail::copy_of(model)), snapshot_(clone(model)), metric_{options} {
        metric_.check();
    }

    /// Takes note of `metric`, and of the weights and running state if it is the best. Returns `should_stop()`.
    bool update(double metric) {
        if (metric_.improves(metric)) {
            snapshot_ = clone(snapshot_);  // A copy of this object may share its cells.
            copy_params(snapshot_, model_);
        }
        return should_stop();
    }

    bool should_stop() const { return metric_.calls - 1 - metric_.best_call >= metric_.options.patience; }

    /// The best metric, and which call had it, from 0. Nothing and -1 until there is one.
    std::optional<double> best() const { return metric_.best; }
    Index best_epoch() const { return metric_.best_call; }

    /// Writes the best weights and running state back into the model, if there were any.
    void restore() const {
        if (metric_.best) copy_params(model_, snapshot_);
    }

    void ebb_archive(Archive& archive) {
        metric_.ebb_archive(archive);
        archive("snapshot", snapshot_);
    }

private:
    Model model_, snapshot_;
    detail::BestMetric metric_;
};

}  // namespace ebb
