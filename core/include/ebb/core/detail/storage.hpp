#pragma once

#include <atomic>
#include <cstddef>

#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

struct Deferred;

/// The shared, reference-counted body of a tensor: always contiguous and row-major.
struct Storage {
    std::atomic<int> references{1};
    DType dtype = f32;
    bool read_only = false;  ///< The elements belong to nobody, and must be copied before a write.
    bool has_inline_elements = false;
    Index size = 0;
    void* data = nullptr;          ///< Null while `compile` defers the op that computes it.
    Storage* owner = nullptr;      ///< Whose elements these are, after a reshape.
    Deferred* deferred = nullptr;  ///< How to compute `data`.
    Shape shape;
};

/// The body of every default-constructed or moved-from tensor. It is not counted.
extern constinit Storage empty_storage;

void destroy(Storage* storage) noexcept;
void destroy(Deferred* deferred) noexcept;

/// Runs the deferred op that fills `storage`.
[[gnu::cold]] void materialise(Storage& storage);

inline Storage* retain(Storage* storage) noexcept {
    if (storage != &empty_storage) storage->references.fetch_add(1, std::memory_order_relaxed);
    return storage;
}

inline void release(Storage* storage) noexcept {
    if (storage == &empty_storage) return;
    // The only holder cannot race with anyone, and skips the locked instruction.
    if (storage->references.load(std::memory_order_acquire) == 1 ||
        storage->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
        destroy(storage);
    }
}

inline void* data_of(Storage& storage) {
    if (storage.data == nullptr) [[unlikely]] {
        materialise(storage);
    }
    return storage.data;
}

}  // namespace ebb::detail
