#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tables/cells.hpp"
#include "tables/reading.hpp"

namespace ebb::detail {
namespace {

/// Roughly how likely an ordinary value is to come as near to the sum of `above` as `last` does.
double chance_of_sum(const std::vector<double>& above, double last) {
    const double sum = std::accumulate(above.begin(), above.end(), 0.0), miss = std::abs(last - sum);
    // Cells are often shown rounded, so their sum need not be exact.
    if (!(miss < 0.01 * std::abs(sum)) || std::find(above.begin(), above.end(), last) != above.end()) return 1;
    const std::size_t count = above.size();
    if (count > 2 && last == 2 * above[count - 1] && last == 4 * above[count - 2]) return 1;  // As in 1, 2, 4, 8.

    double largest = 0;
    for (const double x : above) largest = std::max(largest, std::abs(x));
    const double unit = std::pow(10, std::max(std::floor(std::log10(largest)) - 12, -300.0));
    long long units = 0;
    for (const double x : above) units = std::gcd(units, std::llround(x / unit));
    // Values that move in coarse steps often hit a sum, but seldom one far beyond them all. 1, 2, 3 says nothing.
    const double step = static_cast<double>(units) * unit, reach = std::min(1.0, largest / std::abs(sum));
    if (std::abs(sum) < 3.5 * step) return 1;
    return std::max(step, 20 * miss) / std::max(std::abs(sum), std::abs(above.back())) * reach * reach;
}

/// Whether the columns that hit their sums are too many or too exact for chance, given how many might have.
bool beyond_chance(std::vector<double> chances) {
    std::sort(chances.begin(), chances.end());
    double chance = 1;
    for (std::size_t i = 0; i < chances.size() && chances[i] < 1 && chance > 1e-3; ++i) {
        chance *= chances[i] * static_cast<double>(chances.size() - i) / static_cast<double>(i + 1);
    }
    return chance <= 1e-3;
}

}  // namespace

void refuse_totals(const TableContents& table, const FileName& file) {
    constexpr std::array<std::string_view, 5> labels{"total", "total:", "totals", "grand total", "sum"};
    const std::size_t rows = table.lines.size();
    std::array<std::vector<double>, 4> chances;  // By distance from the end: means or counts may follow the sums.
    std::string label;
    for (const Column& column : table.columns) {
        std::vector<double> above;
        bool labelled = rows > 1 && std::count(labels.begin(), labels.end(), fold_case(column[rows - 1])) > 0;
        for (std::size_t row = 0; row < rows; ++row) {
            labelled = labelled && (row + 1 == rows || column[row] != column[rows - 1]);
            const auto number = parse_number(column[row], column.decimal == ',' ? ',' : '.');
            if (!number) continue;
            if (rows - row < chances.size()) chances[rows - row].push_back(chance_of_sum(above, number->value));
            above.push_back(number->value);
        }
        if (labelled)
            label = fmt::format(", column {}: {} seems to mark", excerpt(column.name), excerpt(column[rows - 1]));
    }
    for (std::size_t footer = chances.size() - 1; footer > 0; --footer) {
        const bool sums = beyond_chance(chances[footer]);
        if (!sums && (footer > 1 || label.empty())) continue;
        file.fail("line {}{} a row of totals; set .footer_rows to {}, or to 0 to keep it", table.lines[rows - footer],
                  sums ? " holds the sums of the lines above, and seems to be" : label, footer);
    }
}

}  // namespace ebb::detail
