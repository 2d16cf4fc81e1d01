#pragma once

#include <atomic>

#include "ebb/core/detail/tape/recorder.hpp"

namespace ebb::detail {

/// A range of ids that one recording tape at a time draws from, always upwards. An id's high bits name its range, so
/// any thread can tell whether it is dead or live elsewhere.
struct alignas(64) IdRange {
    std::atomic<Id> live_from{0};  ///< The base of the running call; 0 if there is none.
    std::atomic<const Recorder*> thread{nullptr};
    Id next = 0;
    IdRange* next_spare = nullptr;
};

/// A range that is live on this thread, from its `next` id on.
IdRange& open_id_range();

/// Ends the range's call, which used `ids` ids.
void close_id_range(IdRange& range, Id ids) noexcept;

/// Throws if `id` is live on another thread.
void require_not_foreign(Id id);

}  // namespace ebb::detail
