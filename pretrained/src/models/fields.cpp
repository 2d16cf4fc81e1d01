#include "models/fields.hpp"

#include <cmath>

namespace ebb::detail {

bool is_among(std::string_view word, std::string_view words) {
    return !word.empty() && word.find(' ') == std::string_view::npos &&
           fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

JsonValue ConfigFields::operator[](std::string_view name) {
    read_.emplace(name);
    return object_[name];
}

Index ConfigFields::integer(std::string_view name, Index least, Index most, Index fallback) {
    const JsonValue field = (*this)[name];
    return field ? field.integer(least, most) : fallback;
}

double ConfigFields::positive(std::string_view name, std::optional<double> fallback) {
    const JsonValue field = (*this)[name];
    if (!field && fallback) return *fallback;
    if (!(field.number() > 0 && std::isfinite(field.number()))) field.expected("a number above 0");
    return field.number();
}

double ConfigFields::share(std::string_view name, double fallback) {
    const JsonValue field = (*this)[name];
    if (!field) return fallback;
    if (!(field.number() >= 0 && field.number() <= 1)) field.expected("a number from 0 to 1");
    return field.number();
}

void ConfigFields::require_flag(std::string_view name, bool supported) {
    const JsonValue field = (*this)[name];
    if (field.flag_or(supported) != supported) field.fail("only {} is supported, got {}", supported, !supported);
}

void ConfigFields::require_empty(std::string_view name) {
    const JsonValue field = (*this)[name];
    if (field && !(field.is_list() ? field.list().empty() : field.fields().empty()))
        field.fail("this is supported only if it is empty");
}

void ConfigFields::refuse_unread(std::string_view way_out) const {
    if (!object_) return;
    for (const auto& [name, field] : object_.fields()) {
        if (!field || read_.contains(name) || is_among(name, ignored_)) continue;
        field.fail("this field is not known, and might change the results{}", way_out);
    }
}

}  // namespace ebb::detail
