#pragma once

#include <iosfwd>
#include <string>

#include "ebb/nn/detail/outline.hpp"

namespace ebb {

/// A table of the layers of any tree, with their parameter counts. Tied parameters count once in each total, and
/// their later places are marked "tied to" the first.
/// A layer of your own goes by its type's name, or by what its `std::string label() const` returns.
template <detail::Tree T>
std::string summary(const T& model) {
    return detail::to_table(detail::outline_of(model));
}

/// ebb's own layers print as their `summary`, through streams and fmt too.
template <std::derived_from<detail::BuiltInLayer> T>
std::string to_string(const T& layer) {
    return detail::to_table(detail::outline_of(layer));
}

template <std::derived_from<detail::BuiltInLayer> T>
std::ostream& operator<<(std::ostream& stream, const T& layer) {
    return detail::write(stream, to_string(layer));
}

}  // namespace ebb

template <std::derived_from<ebb::detail::BuiltInLayer> T>
struct fmt::formatter<T, char> : ebb::detail::StringFormatter<T> {};
