#pragma once

// The names in `LoadOptions`. A name is steps with dots between. The step "*" stands for any one step, and "**" for any
// number of them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ebb::detail {

struct NameMatch {
    std::string_view rest;                    ///< The steps of the name that follow the match.
    std::vector<std::string_view> wildcards;  ///< What each one stood for.
};

/// How `pattern` fits the first steps of `name`, if it does. A "**" takes as few steps as it can.
std::optional<NameMatch> match_start(std::string_view pattern, std::string_view name);

std::size_t count_wildcards(std::string_view pattern);

/// `pattern` with the wildcards of `match` in place of its own, in order, and then the rest of the name.
std::string fill_pattern(std::string_view pattern, const NameMatch& match);

}  // namespace ebb::detail
