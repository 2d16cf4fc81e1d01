#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/core/detail/trees/archive.hpp"
#include "ebb/io/metrics.hpp"

namespace ebb {

namespace detail {

class Fitting;

/// The weighted means of a loss and its metrics, over the batches so far.
struct RunningMeans {
    /// Throws for a name that is given twice, or that is "loss".
    void add(double loss, const std::vector<LoggedValue>& metrics, double batch_weight);
    double loss() const { return loss_sum / weight; }
    /// Each is the mean over the batches that gave it.
    std::vector<LoggedValue> metrics() const;

    double loss_sum = 0, weight = 0;
    std::vector<std::string> names{};
    std::vector<double> sums{}, weights{};
};

}  // namespace detail

/// What `fit` has measured: a table with a row for each epoch, and those before a resume too. Its columns are "epoch"
/// or "step", "train_loss", "validation_loss", the loss's metrics with those two prefixes, and "seconds".
class History {
public:
    /// The number of rows.
    Index size() const { return columns_.empty() ? 0 : std::ssize(columns_.front()); }
    const std::vector<std::string>& names() const { return names_; }
    bool contains(std::string_view name) const;
    /// One number for each row, which is NaN in a row that did not measure it. Throws for an unknown name.
    const std::vector<double>& operator[](std::string_view name) const;

    /// The loss of each step, from before its update.
    const std::vector<float>& step_losses() const { return step_losses_; }
    Index steps() const { return std::ssize(step_losses_); }

    /// With `.patience`, the row whose weights were the best, counted from 0.
    std::optional<Index> best_row() const { return best_row_; }
    /// Whether a stop request ended the run before its end.
    bool interrupted() const { return interrupted_; }

    void ebb_archive(Archive& archive);

private:
    friend detail::Fitting;

    /// Throws for a name that is given twice.
    void add_row(const std::vector<LoggedValue>& row);

    std::vector<std::string> names_;
    std::vector<std::vector<double>> columns_;
    std::vector<float> step_losses_;
    detail::RunningMeans epoch_;  ///< Of the steps since the last row.
    double epoch_seconds_ = 0;
    std::optional<Index> best_row_;
    bool interrupted_ = false;
};

}  // namespace ebb
