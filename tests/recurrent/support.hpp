#pragma once

#include "ebb/nn.hpp"
#include "nn/support.hpp"

namespace ebb::testing {

/// What `Lstm`, `Gru` and `Rnn` all are.
using AnyRecurrent = detail::Recurrent;

/// One layer for each cell, with biases that are not zero.
inline std::vector<AnyRecurrent> every_cell(Index in, Index hidden, RecurrentOptions options = {}) {
    Rng rng(1);
    options.rng = &rng;
    std::vector<AnyRecurrent> layers{Lstm{in, hidden, options}, Gru{in, hidden, options}, Rnn{in, hidden, options},
                                     Rnn{in, hidden, relu, options}};
    for (Param p : params(layers)) p += uniform(p.shape(), -0.1, 0.1, p.dtype(), rng);
    return layers;
}

inline bool is_lstm(const AnyRecurrent& layer) { return layer.label().starts_with("Lstm"); }

/// The outputs and the state as one vector.
inline Tensor joined(const RecurrentResult& result) {
    std::vector<Tensor> parts{reshape(result.outputs, {result.outputs.size()})};
    for (const Tensor& part : {result.state.h, result.state.c}) {
        if (part.size() != 0) parts.push_back(reshape(part, {part.size()}));
    }
    return concat(parts);
}

}  // namespace ebb::testing
