#pragma once

namespace ebb::detail {

/// What a recurrent layer does at each step. The last two are an `Rnn`'s.
enum class CellKind : unsigned char { lstm, gru, tanh, relu };

}  // namespace ebb::detail
