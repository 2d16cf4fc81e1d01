#include "ebb/core/detail/tensor/storage.hpp"

#include <sys/mman.h>

#include <bit>
#include <new>

namespace ebb::detail {
namespace {

constexpr std::size_t header_bytes = 128;
static_assert(sizeof(Storage) <= header_bytes);

/// Small elements follow their header in one block. Larger ones have their own, so that a power of two stays one.
constexpr std::size_t most_inline_bytes = 4096 - header_bytes;

void* after_header(Storage* storage) { return reinterpret_cast<std::byte*>(storage) + header_bytes; }

/// What keeps a user's memory alive, if anything does. It follows the header.
using Keeper = std::shared_ptr<const void>;

[[gnu::always_inline]] inline Storage* make_storage(std::size_t inline_bytes, const Shape& shape, Index size,
                                                    DType dtype) {
    const auto bytes = static_cast<std::uint16_t>(header_bytes + inline_bytes);
    return ::new (pool_allocate(bytes)) Storage{.dtype = dtype, .block_bytes = bytes, .size = size, .shape = shape};
}

[[gnu::noinline]] Storage* with_own_block(const Shape& shape, Index size, DType dtype) {
    Storage* storage = make_storage(0, shape, size, dtype);
    try {
        storage->data = pool_allocate(byte_count(*storage));
    } catch (...) {
        destroy(storage);
        throw;
    }
    return storage;
}

/// At least `bytes` of zeros, in a read-only mapping that is never given back and takes no physical memory.
void* zero_pages(std::size_t bytes) {
    static constinit std::array<std::atomic<void*>, 65> by_size{};
    const auto bits = std::bit_width(bytes | 0xFFFFF);
    if (void* pages = by_size[bits].load(std::memory_order_acquire)) return pages;
    void* pages = mmap(nullptr, std::size_t{1} << bits, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw OutOfMemory(fmt::format("out of memory: asked for {} bytes of zeros", bytes));
    by_size[bits].store(pages, std::memory_order_release);
    return pages;
}

alignas(pool_alignment) constinit std::byte no_elements{};

}  // namespace

constinit Storage empty_storage{.owner = Owner::outside, .data = &no_elements, .shape = {0}};

[[gnu::noinline]] static void destroy_with_parts(Storage* storage) noexcept {
    void* data = storage->data;
    if (storage->owner == Owner::base) release(storage->base);
    if (storage->owner == Owner::pool && data != nullptr) pool_free(data, byte_count(*storage));
    if (storage->owner == Owner::outside && storage->block_bytes != header_bytes) {
        std::destroy_at(static_cast<Keeper*>(after_header(storage)));
    }
    release(storage->table);
    delete storage->pending;
    pool_free(storage, storage->block_bytes);
}

[[gnu::flatten, gnu::noinline]] void destroy(Storage* storage) noexcept {
    const bool is_one_block = storage->owner == Owner::header && storage->table == nullptr;
    is_one_block ? pool_free(storage, storage->block_bytes) : destroy_with_parts(storage);
}

void release(ElementTable* table) noexcept {
    if (table != nullptr && drop_references(table->references, 1)) pool_free(table, table->bytes);
}

void* compute_pending(Storage& storage) {
    storage.pending->compute(storage);
    return data_if_any(storage);
}

Storage* new_pending(const Shape& shape, DType dtype, Form form, Owner owner, std::unique_ptr<Pending> pending) {
    Storage* storage = make_storage(0, shape, element_count(shape), dtype);
    storage->owner = owner;
    storage->form = form;
    storage->pending = pending.release();
    return storage;
}

[[gnu::flatten, gnu::noinline]] Storage* new_storage(const Shape& shape, Index size, DType dtype) {
    const std::size_t bytes = static_cast<std::size_t>(size) * element_bytes(dtype);
    if (bytes > most_inline_bytes) [[unlikely]] {
        return with_own_block(shape, size, dtype);
    }
    Storage* storage = make_storage(bytes, shape, size, dtype);
    storage->owner = Owner::header;
    storage->data = after_header(storage);
    return storage;
}

Storage* new_zeros(const Shape& shape, Index size, DType dtype) {
    void* zeros = zero_pages(static_cast<std::size_t>(size) * element_bytes(dtype));
    Storage* storage = make_storage(0, shape, size, dtype);
    storage->owner = Owner::outside;
    storage->data = zeros;
    return storage;
}

Storage* new_range(Storage& storage, Index offset, const Shape& shape, Index size) {
    void* elements = advanced(data_of(storage), storage.dtype, offset);
    Storage* range = make_storage(0, shape, size, storage.dtype);
    range->owner = Owner::base;
    range->data = elements;
    range->base = retain(storage.owner == Owner::base ? storage.base : &storage);
    return range;
}

Storage* new_outside(const void* elements, const Shape& shape, DType dtype, std::shared_ptr<const void> keeper) {
    Storage* storage = make_storage(sizeof(Keeper), shape, element_count(shape), dtype);
    storage->owner = Owner::outside;
    storage->exposed = keeper == nullptr;
    ::new (after_header(storage)) Keeper(std::move(keeper));
    // A null pointer, as an empty span has, would say that the elements are pending.
    storage->data = elements != nullptr ? const_cast<void*>(elements) : &no_elements;
    return storage;
}

}  // namespace ebb::detail
