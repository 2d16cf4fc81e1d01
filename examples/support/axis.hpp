#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/plot.hpp"

namespace examples {

struct Tick {
    double value;
    std::string label;
};

/// The range and the ticks of one side of a plot.
class Axis {
public:
    /// Holds all of `values` that it can show, with a margin, unless `range` is given.
    Axis(const std::vector<double>& values, std::optional<Interval> range, bool logarithmic);

    /// 0 at the low end and 1 at the high end. Not finite for a value that cannot be shown.
    double fraction(double value) const { return (scaled(value) - low_) / (high_ - low_); }

    /// Round numbers, `most` of them or fewer.
    std::vector<Tick> ticks(int most) const;

private:
    double scaled(double value) const;
    std::vector<Tick> logarithmic_ticks(int most) const;

    bool logarithmic_, whole_numbers_ = true;
    double low_, high_;
};

}  // namespace examples
