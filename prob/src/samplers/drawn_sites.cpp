#include "samplers/drawn_sites.hpp"

#include <charconv>

namespace ebb::detail {

SiteLabel::SiteLabel(std::string_view text) : stem(text) {
    const std::size_t open = text.rfind('[');
    if (open == std::string_view::npos || open == 0 || text.back() != ']') return;
    const char *next = &text[open], *close = &text.back();
    std::vector<Index> parsed;
    while (next != close) {
        std::uint32_t index = 0;
        const std::from_chars_result read = std::from_chars(next + 1, close, index);
        if (read.ec != std::errc{} || (read.ptr != close && *read.ptr != ',')) return;
        parsed.push_back(index);
        next = read.ptr;
    }
    stem = text.substr(0, open);
    indices = std::move(parsed);
}

std::vector<std::vector<Index>> positions_in(const Shape& shape) {
    std::vector<std::vector<Index>> all(element_count(shape), std::vector<Index>(shape.size()));
    for (Index flat = 0; flat < std::ssize(all); ++flat) {
        Index rest = flat;
        for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--]) all[flat][axis] = rest % shape[axis];
    }
    return all;
}

std::optional<DrawnArray> as_array(const SiteFamily& members) {
    const std::vector<Index>& last = members.rbegin()->first;
    const Shape& each = members.begin()->second->shape;
    if (last.size() + each.size() > Shape::max_rank) return {};
    DrawnArray array;
    double count = 1;  // Indices can be large enough for their product to overflow an integer.
    for (const Index index : last) {
        array.shape.push_back(index + 1);
        count *= static_cast<double>(index + 1);
    }
    if (count != static_cast<double>(members.size())) return {};
    auto member = members.begin();
    for (const std::vector<Index>& position : positions_in(array.shape)) {
        const auto& [indices, site] = *member++;
        if (indices != position || site->shape != each) return {};
        for (Index i = 0; i < element_count(each); ++i) array.columns.push_back(site->column + i);
    }
    for (const Index length : each) array.shape.push_back(length);
    return array;
}

}  // namespace ebb::detail
