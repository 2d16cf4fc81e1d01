#include "checkpoint_index.hpp"

#include <fmt/ranges.h>

#include "name_pattern.hpp"

namespace ebb::detail {

namespace {

/// Whether `name` is `outer` or lies under it. The empty name is the model.
bool covers(std::string_view outer, std::string_view name) {
    if (outer.empty()) return !in_a_part(name);
    return name.starts_with(outer) && (name.size() == outer.size() || name[outer.size()] == '.');
}

/// Only a pattern that spells out a part's name reaches into that part.
std::optional<NameMatch> match_option(std::string_view pattern, std::string_view name) {
    return in_a_part(pattern) == in_a_part(name) ? match_start(pattern, name) : std::nullopt;
}

/// Where the path of a parameter starts, in the name of something kept for it. 0 in any other name.
std::size_t parameter_start(std::string_view name) { return in_a_part(name) ? name.find('@') + 1 : 0; }

template <class Entries>
bool any_under(const Entries& entries, const std::string& name) {
    const auto next = entries.lower_bound(name + '.');
    return entries.contains(name) || (next != entries.end() && covers(name, next->first));
}

}  // namespace

CheckpointIndex::CheckpointIndex(const Shards& reader, const LoadOptions& options)
    : options_(options), foreign_(!reader.header().metadata.contains(version_key)) {
    const auto& [tensors, metadata] = reader.header();
    if (!foreign_ && metadata.at(version_key) != std::to_string(checkpoint_version)) {
        reader.file().fail("expected version {} of the checkpoint format, got {}; a newer ebb may read it",
                           checkpoint_version, in_quotes(metadata.at(version_key)));
    }
    for (const auto& [from, to] : options.rename) {
        if (count_wildcards(to) <= count_wildcards(from)) continue;
        reader.file().fail("rename: {} has more wildcards than {}", in_quotes(to), in_quotes(from));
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
    // The rule that fits most of the name counts. Of several, it is the one that spells most of that out.
    const std::string* best = nullptr;
    std::pair<std::size_t, std::size_t> least_unspelled;
    std::string name(path);
    bool ambiguous = false;
    for (const auto& [from, to] : options_.rename) {
        const std::optional<NameMatch> match = match_option(from, path);
        if (!match) continue;
        std::pair unspelled{match->rest.size(), std::size_t{0}};
        for (const std::string_view steps : match->wildcards) unspelled.second += steps.size();
        if (best != nullptr && unspelled > least_unspelled) continue;
        std::string filled = fill_pattern(to, *match);
        ambiguous = best != nullptr && unspelled == least_unspelled && (ambiguous || filled != name);
        best = &from;
        least_unspelled = unspelled;
        name = std::move(filled);
    }
    if (best != nullptr) options_used_.insert(best);
    if (ambiguous) clashes_.push_back(fmt::format("rename: two patterns fit {} equally well", in_quotes(path)));
    return name;
}

bool CheckpointIndex::skipped(std::string_view name) {
    const std::size_t start = parameter_start(name);
    bool skip = false;
    for (const std::string& option : options_.skip) {
        if (match_option(option, name.substr(start)) ||
            (start != 0 && match_option(option, name.substr(0, start - 1)))) {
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
