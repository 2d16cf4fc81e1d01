#include "ebb/core/detail/base/headroom.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include "ebb/core/error.hpp"

namespace ebb::detail {

bool has_headroom(std::size_t bytes) noexcept {
    rlimit limit{};
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
    void* probe = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

void require_headroom(const char* who, std::size_t bytes) {
    if (has_headroom(bytes)) return;
    throw OutOfMemory(
        fmt::format("out of memory: {} needs {} bytes to spare under the limit on address space", who, bytes));
}

}  // namespace ebb::detail
