#include "support/curves.hpp"

#include <algorithm>
#include <numeric>

namespace examples {

Plot loss_curves(const ebb::History& history, const std::string& title, std::string_view test_name,
                 std::string_view sample) {
    using ebb::Index;
    constexpr Index most_points = 120;
    const Index steps = history.steps(), window = (steps + most_points - 1) / most_points;
    const std::string& unit = history.names().front();
    const auto &position = history[unit], &test = history[test_name];
    const auto losses = history.step_losses().begin();
    Values when, loss;
    for (Index first = 0; first < steps; first += window) {
        const Index last = std::min(first + window, steps);
        when.push_back(static_cast<double>(first + last) * position.back() / static_cast<double>(2 * steps));
        loss.push_back(std::accumulate(losses + first, losses + last, 0.0) / static_cast<double>(last - first));
    }
    Plot plot{{.title = title, .x_label = unit, .y_label = fmt::format("nats per {}", sample), .log_y = true}};
    plot.line(when, loss, {.label = "train", .colour = blue});
    const std::string held_out(test_name.substr(0, test_name.find('_')));
    return plot.line(position, test, {.label = held_out, .colour = orange}).points(position, test, {.colour = orange});
}

}  // namespace examples
