#pragma once

#include <string>
#include <vector>

#include "ebb/io/checkpoint.hpp"
#include "support/plot.hpp"

namespace examples {

struct Metric {
    std::string name;
    double value;
};
using Metrics = std::vector<Metric>;

/// What a run has measured so far. It is part of the checkpoint, so that curves and tables survive a resume.
class History {
public:
    void add_step(double loss, ebb::Index samples);
    /// Closes a period: its row is its position in the run, `train_loss`, these metrics, and `seconds`.
    void add_row(const Metric& position, const Metrics& metrics);
    void add_seconds(double seconds) { seconds_ += seconds; }

    ebb::Index rows() const { return columns_.empty() ? 0 : std::ssize(columns_.front()); }
    /// The mean over this period so far.
    double train_loss() const { return loss_sum_ / static_cast<double>(samples_); }
    /// One value for each row. Throws for a name that no column has.
    const std::vector<double>& operator[](std::string_view name) const;

    /// The last row, for people.
    std::string last_line() const;
    void write_csv(const std::filesystem::path& path) const;
    /// The training loss within each period, and the metric `test_name` after it, in nats for each `sample`.
    Plot loss_curves(const std::string& title, std::string_view test_name, std::string_view sample = "image") const;

    void ebb_archive(ebb::Archive& archive);

private:
    std::vector<std::string> names_;
    std::vector<std::vector<double>> columns_;
    std::vector<float> step_losses_;
    double loss_sum_ = 0, seconds_ = 0;
    ebb::Index samples_ = 0;
};

}  // namespace examples
