#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>

namespace ebb::detail {

/// The free parts of the pool's large blocks. A request takes the front of the smallest range that is long enough, and
/// neighbours merge when they are freed: so the same memory serves a few large tensors, or many smaller ones.
/// A range holds its own bookkeeping in its first `header_bytes`, so that freeing never allocates.
class FreeRanges {
public:
    using Range = std::span<std::byte>;
    static constexpr std::size_t header_bytes = 256;

    FreeRanges() = default;
    FreeRanges(const FreeRanges&) = delete;
    FreeRanges& operator=(const FreeRanges&) = delete;

    std::size_t bytes() const { return bytes_; }

    /// Null if no range is long enough. What is left of one must be empty or hold a header.
    std::byte* take(std::size_t bytes);
    /// There must be one.
    Range take_smallest();
    void add(Range range);

private:
    /// Puts the trees' nodes one after another, from `*next` on.
    template <class T>
    struct InPlace {
        using value_type = T;

        explicit InPlace(std::byte** place) : next(place) {}
        template <class U>
        InPlace(const InPlace<U>& other) : next(other.next) {}

        T* allocate(std::size_t) {
            static_assert(2 * sizeof(T) <= header_bytes);
            *next += sizeof(T);
            return reinterpret_cast<T*>(*next - sizeof(T));
        }
        void deallocate(T*, std::size_t) {}
        bool operator==(const InPlace&) const = default;

        std::byte** next;
    };
    using ByAddress = std::pair<std::byte* const, std::size_t>;
    using BySize = std::pair<std::size_t, std::byte*>;

    void insert(Range range);
    Range erase(std::byte* begin, std::size_t bytes);

    std::byte* next_node_ = nullptr;
    std::map<std::byte*, std::size_t, std::less<>, InPlace<ByAddress>> by_address_{InPlace<ByAddress>(&next_node_)};
    std::set<BySize, std::less<>, InPlace<BySize>> by_size_{InPlace<BySize>(&next_node_)};
    std::size_t bytes_ = 0;
};

}  // namespace ebb::detail
