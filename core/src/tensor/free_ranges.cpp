#include "tensor/free_ranges.hpp"

#include "tensor/poison.hpp"

namespace ebb::detail {

std::byte* FreeRanges::take(std::size_t bytes) {
    const auto fit = by_size_.lower_bound(BySize{bytes, nullptr});
    if (fit == by_size_.end()) return nullptr;
    const Range range = erase(fit->second, fit->first);
    if (range.size() > bytes) insert(range.subspan(bytes));
    return range.data();
}

FreeRanges::Range FreeRanges::take_smallest() { return erase(by_size_.begin()->second, by_size_.begin()->first); }

void FreeRanges::add(Range range) {
    ASAN_POISON_MEMORY_REGION(range.data(), range.size());
    const auto after = by_address_.lower_bound(range.data());
    const auto before = after == by_address_.begin() ? by_address_.end() : std::prev(after);
    const auto absorb = [&](auto neighbour) {
        const Range other = erase(neighbour->first, neighbour->second);
        ASAN_POISON_MEMORY_REGION(other.data(), header_bytes);
        range = {std::min(range.data(), other.data()), range.size() + other.size()};
    };
    if (before != by_address_.end() && before->first + before->second == range.data()) absorb(before);
    if (after != by_address_.end() && after->first == range.data() + range.size()) absorb(after);
    insert(range);
}

void FreeRanges::insert(Range range) {
    ASAN_UNPOISON_MEMORY_REGION(range.data(), header_bytes);
    next_node_ = range.data();
    by_address_.emplace(range.data(), range.size());
    by_size_.emplace(range.size(), range.data());
    bytes_ += range.size();
}

FreeRanges::Range FreeRanges::erase(std::byte* begin, std::size_t bytes) {
    by_address_.erase(begin);
    by_size_.erase(BySize{bytes, begin});
    bytes_ -= bytes;
    return {begin, bytes};
}

}  // namespace ebb::detail
