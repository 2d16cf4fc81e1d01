#pragma once

#include <string>
#include <vector>

#include "ebb/core/log.hpp"

namespace ebb::testing {

/// Collects what is logged while it lives.
struct Warnings {
    Warnings() {
        set_log_sink([this](LogLevel, std::string_view message) { all.emplace_back(message); });
    }
    Warnings(const Warnings&) = delete;
    Warnings& operator=(const Warnings&) = delete;
    ~Warnings() { set_log_sink({}); }

    mutable std::vector<std::string> all;
};

}  // namespace ebb::testing
