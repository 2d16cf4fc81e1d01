#pragma once

#include <cstdlib>
#include <filesystem>

namespace examples {

/// Where `./run data` puts its downloads. Empty for a user without a home.
inline std::filesystem::path cache_folder() {
    const char *caches = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
    if (caches != nullptr && *caches != 0) return std::filesystem::path(caches) / "ebb";
    return home != nullptr && *home != 0 ? std::filesystem::path(home) / ".cache/ebb" : "";
}

}  // namespace examples
