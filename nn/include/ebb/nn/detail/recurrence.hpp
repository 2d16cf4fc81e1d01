#pragma once

#include <array>

#include "ebb/core/tensor.hpp"
#include "ebb/nn/detail/cell_kind.hpp"

namespace ebb::detail {

struct RecurrenceKind {
    CellKind cell;
    bool reverse;      ///< Each sequence is read from its own end.
    bool gives_state;  ///< The result's time axis goes on with the last h, and then the last c if there is one.
};

/// One direction of one recurrent layer, as one op. The result is h at each step: [batch, time, hidden].
/// The inputs are x, the lengths, the first h and c, weight_ih, weight_hh, bias_ih and bias_hh. One that is absent has
/// no elements. The caller checks them all.
Tensor recurrence(RecurrenceKind kind, const std::array<Tensor, 8>& inputs);

}  // namespace ebb::detail
