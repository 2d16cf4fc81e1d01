#pragma once

// The two forms of a `MetricsLog`. The caller holds the folder's lock, and has checked the names.

#include "ebb/io/metrics.hpp"
#include "metrics/growing_file.hpp"

namespace ebb::detail {

/// metrics.csv: a column of steps, and one for each name.
class MetricsTable {
public:
    /// Drops an unfinished last line, and rows past `resume_step`. Throws if the file is no such table.
    MetricsTable(const std::filesystem::path& folder, std::optional<Index> resume_step);

    void add(Index step, const std::vector<LoggedValue>& metrics);

private:
    /// Writes the file again, with a column for each of `metrics` that has none.
    void rewrite(const std::vector<LoggedValue>& metrics, std::optional<Index> last_step);

    GrowingFile file_;
    std::vector<std::string> columns_;
};

/// A new event file, which TensorBoard reads after those already in the folder.
class EventFile {
public:
    EventFile(const std::filesystem::path& folder, std::optional<Index> resume_step);

    void add(Index step, const std::vector<LoggedValue>& metrics);

private:
    GrowingFile file_;
};

}  // namespace ebb::detail
