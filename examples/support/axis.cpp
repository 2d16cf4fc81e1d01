#include "support/axis.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace examples {

namespace {

constexpr double margin = 0.04;
// Past these, differences overflow or round to nothing.
constexpr double largest = 1e300, narrowest = 1e-12;

/// The least of 1, 2 and 5 times a power of ten that is at least `step`.
double round_step(double step) {
    const double power = std::pow(10, std::floor(std::log10(step)));
    for (const double multiple : {1, 2, 5}) {
        if (multiple * power >= step) return multiple * power;
    }
    return 10 * power;
}

std::vector<Tick> even_ticks(double low, double high, double step) {
    const double size = std::max(std::abs(low), std::abs(high));
    const auto decimals = static_cast<int>(-std::floor(std::log10(step) + 1e-9));
    const int digits = static_cast<int>(std::floor(std::log10(size))) + 1 + decimals;
    std::vector<Tick> ticks;
    for (auto i = std::llround(std::ceil(low / step)); static_cast<double>(i) * step <= high + 1e-9 * step; ++i) {
        const double value = static_cast<double>(i) * step;
        ticks.push_back({value, size < 1e6 && size > 1e-3 ? fmt::format("{:.{}f}", value, std::max(decimals, 0))
                                                          : fmt::format("{:.{}g}", value, std::max(digits, 1))});
    }
    return ticks;
}

}  // namespace

Axis::Axis(const std::vector<double>& values, std::optional<Interval> range, bool logarithmic)
    : logarithmic_(logarithmic), low_(std::numeric_limits<double>::infinity()), high_(-low_) {
    if (range) {
        low_ = scaled(range->low);
        high_ = scaled(range->high);
        whole_numbers_ = false;
        if (low_ < high_ && high_ - low_ < largest) return;
        throw ebb::Error(fmt::format("Plot: cannot show the range from {} to {}", range->low, range->high));
    }
    for (const double value : values) {
        if (!(std::abs(scaled(value)) < largest)) continue;
        low_ = std::min(low_, scaled(value));
        high_ = std::max(high_, scaled(value));
        whole_numbers_ = whole_numbers_ && value == std::floor(value);
    }
    if (low_ > high_) low_ = high_ = 0;
    const bool flat = high_ - low_ <= std::max(narrowest * std::abs(high_), 1 / largest);
    const double room = flat ? std::max(margin * std::abs(high_), 0.5) : margin * (high_ - low_);
    low_ -= room;
    high_ += room;
}

double Axis::scaled(double value) const { return logarithmic_ ? std::log10(value) : value; }

std::vector<Tick> Axis::ticks(int most) const {
    if (logarithmic_) return logarithmic_ticks(most);
    return even_ticks(low_, high_, std::max(round_step((high_ - low_) / most), whole_numbers_ ? 1.0 : 0.0));
}

std::vector<Tick> Axis::logarithmic_ticks(int most) const {
    const double decades = high_ - low_, low = std::pow(10, low_), high = std::pow(10, high_);
    if (decades < 1) return even_ticks(low, high, round_step((high - low) / most));

    const auto stride = static_cast<int>(std::ceil(decades / most));
    const auto multiples = 3 * decades <= most ? std::vector{1, 2, 5} : std::vector{1};
    std::vector<Tick> ticks;
    for (int exponent = stride * static_cast<int>(std::floor(low_ / stride)); exponent <= high_; exponent += stride) {
        for (const int multiple : multiples) {
            const double value = multiple * std::pow(10, exponent);
            if (value >= low && value <= high) ticks.push_back({value, fmt::format("{:g}", value)});
        }
    }
    return ticks;
}

}  // namespace examples
