#pragma once

// The folder that a run writes to. One run writes there at a time, and none destroys the files of another.

#include <functional>
#include <vector>

#include "ebb/core/detail/base/atomic_file.hpp"

namespace ebb::detail {

/// Makes the folder, and holds it until the result, or its process, ends. Throws if it is held already, even by this
/// process. A file system without locks is trusted.
[[nodiscard]] Descriptor claim_folder(const FileName& folder);

struct RunFiles {
    /// Whether the file of this name is a run's.
    std::function<bool(const std::string& name)> includes;
    /// What the new run reads. Any of these that is a run's file is copied, and so stays where it was named.
    std::vector<std::filesystem::path> inputs{};
    /// Gets the one line that says where the files went. Unless given, that is logged as a warning.
    std::function<void(const std::string& line)> report{};
};

/// Moves a run's files from `folder` into a new subfolder: `earlier-1`, then `earlier-2` and so on. Does nothing if
/// there are none. If it throws, each file is whole in one of the two places.
void set_aside_run(const FileName& folder, const RunFiles& files);

/// Whether a `MetricsLog` gives this name to a file.
bool is_metrics_file(const std::string& name);

}  // namespace ebb::detail
