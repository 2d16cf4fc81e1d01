#include "ebb/train/history.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "ebb/core/detail/base/require.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr double not_measured = std::numeric_limits<double>::quiet_NaN();

/// `names.size()` if it is not there.
std::size_t position_among(const std::vector<std::string>& names, std::string_view name) {
    return static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin());
}

void require_distinct(const std::vector<LoggedValue>& values) {
    for (auto later = values.begin(); later != values.end(); ++later) {
        if (std::any_of(values.begin(), later, [&](const LoggedValue& x) { return x.name == later->name; })) {
            fail("LossWithMetrics: expected each name once, got '{}' twice", later->name);
        }
    }
}

}  // namespace

void RunningMeans::add(double loss, const std::vector<LoggedValue>& metrics, double batch_weight) {
    require_distinct(metrics);
    for (const auto& [name, number] : metrics) {
        const std::size_t i = position_among(names, name);
        if (i == names.size()) {
            if (name.empty() || name == "loss") {
                fail("LossWithMetrics: expected a metric to have a name, other than 'loss', got '{}'", name);
            }
            names.push_back(name);
            sums.push_back(0);
            weights.push_back(0);
        }
        sums[i] += number * batch_weight;
        weights[i] += batch_weight;
    }
    loss_sum += loss * batch_weight;
    weight += batch_weight;
}

std::vector<LoggedValue> RunningMeans::metrics() const {
    std::vector<LoggedValue> means;
    means.reserve(names.size());
    for (std::size_t i = 0; i < names.size(); ++i) means.emplace_back(names[i], sums[i] / weights[i]);
    return means;
}

bool History::contains(std::string_view name) const { return position_among(names_, name) < names_.size(); }

const std::vector<double>& History::operator[](std::string_view name) const {
    if (names_.empty()) fail("History: there is no '{}', since no epoch has ended", name);
    if (!contains(name)) fail("History: expected one of {}, got '{}'", fmt::join(names_, ", "), name);
    return columns_[position_among(names_, name)];
}

void History::add_row(const std::vector<LoggedValue>& row) {
    require_distinct(row);
    const auto rows = static_cast<std::size_t>(size());
    for (std::vector<double>& column : columns_) column.push_back(not_measured);
    for (const auto& [name, number] : row) {
        const std::size_t i = position_among(names_, name);
        if (i == names_.size()) {
            names_.push_back(name);
            columns_.emplace_back(rows + 1, not_measured);
        }
        columns_[i].back() = number;
    }
}

// These names are part of the file format. The examples of ebb 0.1 wrote the same, without the metrics.
void History::ebb_archive(Archive& archive) {
    archive("names", names_);
    archive("columns", columns_);
    archive("step_losses", step_losses_);
    archive("loss_sum", epoch_.loss_sum);
    archive("samples", epoch_.weight);
    archive("seconds", epoch_seconds_);
    if (!archive.loading() || archive.has("metric_names")) {
        archive("metric_names", epoch_.names);
        archive("metric_sums", epoch_.sums);
        archive("metric_weights", epoch_.weights);
    }
    const auto is_whole = [&](const std::vector<double>& column) { return std::ssize(column) == size(); };
    if (names_.size() != columns_.size() || !std::all_of(columns_.begin(), columns_.end(), is_whole) ||
        epoch_.sums.size() != epoch_.names.size() || epoch_.weights.size() != epoch_.names.size()) {
        fail("History: its names and columns differ in length");
    }
    require_not_negative("History", "count of samples", epoch_.weight);
}

}  // namespace ebb
