#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <type_traits>

#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail {

/// A list that only grows. Its first few elements lie in itself, so that a short tape is one allocation.
template <class T, std::size_t few>
class Stack {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    Stack() {}  // NOLINT(modernize-use-equals-default): that would let `Stack{}` clear the room
    Stack(const Stack&) = delete;
    Stack& operator=(const Stack&) = delete;
    ~Stack() {
        if (size_ > few) last_long_size = size_ + 1;  // `make_room` may look past the last
        release();
    }

    /// Room for one more, which the caller constructs.
    [[gnu::always_inline]] void* push() {
        make_room();
        return data_ + size_++;
    }
    bool has_room() const { return size_ != capacity_; }
    [[gnu::always_inline]] void make_room() {
        if (!has_room()) grow();
    }

    std::size_t size() const { return size_; }
    T* begin() const { return data_; }
    T* end() const { return data_ + size_; }
    T& operator[](std::size_t i) const { return data_[i]; }

private:
    [[gnu::noinline]] void grow() {
        // The next tape is usually like the last, and is spared most of the copying.
        const std::size_t capacity = std::max(2 * capacity_, std::min(last_long_size, 32 * capacity_));
        void* larger = std::memcpy(pool_allocate(capacity * sizeof(T)), data_, size_ * sizeof(T));
        release();
        data_ = static_cast<T*>(larger);
        capacity_ = capacity;
    }
    void release() {
        if (capacity_ != few) pool_free(data_, capacity_ * sizeof(T));
    }

    static inline constinit thread_local std::size_t last_long_size = 0;

    T* data_ = reinterpret_cast<T*>(room_);
    std::size_t size_ = 0, capacity_ = few;
    alignas(T) std::byte room_[few * sizeof(T)];
};

}  // namespace ebb::detail
