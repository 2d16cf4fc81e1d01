#include "ebb/train/run_folder.hpp"

#include <unistd.h>

#include <set>

#include "ebb/core/detail/base/run_folder.hpp"
#include "run_files.hpp"

namespace ebb {

using namespace detail;

namespace {

void move_earlier(const FileName& folder, const std::function<bool(const std::string&)>& includes,
                  const SetAsideOptions& options) {
    RunFiles files{includes, options.inputs};
    if (!options.quiet) files.report = print_run_line;
    set_aside_run(folder, files);
}

}  // namespace

void set_aside(const std::filesystem::path& file, const SetAsideOptions& options) {
    move_earlier(
        {"set_aside", file.parent_path()}, [&](const std::string& name) { return name == file.filename(); }, options);
}

RunFolder::RunFolder(const std::filesystem::path& path)
    : folder_{"the run's folder", path}, lock_(claim_folder(folder_)) {
    // The first save is an epoch away, which is late to learn that it cannot be made.
    if (::access(path.c_str(), W_OK) != 0) folder_.fail_to("write");
    for (const char* name : {checkpoint_file, weights_file, history_file}) {
        const std::filesystem::path file = path / name;
        std::error_code error;
        if (exists(file, error) && !(is_regular_file(file, error) && ::access(file.c_str(), W_OK) == 0)) {
            folder_.fail("cannot replace {}", name);
        }
    }
}

void RunFolder::start_run(const std::vector<std::filesystem::path>& outputs, const SetAsideOptions& options) const {
    std::set<std::string> names{checkpoint_file, weights_file};
    for (const std::filesystem::path& file : outputs) {
        if (std::error_code absent; equivalent(absolute(file).parent_path(), folder_.path, absent)) {
            names.insert({file.filename(), file.filename().string() + '/'});  // An output may be a folder.
        } else {
            set_aside(file, options);
        }
    }
    move_earlier(
        folder_, [&](const std::string& name) { return names.contains(name) || is_metrics_file(name); }, options);
}

}  // namespace ebb
