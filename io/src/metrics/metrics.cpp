#include "ebb/io/metrics.hpp"

#include <algorithm>
#include <set>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/base/run_folder.hpp"
#include "metrics/writers.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

using detail::excerpt, detail::fail;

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
    Files(const std::filesystem::path& path, std::optional<Index> resume_step)
        : folder{"MetricsLog", path}, lock(detail::claim_folder(folder)) {
        if (resume_step > 0) {
            open(resume_step);
            return;
        }
        // Reading the table first also refuses another program's, which is not ours to move.
        earlier_steps = detail::last_logged_steps(path);
        if (resume_step) set_aside();
        if (earlier_steps.empty()) open({});
    }

    void add(Index step, const std::vector<LoggedValue>& metrics) {
        if (!events) {
            const auto goes_back = [&](const LoggedValue& metric) {
                const auto last = earlier_steps.find(metric.name);
                return last != earlier_steps.end() && step <= last->second;
            };
            if (std::any_of(metrics.begin(), metrics.end(), goes_back)) set_aside();
            open({});
        }
        table->add(step, metrics);
        events->add(step, metrics);
    }

    void set_aside() {
        detail::set_aside_run(folder, {.includes = detail::is_metrics_file});
        earlier_steps.clear();
    }

    void open(std::optional<Index> resume_step) {
        table = std::make_unique<detail::MetricsTable>(folder.path, resume_step);
        events = std::make_unique<detail::EventFile>(folder.path, resume_step);
    }

    detail::FileName folder;
    detail::Descriptor lock;
    /// Of a log that was found here. The files stay closed until the first row shows whether it is carried on.
    std::map<std::string, Index> earlier_steps;
    std::unique_ptr<detail::MetricsTable> table;
    std::unique_ptr<detail::EventFile> events;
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
    if (!metrics.empty()) files_->add(step, metrics);
}

}  // namespace ebb
