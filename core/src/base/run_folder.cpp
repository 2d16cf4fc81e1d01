#include "ebb/core/detail/base/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "ebb/core/log.hpp"

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view earlier_prefix = "earlier-";

struct RunListing {
    std::vector<fs::path> files;
    std::uint32_t last_number = 0;  ///< Of the subfolders that hold earlier runs.
};

RunListing list_run(const FileName& folder, const RunFiles& files) {
    RunListing listing;
    std::error_code error, broken_link;
    for (fs::directory_iterator entry(folder.path.empty() ? fs::path(".") : folder.path, error), end;
         !error && entry != end; entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (name.starts_with(earlier_prefix)) {
            std::uint32_t number = 0;
            std::from_chars(name.data() + earlier_prefix.size(), name.data() + name.size(), number);
            listing.last_number = std::max(listing.last_number, number);
        }
        const bool is_folder = entry->is_directory(broken_link) && !entry->is_symlink(broken_link);
        if (is_folder ? files.includes(name + '/') : entry->is_regular_file(broken_link) && files.includes(name))
            listing.files.push_back(entry->path());
    }
    if (error && error != std::errc::no_such_file_or_directory) folder.fail("cannot list: {}", error.message());
    return listing;
}

/// Gaps in the numbers are not filled, so that they stay in the order of the runs.
fs::path make_subfolder_after(const FileName& folder, std::uint64_t number) {
    while (true) {
        fs::path subfolder = folder.path / fmt::format("{}{}", earlier_prefix, ++number);
        if (::mkdir(subfolder.c_str(), 0777) == 0) return subfolder;
        if (errno != EEXIST) folder.fail_to("make a subfolder for the earlier run");
    }
}

}  // namespace

Descriptor claim_folder(const FileName& folder) {
    std::error_code error;
    fs::create_directories(folder.path, error);
    if (error) folder.fail("cannot make the folder: {}", error.message());
    Descriptor lock(folder.path, O_RDONLY | O_DIRECTORY);
    if (!lock) folder.fail_to("read");
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        folder.fail("another MetricsLog or run is writing here; give each one a folder of its own");
    }
    return lock;
}

void set_aside_run(const FileName& folder, const RunFiles& files) {
    RunListing listing = list_run(folder, files);
    if (listing.files.empty()) return;
    const fs::path subfolder = make_subfolder_after(folder, listing.last_number);

    // A link would dangle in the subfolder, so its target is copied, before any file that it may lead to has moved.
    std::error_code error;
    const auto is_link = [&](const fs::path& file) { return fs::is_symlink(file, error); };
    std::partition(listing.files.begin(), listing.files.end(), is_link);
    for (const fs::path& file : listing.files) {
        const auto is_this = [&](const fs::path& input) { return fs::equivalent(input, file, error); };
        const bool is_input = std::any_of(files.inputs.begin(), files.inputs.end(), is_this);
        const fs::path kept = subfolder / file.filename();
        if (!is_input && !is_link(file)) {
            fs::rename(file, kept, error);
        } else if (fs::copy_file(file, kept, error) && !is_input) {
            fs::remove(file, error);
        }
        if (error) folder.fail("cannot move {} to {}: {}", file.string(), subfolder.string(), error.message());
    }
    const std::string line = fmt::format("moved the files of an earlier run to {}", subfolder.string());
    files.report ? files.report(line) : write_log(LogLevel::warning, fmt::format("{}: {}", folder.op, line));
}

bool is_metrics_file(const std::string& name) {
    return name == "metrics.csv" || (name.starts_with("events.out.tfevents.") && name.ends_with(".ebb"));
}

}  // namespace ebb::detail
