#include "support/history.hpp"

#include <algorithm>
#include <numeric>

#include "ebb/io/csv.hpp"

namespace examples {

using ebb::Index;

void History::add_step(double loss, Index samples) {
    step_losses_.push_back(static_cast<float>(loss));
    loss_sum_ += loss * static_cast<double>(samples);
    samples_ += samples;
}

void History::add_row(const Metric& position, const Metrics& metrics) {
    Metrics row{position, {"train_loss", train_loss()}};
    row.insert(row.end(), metrics.begin(), metrics.end());
    row.push_back({"seconds", seconds_});
    names_.resize(row.size());
    columns_.resize(row.size());
    for (std::size_t i = 0; i < row.size(); ++i) {
        names_[i] = row[i].name;
        columns_[i].push_back(row[i].value);
    }
    loss_sum_ = seconds_ = 0;
    samples_ = 0;
}

const std::vector<double>& History::operator[](std::string_view name) const {
    const auto found = std::find(names_.begin(), names_.end(), name);
    if (found == names_.end()) throw ebb::Error(fmt::format("the run has no metric named {}", name));
    return columns_.at(found - names_.begin());
}

std::string History::last_line() const {
    std::string line;
    for (std::size_t i = 1; i + 1 < names_.size(); ++i) {
        const double last = columns_[i].back();
        line += fmt::format("{} {:.{}f}  ", names_[i], last, last < 10 ? 4 : 2);
    }
    return line + fmt::format("{:.2f} s", columns_.back().back());
}

void History::write_csv(const std::filesystem::path& path) const {
    ebb::Table table;
    for (std::size_t i = 0; i < names_.size(); ++i) table.add(names_[i], ebb::tensor(columns_[i], ebb::f64));
    ebb::write_csv(path, table);
}

Plot History::loss_curves(const std::string& title, std::string_view test_name, std::string_view sample) const {
    constexpr Index most_points = 120;
    const Index steps = std::ssize(step_losses_), window = (steps + most_points - 1) / most_points;
    const auto &position = columns_.front(), &test = (*this)[test_name];
    Values when, loss;
    for (Index first = 0; first < steps; first += window) {
        const Index last = std::min(first + window, steps);
        const double total = std::accumulate(step_losses_.begin() + first, step_losses_.begin() + last, 0.0);
        when.push_back(static_cast<double>(first + last) * position.back() / static_cast<double>(2 * steps));
        loss.push_back(total / static_cast<double>(last - first));
    }
    Plot plot{
        {.title = title, .x_label = names_.front(), .y_label = fmt::format("nats per {}", sample), .log_y = true}};
    plot.line(when, loss, {.label = "train", .colour = blue});
    const std::string held_out(test_name.substr(0, test_name.find('_')));
    return plot.line(position, test, {.label = held_out, .colour = orange}).points(position, test, {.colour = orange});
}

void History::ebb_archive(ebb::Archive& archive) {
    archive("names", names_);
    archive("columns", columns_);
    archive("step_losses", step_losses_);
    archive("loss_sum", loss_sum_);
    archive("samples", samples_);
    archive("seconds", seconds_);
}

}  // namespace examples
