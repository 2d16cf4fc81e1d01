#include "checkpoint_index.hpp"

#include <fmt/ranges.h>

namespace ebb::detail {

namespace {

/// Python's habit is to write a prefix as "module.".
std::string_view without_dot(std::string_view name) {
    return name.ends_with('.') ? name.substr(0, name.size() - 1) : name;
}

/// Whether `name` is `outer` or lies under it. The empty name is the model.
bool covers(std::string_view outer, std::string_view name) {
    if (outer.empty()) return !in_a_part(name);
    return name.starts_with(outer) && (name.size() == outer.size() || name[outer.size()] == '.');
}

/// Where the path of a parameter starts, in the name of something kept for it. 0 in any other name.
std::size_t parameter_start(std::string_view name) { return in_a_part(name) ? name.find('@') + 1 : 0; }

template <class Entries>
bool any_under(const Entries& entries, const std::string& name) {
    const auto next = entries.lower_bound(name + '.');
    return entries.contains(name) || (next != entries.end() && covers(name, next->first));
}

}  // namespace

CheckpointIndex::CheckpointIndex(const SafetensorsReader& reader, const LoadOptions& options)
    : options_(options), foreign_(!reader.header().metadata.contains(version_key)) {
    const auto& [tensors, metadata] = reader.header();
    if (!foreign_ && metadata.at(version_key) != std::to_string(checkpoint_version)) {
        reader.file().fail("expected version {} of the checkpoint format, got {}; a newer ebb may read it",
                           checkpoint_version, in_quotes(metadata.at(version_key)));
    }
    for (const auto& [name, stored] : tensors) add(tensors_, name, stored);
    for (const auto& [key, text] : metadata) {
        if (in_a_part(key)) add(values_, key, text);
        if (key.starts_with(model_value_prefix)) add(values_, key.substr(model_value_prefix.size()), text);
    }
}

template <class T>
void CheckpointIndex::add(Entries<T>& entries, std::string_view name, const T& entry) {
    const std::size_t start = parameter_start(name);
    std::string ours = renamed(name.substr(start));
    if (start != 0) ours = renamed(name.substr(0, start - 1)) + '@' + ours;

    if (in_a_part(ours)) parts_.insert(ours.substr(part_prefix.size(), ours.find('.') - part_prefix.size()));
    if (!entries.emplace(ours, &entry).second && !skipped(ours)) {
        clashes_.push_back(fmt::format("rename: two entries become {}", in_quotes(ours)));
    }
    ++size_;
}

std::string CheckpointIndex::renamed(std::string_view path) {
    // Of the prefixes of one name, the longest sorts last.
    for (auto rule = options_.rename.rbegin(); rule != options_.rename.rend(); ++rule) {
        const std::string_view from = without_dot(rule->first);
        if (!covers(from, path)) continue;
        options_used_.insert(&rule->first);
        return join_names(without_dot(rule->second),
                          path.substr(from.empty() ? 0 : std::min(from.size() + 1, path.size())));
    }
    return std::string(path);
}

bool CheckpointIndex::skipped(std::string_view name) {
    const std::size_t start = parameter_start(name);
    bool skip = false;
    for (const std::string& option : options_.skip) {
        const std::string_view outer = without_dot(option);
        if (covers(outer, name.substr(start)) || (start != 0 && covers(outer, name.substr(0, start - 1)))) {
            options_used_.insert(&option);
            skip = true;
        }
    }
    return skip;
}

bool CheckpointIndex::has(const std::string& name) const {
    return any_under(tensors_, name) || any_under(values_, name);
}

std::vector<std::string> CheckpointIndex::take_rest(const std::string& part) {
    std::vector<std::string> names;
    const auto take_if_inside = [&](const auto& entry) {
        if (!covers(part, entry.first)) return false;
        if (!skipped(entry.first)) names.push_back(entry.first);
        return true;
    };
    std::erase_if(tensors_, take_if_inside);
    std::erase_if(values_, take_if_inside);
    return names;
}

void CheckpointIndex::drop_kept_for(std::string_view path) {
    const auto is_kept = [&](const auto& entry) {
        const std::size_t start = parameter_start(entry.first);
        return start != 0 && std::string_view(entry.first).substr(start) == path;
    };
    std::erase_if(tensors_, is_kept);
    std::erase_if(values_, is_kept);
}

std::string CheckpointIndex::describe_parts() const {
    std::vector<std::string> names;
    for (const std::string& part : parts_) names.push_back(in_quotes(part));
    return names.empty() ? "no parts" : fmt::format("the parts {}", fmt::join(names, ", "));
}

std::vector<std::string> CheckpointIndex::option_problems() const {
    std::vector<std::string> problems = clashes_;
    const auto require_used = [&](const char* option, const std::string& name) {
        if (!options_used_.contains(&name))
            problems.push_back(fmt::format("{}: nothing is named {}", option, in_quotes(name)));
    };
    for (const auto& rule : options_.rename) require_used("rename", rule.first);
    for (const std::string& name : options_.skip) require_used("skip", name);
    return problems;
}

}  // namespace ebb::detail
