#pragma once

// How the sites among the draws make arrays.

#include <map>
#include <optional>

#include "ebb/prob/draws.hpp"

namespace ebb::detail {

/// "x[2,0]" as "x" and {2, 0}. Any other text is all stem.
struct SiteLabel {
    explicit SiteLabel(std::string_view text);

    std::string stem;
    std::vector<Index> indices;
};

/// The position of each element of `shape`, in row-major order.
std::vector<std::vector<Index>> positions_in(const Shape& shape);

/// Sites that share a stem, by their indices.
using SiteFamily = std::map<std::vector<Index>, const DrawnSite*>;

/// Some columns of the draws, in the row-major order of the shape that they make.
struct DrawnArray {
    std::vector<Index> columns;
    Shape shape;
};

/// Nothing if the members have gaps in their indices, or differ in shape.
std::optional<DrawnArray> as_array(const SiteFamily& members);

}  // namespace ebb::detail
