#include "support/output.hpp"

#include <set>
#include <string>

namespace examples {

namespace {

void print_line(const std::string& line) { fmt::print("{}\n", line); }

}  // namespace

void OutputFolder::start_run(const Paths& outputs, const Paths& inputs) const {
    // The earlier run may have been another example's.
    std::set<std::string> names{"checkpoint.safetensors", "model.safetensors", "curves.png", "mistakes.png",
                                "reconstructions.png",    "samples.png",       "walk.png",   "loss.png"};
    for (const std::filesystem::path& file : outputs) {
        if (std::error_code absent; equivalent(absolute(file).parent_path(), folder_, absent)) {
            names.insert(file.filename());
        } else {
            set_aside(file, inputs);
        }
    }
    const auto includes = [&](const std::string& name) {
        return names.contains(name) || ebb::detail::is_metrics_file(name);
    };
    ebb::detail::set_aside_run({"--out", folder_}, {includes, inputs, print_line});
}

void set_aside(const std::filesystem::path& file, const Paths& inputs) {
    const auto includes = [&](const std::string& name) { return name == file.filename(); };
    ebb::detail::set_aside_run({"output", file.parent_path()}, {includes, inputs, print_line});
}

}  // namespace examples
