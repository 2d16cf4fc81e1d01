#pragma once

// Checks on the examples that train.

#include <ebb/io.hpp>

#include "program.hpp"
#include "support/catch.hpp"

inline Outcome succeed(const TemporaryFolder& folder, const std::string& name, const Arguments& arguments = {}) {
    Outcome outcome = run(folder, name, arguments);
    INFO(outcome.out << outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome;
}

inline void check_refusal(const Outcome& outcome, const std::string& problem) {
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, StartsWith("error: ") && ContainsSubstring(problem));
    CHECK(outcome.err.find('\n') + 1 == outcome.err.size());
    CHECK_THAT(outcome.out, !ContainsSubstring("train_loss"));
}

inline double number_after(const std::string& text, const std::string& lead) {
    REQUIRE_THAT(text, ContainsSubstring(lead));
    return std::stod(text.substr(text.rfind(lead) + lead.size()));
}

inline bool same_file(const TemporaryFolder& folder, const std::filesystem::path& one,
                      const std::filesystem::path& other, const std::filesystem::path& name) {
    return file_bytes(folder / one / name) == file_bytes(folder / other / name);
}

/// The metrics without their last column, the seconds.
inline std::string timeless_metrics(const std::filesystem::path& out) {
    std::ifstream file(out / "metrics.csv");
    std::string text;
    for (std::string line; std::getline(file, line);) text += line.substr(0, line.rfind(',')) + '\n';
    return text;
}

inline void check_picture(const std::filesystem::path& path) {
    const ebb::Tensor image = ebb::read_png(path);
    CHECK(image.shape(0) > 100);
    CHECK(value(mean(image < 128)) > 0.002);
}
