#include "name_pattern.hpp"

#include <algorithm>

namespace ebb::detail {
namespace {

/// Removes the first step and its dot from `name`. So a trailing dot, as in Python's "module.", adds no step.
std::string_view take_step(std::string_view& name) {
    const std::string_view step = name.substr(0, name.find('.'));
    name.remove_prefix(std::min(step.size() + 1, name.size()));
    return step;
}

bool is_wildcard(std::string_view step) { return step == "*" || step == "**"; }

}  // namespace

std::optional<NameMatch> match_start(std::string_view pattern, std::string_view name) {
    if (pattern.empty()) return NameMatch{name, {}};
    const std::string_view step = take_step(pattern);
    std::string_view rest = name;
    if (step != "**") {
        if (name.empty()) return std::nullopt;
        if (take_step(rest) != step && step != "*") return std::nullopt;
    }
    std::optional<NameMatch> match = match_start(pattern, rest);
    while (!match && step == "**" && !rest.empty()) {
        take_step(rest);
        match = match_start(pattern, rest);
    }
    if (match && is_wildcard(step)) {
        name.remove_suffix(rest.size());
        if (name.ends_with('.')) name.remove_suffix(1);
        match->wildcards.insert(match->wildcards.begin(), name);
    }
    return match;
}

std::size_t count_wildcards(std::string_view pattern) {
    std::size_t count = 0;
    while (!pattern.empty()) count += is_wildcard(take_step(pattern)) ? 1 : 0;
    return count;
}

std::string fill_pattern(std::string_view pattern, const NameMatch& match) {
    std::string name;
    const auto append = [&](std::string_view steps) { name.append(name.empty() || steps.empty() ? "" : ".") += steps; };
    for (std::size_t next = 0; !pattern.empty();) {
        const std::string_view step = take_step(pattern);
        append(is_wildcard(step) ? match.wildcards.at(next++) : step);
    }
    append(match.rest);
    return name;
}

}  // namespace ebb::detail
