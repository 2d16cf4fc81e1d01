#pragma once

#include <optional>
#include <string>

namespace ebb::detail {

/// How many processors' worth of time the control groups of this process allow, rounded up, if they set a limit.
/// That is how a container is held to fewer than it can see. `root` stands before /proc and /sys, for tests.
std::optional<int> cpu_quota(const std::string& root = "");

/// `cores`, or the quota of this process if that is less.
int within_cpu_quota(int cores);

}  // namespace ebb::detail
