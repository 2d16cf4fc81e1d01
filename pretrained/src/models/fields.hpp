#pragma once

#include <optional>
#include <set>

#include "json_value.hpp"

namespace ebb::detail {

/// Whether `word` is one of `words`, which have spaces between.
bool is_among(std::string_view word, std::string_view words);

/// A JSON object of settings that remembers which were read, so that any other can be refused. It may be null.
/// Where a function takes a fallback, that stands for a field that is missing or null.
class ConfigFields {
public:
    explicit ConfigFields(JsonValue object) : object_(std::move(object)) {}

    JsonValue operator[](std::string_view name);

    Index integer(std::string_view name, Index least, Index most, Index fallback);
    /// A finite number above 0.
    double positive(std::string_view name, std::optional<double> fallback = {});
    /// A number from 0 to 1.
    double share(std::string_view name, double fallback);

    /// For a setting of which one value alone is supported. It may be missing.
    void require_flag(std::string_view name, bool supported);
    void require_empty(std::string_view name);

    void ignore_one(std::string_view name) { read_.emplace(name); }
    /// The names have spaces between.
    void ignore(std::string_view names) { ignored_.append(names) += ' '; }

    /// Throws for a field that is not null, and was neither read nor ignored.
    void refuse_unread(std::string_view way_out = "") const;

private:
    JsonValue object_;
    std::set<std::string, std::less<>> read_;
    std::string ignored_;
};

}  // namespace ebb::detail
