#include "ebb/core/detail/base/cpu_quota.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace ebb::detail {
namespace {

/// The limit of one group. A group without one says "max" in version 2 of the interface, and -1 in version 1.
double quota_of_group(const std::string& folder) {
    double time = 0, period = 0;
    if (!(std::ifstream(folder + "/cpu.max") >> time >> period)) {
        std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
        std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    return time > 0 && period > 0 ? time / period : HUGE_VAL;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
    double least = HUGE_VAL;
    std::ifstream groups(root + "/proc/self/cgroup");
    // A line is "number:controllers:path". Version 2 names no controllers.
    for (std::string number, controllers, path;
         std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
        if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
        const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
        // The limits of the groups above count too, and a container may see its own group as the top.
        for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
            path.resize(end);
            least = std::min(least, quota_of_group(mount + path));
        }
    }
    return least < 1e9 ? std::optional(static_cast<int>(std::ceil(least))) : std::nullopt;
}

int within_cpu_quota(int cores) {
    static const std::optional<int> quota = cpu_quota();
    return std::min(cores, quota.value_or(cores));
}

}  // namespace ebb::detail
