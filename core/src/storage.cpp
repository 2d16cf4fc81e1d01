#include "storage.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "ebb/core/detail/pool.hpp"

namespace ebb::detail {
namespace {

constexpr std::size_t header_bytes = 128;
static_assert(sizeof(Storage) <= header_bytes);

/// Small elements follow their header in one block. Larger ones have their own, so that a power of two stays one.
constexpr std::size_t most_inline_bytes = 4096 - header_bytes;

std::byte* inline_elements(Storage* storage) { return reinterpret_cast<std::byte*>(storage) + header_bytes; }

Storage* make_storage(std::size_t inline_bytes, const Shape& shape, Index size, DType dtype) {
    return ::new (pool_allocate(header_bytes + inline_bytes)) Storage{.dtype = dtype, .size = size, .shape = shape};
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

constinit Storage empty_storage{.read_only = true, .data = &no_elements, .shape = {0}};

void destroy(Storage* storage) noexcept {
    std::size_t block_bytes = header_bytes;
    if (storage->owner != nullptr) {
        release(storage->owner);
    } else if (storage->has_inline_elements) {
        block_bytes += byte_count(*storage);
    } else if (storage->data != nullptr && !storage->read_only) {
        pool_free(storage->data, byte_count(*storage));
    }
    if (storage->deferred != nullptr) destroy(storage->deferred);
    pool_free(storage, block_bytes);
}

Tensor without_elements(const Shape& shape, DType dtype) {
    return adopt(make_storage(0, shape, element_count(shape), dtype));
}

Tensor uninitialised(const Shape& shape, DType dtype) {
    const Index size = element_count(shape);
    const std::size_t bytes = static_cast<std::size_t>(size) * element_bytes(dtype);
    if (bytes <= most_inline_bytes) {
        Storage* storage = make_storage(bytes, shape, size, dtype);
        storage->has_inline_elements = true;
        storage->data = inline_elements(storage);
        return adopt(storage);
    }
    Tensor x = adopt(make_storage(0, shape, size, dtype));
    storage_of(x).data = pool_allocate(bytes);
    return x;
}

Tensor shared_zeros(const Shape& shape, DType dtype) {
    Tensor x = without_elements(shape, dtype);
    Storage& storage = storage_of(x);
    storage.read_only = true;
    storage.data = zero_pages(byte_count(storage));
    return x;
}

Tensor copy_of(const Tensor& x) {
    Tensor copy = uninitialised(x.shape(), x.dtype());
    std::memcpy(out<void>(copy), in<void>(x), byte_count(storage_of(x)));
    return copy;
}

Tensor with_shape(Tensor x, const Shape& shape) {
    Storage& storage = storage_of(x);
    if (storage.shape == shape) return x;
    if (&storage != &empty_storage && storage.references.load(std::memory_order_acquire) == 1 &&
        storage.deferred == nullptr) {
        storage.shape = shape;
        return x;
    }
    void* elements = data_of(storage);
    Storage* view = make_storage(0, shape, storage.size, storage.dtype);
    view->data = elements;
    view->owner = retain(storage.owner != nullptr ? storage.owner : &storage);
    return adopt(view, id_of(x));
}

bool is_unique(const Tensor& x) {
    const auto alone = [](const Storage& storage) {
        return storage.references.load(std::memory_order_acquire) == 1 && !storage.read_only;
    };
    const Storage& storage = storage_of(x);
    return alone(storage) && (storage.owner == nullptr || alone(*storage.owner));
}

}  // namespace ebb::detail
