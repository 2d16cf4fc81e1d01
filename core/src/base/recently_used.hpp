#pragma once

#include <utility>
#include <vector>

namespace ebb::detail {

/// The last `capacity` values used, by key.
template <class Key, class Value, std::size_t capacity = 64>
class RecentlyUsed {
public:
    /// The reference is good until the next call.
    template <class Make>
    Value& get(const Key& key, Make make) {
        ++clock_;
        Entry* oldest = entries_.data();
        for (Entry& entry : entries_) {
            if (entry.key == key) {
                entry.used = clock_;
                return entry.value;
            }
            if (entry.used < oldest->used) oldest = &entry;
        }
        Entry made{key, make(), clock_};
        return (entries_.size() < capacity ? entries_.emplace_back(std::move(made)) : *oldest = std::move(made)).value;
    }

    template <class Visit>
    void for_each(Visit visit) const {
        for (const Entry& entry : entries_) visit(entry.value);
    }

private:
    struct Entry {
        Key key;
        Value value;
        std::size_t used;
    };
    std::vector<Entry> entries_;
    std::size_t clock_ = 0;
};

}  // namespace ebb::detail
