#pragma once

#include <cstddef>
#include <new>
#include <utility>
#include <vector>

namespace ebb::detail {

inline constexpr std::size_t pool_alignment = 64;

/// Throws `OutOfMemory`. The block may be freed on any thread, with the same `bytes`.
[[gnu::malloc, gnu::returns_nonnull]] void* pool_allocate(std::size_t bytes);
void pool_free(void* block, std::size_t bytes) noexcept;

template <class T>
struct PoolAllocator {
    using value_type = T;

    PoolAllocator() = default;
    template <class U>
    PoolAllocator(const PoolAllocator<U>&) {}

    T* allocate(std::size_t count) { return static_cast<T*>(pool_allocate(count * element_bytes)); }
    void deallocate(T* block, std::size_t count) { pool_free(block, count * element_bytes); }
    friend bool operator==(PoolAllocator, PoolAllocator) { return true; }

private:
    static constexpr std::size_t element_bytes = sizeof(T[1]);
};

/// For anything made on every call: after warm-up it never reaches the heap.
template <class T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

/// A base that makes `new` and `delete` use the pool.
struct Pooled {
    // NOLINTNEXTLINE(misc-new-delete-overloads): the pool needs the size, so the sized form is the only one.
    static void* operator new(std::size_t bytes) { return pool_allocate(bytes); }
    static void operator delete(void* block, std::size_t bytes) { pool_free(block, bytes); }
};

/// Uninitialised, aligned working space for a kernel.
template <class T>
class Scratch {
public:
    [[gnu::always_inline]] explicit Scratch(std::ptrdiff_t count)
        : bytes_(static_cast<std::size_t>(count) * sizeof(T)), data_(static_cast<T*>(pool_allocate(bytes_))) {}
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    [[gnu::always_inline]] ~Scratch() { pool_free(data_, bytes_); }

    T* data() const { return data_; }
    T& operator[](std::ptrdiff_t i) const { return data_[i]; }

private:
    std::size_t bytes_;
    T* data_;
};

}  // namespace ebb::detail
