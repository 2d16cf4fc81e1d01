#pragma once

#include <limits>
#include <utility>

#include "ebb/core/detail/base/thresholds.hpp"

namespace ebb::testing {

inline constexpr std::ptrdiff_t never = std::numeric_limits<std::ptrdiff_t>::max();

/// Every size takes the code for small ones: one thread, our own kernels, nothing fused.
inline constexpr detail::Thresholds as_if_small{.thread_nanoseconds = 1e300,
                                                .onednn_work = 1e300,
                                                .depthwise_pixels = 0,
                                                .fused_elements = never,
                                                .compiled_elements = never,
                                                .elements_per_record = 0,
                                                .deferred_transpose_elements = never,
                                                .shared_range_elements = never,
                                                .unread_elements = never,
                                                .radix_length = never,
                                                .states_swept_singly = never};

/// Every size takes the code for large ones.
inline constexpr detail::Thresholds as_if_large{.thread_nanoseconds = 1e-3,
                                                .onednn_work = 1,
                                                .onednn_side = 0,
                                                .onednn_threaded_side = 0,
                                                .panel_depth = 5,
                                                .vast_elements = 1,
                                                .turned_elements = 1,
                                                .widened_elements = 8,
                                                .onednn_channels = 0,
                                                .depthwise_channels = 1,
                                                .padded_buffer_bytes = 0,
                                                .sequences_per_thread = 1,
                                                .attention_queries = 3,
                                                .attention_keys = 2,
                                                .block_classes = 2,
                                                .fused_elements = 1,
                                                .compiled_elements = 1,
                                                .table_elements = 0,
                                                .elements_per_record = 1e18,
                                                .deferred_transpose_elements = 1,
                                                .shared_range_elements = 1,
                                                .unread_elements = -never,
                                                .radix_length = 0,
                                                .states_swept_singly = 0,
                                                .message_bytes = 64};

/// The first of those, but with everything fused.
inline constexpr detail::Thresholds only_fused{
    .thread_nanoseconds = 1e300, .onednn_work = 1e300, .fused_elements = 1, .compiled_elements = 1};

/// What `work()` gives under other thresholds.
template <class Work>
auto under(const detail::Thresholds& forced, Work work) {
    struct Restore {
        ~Restore() { detail::thresholds = before; }
        detail::Thresholds before;
    } const restore{std::exchange(detail::thresholds, forced)};
    return work();
}

}  // namespace ebb::testing
