#pragma once

#include <ebb/core.hpp>
#include <ebb/prob.hpp>
#include <fstream>
#include <sstream>

#include "support/gradient_check.hpp"

using Numbers = std::vector<double>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The groups of numbers on each line of a fixture that starts with `key`.
inline std::vector<std::vector<Numbers>> fixture_lines(const std::string& file, const std::string& key) {
    std::ifstream stream(EBB_FIXTURES "/prob/" + file);
    std::vector<std::vector<Numbers>> lines;
    for (std::string text; std::getline(stream, text);) {
        if (!text.starts_with(key + " ")) continue;
        std::vector<Numbers>& groups = lines.emplace_back(1);
        std::istringstream words(text.substr(key.size()));
        for (std::string word; words >> word;) {
            if (word == "|") {
                groups.emplace_back();
            } else {
                groups.back().push_back(std::strtod(word.c_str(), nullptr));
            }
        }
    }
    REQUIRE_FALSE(lines.empty());
    return lines;
}

/// Within `tolerance` of the larger of 1 and what was expected; an infinity must be met exactly.
inline void check_close(const ebb::Real& got, double expected, double tolerance = 1e-12) {
    INFO(fmt::format("got {}, expected {}", got, expected));
    const bool near = std::abs(value(got) - expected) <= tolerance * std::max(1.0, std::abs(expected));
    CHECK((std::isinf(expected) ? got == expected : near));
}

inline void check_close(const ebb::Tensor& got, const ebb::Tensor& expected, double tolerance = 1e-12) {
    INFO(fmt::format("got {}, expected {}", got, expected));
    CHECK(ebb::testing::relative_error(got, expected) <= tolerance);
}

/// Pearson's test of `draws` against bins, each up to and including its edge, and a last one for the rest.
inline void check_fit(const ebb::Tensor& draws, const Numbers& edges, Numbers chances) {
    Numbers counts(edges.size() + 1);
    for (const double x : draws.to_vector()) ++counts[std::lower_bound(edges.begin(), edges.end(), x) - edges.begin()];
    double rest = 1, statistic = 0;
    for (const double chance : chances) rest -= chance;
    chances.push_back(std::max(rest, 1e-9));
    for (std::size_t bin = 0; bin < counts.size(); ++bin) {
        const double expected = chances[bin] * static_cast<double>(draws.size());
        statistic += (counts[bin] - expected) * (counts[bin] - expected) / expected;
    }
    // Wilson and Hilferty's form of the chi-squared quantile, at four deviations: a chance of 3 in 100,000.
    const auto freedom = static_cast<double>(edges.size());
    CHECK(statistic < freedom * std::pow(1 - 2 / (9 * freedom) + 4 * std::sqrt(2 / (9 * freedom)), 3));
}

/// The same against the quantiles of a named distribution, from SciPy.
inline void check_fit(const ebb::Tensor& draws, const std::string& name, const Numbers& parameters) {
    const auto lines = fixture_lines("densities.txt", name + ".quantiles");
    const auto line = std::find_if(lines.begin(), lines.end(), [&](const auto& one) { return one[0] == parameters; });
    REQUIRE(line != lines.end());
    check_fit(draws, line->at(1), Numbers(15, 1.0 / 16));
}

/// A generic [n, n] covariance matrix, from any numbers.
inline ebb::Tensor covariance_from(const ebb::Tensor& a) {
    return matmul(a, transpose(a)) + ebb::eye(a.shape(0), a.dtype());
}
