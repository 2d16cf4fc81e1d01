#pragma once

#include <atomic>
#include <cstddef>

#include "ebb/core/detail/base/reference_count.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

struct Storage;

/// What computes the elements of a storage that has none yet.
class Pending : public Pooled {
public:
    virtual ~Pending() = default;

    /// Gives `storage` its elements, unless another thread just has.
    virtual void compute(Storage& storage) = 0;
};

/// The shared, reference-counted body of a tensor: always contiguous and row-major.
struct Storage {
    std::atomic<int> references{1};
    DType dtype = f32;
    bool read_only = false;         ///< The elements belong to nobody, and must be copied before a write.
    std::uint16_t block_bytes = 0;  ///< Of the one block that holds this and the elements, if they are few.
    Index size = 0;
    std::atomic<void*> data{nullptr};  ///< Null while the elements are pending. It is set once.
    Storage* owner = nullptr;          ///< Whose elements these are, after a reshape.
    Pending* pending = nullptr;        ///< Owned, and kept to the end, so that any thread may follow it.
    Shape shape;
};

/// The body of every default-constructed or moved-from tensor. It is not counted.
extern constinit Storage empty_storage;

void destroy(Storage* storage) noexcept;

inline Storage* retain(Storage* storage) noexcept {
    if (storage != &empty_storage) add_references(storage->references, 1);
    return storage;
}

inline void release(Storage* storage) noexcept {
    if (storage != &empty_storage && drop_references(storage->references, 1)) destroy(storage);
}

[[gnu::cold]] void* compute_pending(Storage& storage);

inline bool is_pending(const Storage& storage) { return storage.data.load(std::memory_order_acquire) == nullptr; }

[[gnu::always_inline]] inline void* data_of(Storage& storage) {
    void* data = storage.data.load(std::memory_order_acquire);
    if (data == nullptr) [[unlikely]] {
        return compute_pending(storage);
    }
    return data;
}

inline std::size_t byte_count(const Storage& storage) {
    return static_cast<std::size_t>(storage.size) * element_bytes(storage.dtype);
}

/// Whether nothing else sees the elements, so that they may be overwritten.
inline bool is_unique(const Storage& storage) {
    const auto alone = [](const Storage& one) {
        return one.references.load(std::memory_order_acquire) == 1 && !one.read_only;
    };
    return alone(storage) && (storage.owner == nullptr || alone(*storage.owner));
}

// Each of these has one reference, which is the caller's. `size` is that of `shape`.

/// Elements for a kernel to fill.
Storage* new_storage(const Shape& shape, Index size, DType dtype);
/// No elements: the caller gives it a `Pending`.
Storage* new_header(const Shape& shape, Index size, DType dtype);
/// Zeros that cost nothing until they are written to.
Storage* new_zeros(const Shape& shape, Index size, DType dtype);
/// The elements of `storage` in another shape.
Storage* new_view(Storage& storage, const Shape& shape);

}  // namespace ebb::detail
