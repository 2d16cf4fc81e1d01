#include "ebb/core/error.hpp"

#include <utility>

namespace ebb::detail {

LayerError::LayerError(const std::string& problem, const void* cell) : Error(problem), cell_(cell), message_(problem) {}

void LayerError::set_path(std::string path) {
    path_ = std::move(path);
    message_ = path_.empty() ? Error::what() : fmt::format("layer {}: {}", path_, Error::what());
}

void LayerError::nest_in(std::string_view parent) {
    set_path(path_.empty() ? std::string(parent) : fmt::format("{}.{}", parent, path_));
}

fmt::format_context::iterator TextFormatter::write(const std::string& text, fmt::format_context& context) const {
    return text_.format(text, context);
}

void throw_error(fmt::string_view format, fmt::format_args arguments) { throw Error(fmt::vformat(format, arguments)); }

}  // namespace ebb::detail
