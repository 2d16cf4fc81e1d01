#include "memory.hpp"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define BENCH_SANITIZED
#endif
#endif
#if defined(__GLIBC__) && !defined(BENCH_SANITIZED) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define BENCH_COUNTS_HEAP
#endif

namespace {

double status_bytes(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(field)) return 1024 * std::stod(line.substr(field.size()));
    }
    return NAN;
}

}  // namespace

double bench::peak_memory(const std::function<void()>& work) {
#ifdef __GLIBC__
    malloc_trim(0);  // Or the work would reuse, unseen, pages that building the inputs freed.
#endif
    std::ofstream("/proc/self/clear_refs") << "5";  // Resets the high-water mark.
    const double before = status_bytes("VmRSS:");
    work();
    return status_bytes("VmHWM:") - before;
}

#ifdef BENCH_COUNTS_HEAP

namespace {

std::atomic<bool> counting;  // Off while timing, so that an allocation then costs one more load.
std::atomic<std::size_t> allocations;
std::atomic<std::size_t> allocated_bytes;

void count(std::size_t bytes) {
    if (!counting.load(std::memory_order_relaxed)) return;
    ++allocations;
    allocated_bytes += bytes;
}

}  // namespace

// NOLINTBEGIN: glibc chose these names.
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept {
    count(bytes);
    return __libc_malloc(bytes);
}

void* calloc(std::size_t elements, std::size_t bytes) noexcept {
    count(elements * bytes);
    return __libc_calloc(elements, bytes);
}

void* realloc(void* block, std::size_t bytes) noexcept {
    count(bytes);
    return __libc_realloc(block, bytes);
}

void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
    count(bytes);
    return __libc_memalign(alignment, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept { return memalign(alignment, bytes); }

int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
    *block = memalign(alignment, bytes);
    return *block != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
// NOLINTEND

bench::HeapUse bench::heap_use(const std::function<void()>& work) {
    allocations = 0;
    allocated_bytes = 0;
    counting = true;
    work();
    counting = false;
    return {static_cast<double>(allocations), static_cast<double>(allocated_bytes)};
}

#else

bench::HeapUse bench::heap_use(const std::function<void()>& work) {
    work();
    return {NAN, NAN};
}

#endif
