#pragma once

#include "ebb/core/detail/tape/recorder.hpp"

namespace ebb::detail {

/// Keeps the exception being handled for `rethrow_stashed_error`.
void stash_error() noexcept;

template <class Work>
auto attempt(Work work) noexcept -> Attempt<decltype(work())> {
    try {
        return {work(), false};
    } catch (...) {
        stash_error();
        return {{}, true};
    }
}

}  // namespace ebb::detail
