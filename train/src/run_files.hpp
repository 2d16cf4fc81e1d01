#pragma once

#include <cstdio>
#include <string>

namespace ebb::detail {

inline constexpr const char *checkpoint_file = "checkpoint.safetensors", *weights_file = "model.safetensors",
                            *history_file = "metrics.csv";

/// The line reaches a pipe or a log at once. Output that cannot be written is no reason to stop a run.
inline void print_run_line(const std::string& line) {
    std::puts(line.c_str());
    std::fflush(stdout);
}

}  // namespace ebb::detail
