#pragma once

// The two forms of a `MetricsLog`. The caller holds the folder's lock, and has checked the names.

#include <map>
#include <unordered_map>

#include "ebb/io/detail/event_file.hpp"

namespace ebb::detail {

/// The step at which each name was last logged in the folder's table, if it has one. Throws for another kind of table.
std::map<std::string, Index> last_logged_steps(const std::filesystem::path& folder);

/// metrics.csv: a column of steps, and one for each name.
///
/// A new column means writing every row again. So where names keep coming, the table doubles its width with spare,
/// empty columns, and pads its header with blanks, over which later names are written.
class MetricsTable {
public:
    /// Drops an unfinished last line, and rows past `resume_step`. Throws if the file is no such table.
    MetricsTable(const std::filesystem::path& folder, std::optional<Index> resume_step);
    MetricsTable(const MetricsTable&) = delete;
    MetricsTable& operator=(const MetricsTable&) = delete;
    /// Removes any spare columns.
    ~MetricsTable();

    void add(Index step, const std::vector<LoggedValue>& metrics);

private:
    /// Writes the file again, with a column for each of `metrics` that has none.
    void rewrite(const std::vector<LoggedValue>& metrics, std::optional<Index> last_step, bool leave_room);
    /// False, with nothing changed, if the header has no room.
    bool name_spare_columns(const std::vector<std::string>& names);

    GrowingFile file_;
    std::unordered_map<std::string, std::size_t> positions_;
    std::size_t named_columns_ = 0, spare_columns_ = 0;
    std::size_t names_end_ = 0, header_end_ = 0;  ///< In bytes.
    bool is_marked_ = false;                      ///< Whether the file starts with a byte-order mark.
    int widenings_ = 0;
    pid_t process_ = ::getpid();
};

}  // namespace ebb::detail
