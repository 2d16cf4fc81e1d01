#pragma once

#include <cstddef>

namespace ebb::detail {

/// Whether the process could map `bytes` more under its limits, such as `ulimit -v`. oneDNN and OpenMP do not survive
/// a failed allocation, so they are called only with room to spare. Without a limit this is always true.
bool has_headroom(std::size_t bytes) noexcept;

/// Throws `OutOfMemory`, naming `who`, unless there is that room.
void require_headroom(const char* who, std::size_t bytes);

/// The room for a thread's stack, and for what it takes from malloc.
inline constexpr std::size_t thread_headroom = 16 << 20;

}  // namespace ebb::detail
