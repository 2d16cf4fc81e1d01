#pragma once

#include <filesystem>
#include <vector>

#include "ebb/core/detail/base/atomic_file.hpp"

namespace ebb {

struct SetAsideOptions {
    /// Files that the new run reads. One that would move is copied instead, and so stays where it was named.
    std::vector<std::filesystem::path> inputs{};
    /// Where the files went is logged as a warning, in place of a line on standard output.
    bool quiet = false;
};

/// Moves `file`, if it is there, into a numbered subfolder beside it: `earlier-1`, then `earlier-2` and so on.
void set_aside(const std::filesystem::path& file, const SetAsideOptions& options = {});

/// The folder that a run writes to. `fit` makes its own; this is for a program that writes its files itself.
class RunFolder {
public:
    /// Makes the folder and holds it. Throws if it cannot be written, or if another run or a `MetricsLog` holds it.
    explicit RunFolder(const std::filesystem::path& path);

    /// Moves the files of any earlier run into one numbered subfolder. They are those that `fit` writes, and `outputs`.
    /// An output that lies elsewhere is set aside there.
    void start_run(const std::vector<std::filesystem::path>& outputs = {}, const SetAsideOptions& options = {}) const;

private:
    detail::FileName folder_;
    detail::Descriptor lock_;
};

}  // namespace ebb
