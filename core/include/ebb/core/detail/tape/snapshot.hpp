#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// Whether what was computed from the snapshot `kept` has the values, and the derivatives, that `current` would give.
/// While a snapshot is held, a write to its source goes to another storage.
inline bool stands_for(const Tensor& kept, const Tensor& current) {
    return &storage_of(kept) == &storage_of(current) && slot_of(id_of(kept)) == slot_of(id_of(current));
}

}  // namespace ebb::detail
