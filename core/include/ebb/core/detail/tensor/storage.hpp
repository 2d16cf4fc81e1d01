#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "ebb/core/detail/base/reference_count.hpp"
#include "ebb/core/detail/tensor/element_table.hpp"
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

/// Whose memory holds the elements of a storage.
enum class Owner : std::uint8_t {
    header,   ///< They are few, and follow the storage in its own block.
    pool,     ///< A block to themselves.
    base,     ///< A range of another storage, which is never itself such a range.
    outside,  ///< A mapped file, the caller's buffer or shared zeros. A write goes to a copy.
};

/// What a storage was made as. In any form but the first it has a `Pending`, and gets its elements when it is read.
enum class Form : std::uint8_t {
    dense,
    fused,       ///< An elementwise op that waits to run together with the next ones.
    transposed,  ///< Another tensor with its last two axes swapped, which a product reads as it lies.
    rows,        ///< A table of zeros but for a few rows, which an optimiser reads as those.
    postponed,   ///< A constant that may never be read, such as a weight that a load will replace.
};

/// The shared, reference-counted body of a tensor: always contiguous and row-major.
struct Storage {
    std::atomic<int> references{1};
    DType dtype = f32;
    Owner owner = Owner::pool;
    Form form = Form::dense;
    /// Code outside ebb has a pointer through which it may write the elements. So an op reads them at once, and its
    /// result is neither pending nor a range of them.
    bool exposed = false;
    std::uint16_t block_bytes = 0;  ///< Of its own block, with whatever follows it there.
    Index size = 0;
    /// Null while the elements are pending. Any thread may then set it, once, so read it through `data_of`.
    void* data = nullptr;
    Storage* base = nullptr;
    Pending* pending = nullptr;     ///< Owned, and kept to the end, so that any thread may follow it.
    ElementTable* table = nullptr;  ///< Set only while nothing else sees the storage.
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

[[gnu::always_inline]] inline void* data_if_any(const Storage& storage) {
    return __atomic_load_n(&storage.data, __ATOMIC_ACQUIRE);
}
inline void publish_data(Storage& storage, void* data) { __atomic_store_n(&storage.data, data, __ATOMIC_RELEASE); }

[[gnu::always_inline]] inline bool is_pending(const Storage& storage) { return data_if_any(storage) == nullptr; }

[[gnu::always_inline]] inline void* data_of(Storage& storage) {
    void* data = data_if_any(storage);
    if (data == nullptr) [[unlikely]] {
        return compute_pending(storage);
    }
    return data;
}

/// Computes a fused tensor that is going to be kept, and would otherwise keep its operands alive.
inline void settle(Storage& storage) {
    if (storage.form == Form::fused) data_of(storage);
}

inline std::size_t byte_count(const Storage& storage) {
    return static_cast<std::size_t>(storage.size) * element_bytes(storage.dtype);
}

/// The storage whose memory `storage` uses: itself, unless it is a range.
inline const Storage& base_of(const Storage& storage) { return storage.owner == Owner::base ? *storage.base : storage; }

/// Whether no other tensor sees the elements.
[[gnu::always_inline]] inline bool is_unshared(const Storage& storage) {
    if (storage.references.load(std::memory_order_acquire) != 1) return false;
    if (storage.owner <= Owner::pool) [[likely]] {
        return true;
    }
    return storage.owner == Owner::base && storage.base->owner != Owner::outside &&
           storage.base->references.load(std::memory_order_acquire) == 1;
}

/// Whether no table has them either, so that a kernel may overwrite them.
[[gnu::always_inline]] inline bool is_unique(const Storage& storage) {
    return is_unshared(storage) && storage.table == nullptr &&
           (storage.owner <= Owner::pool || storage.base->table == nullptr);
}

// Each of these has one reference, which is the caller's. `size` is that of `shape`.

/// Elements for a kernel to fill.
Storage* new_storage(const Shape& shape, Index size, DType dtype);
/// No elements yet. With `Owner::pool`, `pending` will give it a block from the pool.
Storage* new_pending(const Shape& shape, DType dtype, Form form, Owner owner, std::unique_ptr<Pending> pending);
/// Zeros that cost nothing until they are written to.
Storage* new_zeros(const Shape& shape, Index size, DType dtype);
/// The elements of `storage` from `offset` on.
Storage* new_range(Storage& storage, Index offset, const Shape& shape, Index size);
/// Elements that ebb does not own. Without a `keeper` they are `exposed`.
Storage* new_outside(const void* elements, const Shape& shape, DType dtype, std::shared_ptr<const void> keeper);

/// All the elements of `storage` in another shape.
inline Storage* new_view(Storage& storage, const Shape& shape) { return new_range(storage, 0, shape, storage.size); }

}  // namespace ebb::detail
