#pragma once

// One direction of one recurrent layer over a batch of sequences, forward and back, on plain arrays.

#include <cstdint>

#include "kernels/gates.hpp"

namespace ebb::detail {

struct Unrolling {
    CellKind cell;
    bool reverse;
    Index last_states;  ///< How many parts of the last state follow each sequence's outputs: none, or all.
    Index batch, time, in, hidden;
    bool rounds = false;  ///< Its products take their operands in bf16.
    Index teams = 1;      ///< The sequences are dealt out to this many threads, which never wait for one another.
};

/// The inputs, or their adjoints. One that is absent, or not wanted, is null.
template <class T>
struct RecurrentArrays {
    T* x;                  ///< [batch, time, in]
    T *first_h, *first_c;  ///< [batch, hidden]
    T *weight_ih, *weight_hh, *bias_ih, *bias_hh;
};

/// How many teams are worth having. A single one shares out each step's work instead, where that pays.
Index teams_for(const Unrolling& plan);

/// The sum of the lengths. Here and below, `lengths` is null if each is the whole time axis.
Index step_count(const Unrolling& plan, const std::int64_t* lengths);

/// Fills `y`, [batch, time + last_states, hidden], and unless it is null `records`, [steps, recorded, hidden].
template <class T>
void unroll(const Unrolling& plan, const std::int64_t* lengths, const RecurrentArrays<const T>& inputs, T* y,
            T* records);

/// Fills the adjoints that are wanted, given what `unroll` took and made.
template <class T>
void unroll_back(const Unrolling& plan, const std::int64_t* lengths, const RecurrentArrays<const T>& inputs, const T* y,
                 const T* records, const T* dy, const RecurrentArrays<T>& adjoints);

}  // namespace ebb::detail
