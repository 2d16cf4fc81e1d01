#include "ebb/io/metrics.hpp"

#include <sys/file.h>

#include <set>

#include "ebb/core/detail/base/require.hpp"
#include "metrics/writers.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

using detail::excerpt, detail::fail;

/// Makes the folder, and holds it until the result, or its process, ends. A file system without locks is trusted.
detail::Descriptor claim_folder(const std::filesystem::path& path) {
    const detail::FileName folder{"MetricsLog", path};
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) folder.fail("cannot make the folder: {}", error.message());
    detail::Descriptor lock(path, O_RDONLY | O_DIRECTORY);
    if (!lock) folder.fail_to("read");
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        folder.fail("another MetricsLog is writing here; give each run, and each rank, a folder of its own");
    }
    return lock;
}

void require_metric_names(const std::vector<LoggedValue>& metrics) {
    std::set<std::string_view> seen;
    for (const auto& [name, number] : metrics) {
        if (detail::trim(name).empty() || !detail::is_printable(name) || name == "step") {
            fail("MetricsLog::add: expected a name of one line of UTF-8, other than 'step', got {}", excerpt(name));
        }
        if (!seen.insert(name).second) fail("MetricsLog::add: expected each name once, got {} twice", excerpt(name));
    }
}

}  // namespace

struct MetricsLog::Files {
    Files(const std::filesystem::path& folder, std::optional<Index> resume_step)
        : lock(claim_folder(folder)), table(folder, resume_step), events(folder, resume_step) {}

    detail::Descriptor lock;
    detail::MetricsTable table;
    detail::EventFile events;
};

MetricsLog::MetricsLog(const std::filesystem::path& folder, MetricsLogOptions options) {
    // -1 is the step before the first.
    if (options.resume_step && options.resume_step != -1) {
        detail::require_count("MetricsLog", "resume_step", *options.resume_step);
    }
    files_ = std::make_unique<Files>(folder, options.resume_step);
}

MetricsLog::MetricsLog(MetricsLog&&) noexcept = default;
MetricsLog& MetricsLog::operator=(MetricsLog&&) noexcept = default;
MetricsLog::~MetricsLog() = default;

void MetricsLog::add(Index step, const std::vector<LoggedValue>& metrics) {
    if (!files_) fail("MetricsLog::add: this log has been moved from");
    detail::require_at_least("MetricsLog::add", "a step", step, 0);
    require_metric_names(metrics);
    if (metrics.empty()) return;
    files_->table.add(step, metrics);
    files_->events.add(step, metrics);
}

}  // namespace ebb
