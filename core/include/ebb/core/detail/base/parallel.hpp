#pragma once

#include <vector>

#include "ebb/core/detail/base/context.hpp"
#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/base/index.hpp"
#include "ebb/core/detail/base/thresholds.hpp"

namespace ebb::detail {

/// How many threads are worth starting for work that takes one thread about `nanoseconds`.
int threads_for(double nanoseconds);

/// Runs `body(begin, end)` over [0, count) cut into `parts` even ranges, one a thread. Rethrows what `body` throws.
void run_in_parts(int parts, Index count, FunctionRef<void(Index, Index)> body);

/// Runs `body(begin, end)` over [0, count), on several threads where that pays. Kernels inside `body` stay serial.
template <class Body>
void parallel_for(Index count, double nanoseconds_each, const Body& body) {
    const double nanoseconds = static_cast<double>(count) * nanoseconds_each;
    const int parts = nanoseconds < 2 * thresholds.thread_nanoseconds || count < 2 ? 1 : threads_for(nanoseconds);
    if (parts > 1) {
        run_in_parts(parts, count, body);
    } else if (count > 0) {
        body(Index{0}, count);
    }
}

/// The cores that this thread could use. `OMP_PROC_BIND` pins it to one of them, and the threads that it starts too.
std::vector<int> allowed_cores();

/// Lets this thread run on any of `cores`.
void run_on(const std::vector<int>& cores);

}  // namespace ebb::detail
