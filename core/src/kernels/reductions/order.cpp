// Elements become unsigned keys that compare as they should, so one sort serves every dtype and both directions.

#include "kernels/reductions/order.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail {
namespace {

struct Keyed {
    std::uint64_t key;
    Index position;

    bool operator<(const Keyed& other) const { return key != other.key ? key < other.key : position < other.position; }
};

template <class T>
std::uint64_t key_of(T x) {
    if constexpr (std::is_floating_point_v<T>) {
        using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
        constexpr int sign_bit = 8 * sizeof(T) - 1;
        const auto bits = std::bit_cast<Bits>(x + 0);  // -0 becomes +0
        return x != x ? ~Bits{0} : bits ^ (-(bits >> sign_bit) | Bits{1} << sign_bit);
    } else {
        return static_cast<std::uint64_t>(x) ^ std::uint64_t{1} << 63;
    }
}

/// A stable pass for each byte in which the keys differ, the lowest first. Returns the array that has the result.
const Keyed* radix_sort(Keyed* items, Keyed* spare, Index count) {
    std::uint64_t differing = 0;
    for (Index i = 0; i < count; ++i) differing |= items[i].key ^ items[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((differing >> shift & 0xFF) == 0) continue;
        std::array<Index, 256> next{};
        for (Index i = 0; i < count; ++i) ++next[items[i].key >> shift & 0xFF];
        std::exclusive_scan(next.begin(), next.end(), next.begin(), Index{0});
        for (Index i = 0; i < count; ++i) spare[next[items[i].key >> shift & 0xFF]++] = items[i];
        std::swap(items, spare);
    }
    return items;
}

/// Keeps the first `count` in order of the `held` items, where they lie, and returns the greatest key among them.
std::uint64_t keep_first(Keyed* items, Keyed* spare, Index held, Index count) {
    std::copy_n(items, held, spare);
    std::nth_element(spare, spare + count - 1, spare + held);
    const Keyed last = spare[count - 1];
    Keyed* kept = items;
    for (Index i = 0; i < held; ++i) {
        *kept = items[i];
        kept += last < items[i] ? 0 : 1;
    }
    return last.key;
}

/// Finds the first few of one line after another.
class Selector {
public:
    Selector(Index length, Index count, bool descending)
        : length_(length),
          count_(count),
          room_(std::min(length, 2 * count + 16)),
          flip_(descending ? ~std::uint64_t{0} : 0),
          items_(room_),
          spare_(room_) {}

    template <class T>
    const Keyed* operator()(const T* line, Index stride) const {
        const auto keyed = [=, flip = flip_](Index i) { return Keyed{key_of(line[i * stride]) ^ flip, i}; };
        return count_ < thresholds.radix_length ? by_insertion(keyed) : by_radix(keyed);
    }

private:
    const Keyed* by_insertion(auto keyed) const {
        Keyed* const items = items_.data();
        const auto insert = [=](Keyed item, Index place) {
            for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
            items[place] = item;
        };
        const Index last = count_ - 1, length = length_;
        for (Index i = 0; i <= last; ++i) insert(keyed(i), i);
        for (Index i = last + 1; i < length; ++i) {
            if (const Keyed item = keyed(i); item.key < items[last].key) [[unlikely]] {
                insert(item, last);
            }
        }
        return items;
    }

    const Keyed* by_radix(auto keyed) const {
        Keyed* const items = items_.data();
        Index held = 0;
        for (; held < room_; ++held) items[held] = keyed(held);
        // Each time the room is full it is cut back, which sets a bound that most of the rest fail.
        for (Index i = room_, length = length_; held > count_;) {
            const std::uint64_t bound = keep_first(items, spare_.data(), held, count_);
            for (held = count_; i < length; ++i) {
                if (const Keyed item = keyed(i); item.key < bound) {
                    if (held == room_) break;
                    items[held++] = item;
                }
            }
        }
        return radix_sort(items, spare_.data(), count_);
    }

    Index length_, count_, room_;
    std::uint64_t flip_;
    Scratch<Keyed> items_, spare_;
};

}  // namespace

void first_in_order(DType dtype, const void* x, AxisSplit lines, Index count, bool descending,
                    std::int64_t* positions) {
    if (count == 0) return;
    const Index length = lines.length, inner = lines.inner;
    parallel_for(lines.outer * inner, static_cast<double>(length + 20 * count), [&](Index begin, Index end) {
        const Selector select(length, count, descending);
        for (Index line = begin; line < end; ++line) {
            const Index block = line / inner, column = line % inner;
            const Keyed* first = with_type(dtype == boolean ? u8 : dtype, [&]<class T>(T) {
                return select(static_cast<const T*>(x) + block * length * inner + column, inner);
            });
            for (Index i = 0; i < count; ++i) positions[(block * count + i) * inner + column] = first[i].position;
        }
    });
}

}  // namespace ebb::detail
