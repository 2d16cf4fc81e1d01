#pragma once

// All that one step of a recurrent cell does besides its products, for one sequence.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"
#include "ebb/nn/detail/cell_kind.hpp"

namespace ebb::detail {

/// The counts are of vectors as long as the hidden state.
struct CellTraits {
    const char* name;
    Index gates;
    Index states;    ///< h, and perhaps c.
    Index recorded;  ///< What a step keeps for its derivative.
};

constexpr CellTraits traits_of(CellKind cell) {
    if (cell == CellKind::lstm) return {"Lstm", 4, 2, 5};
    if (cell == CellKind::gru) return {"Gru", 3, 1, 4};
    return {"Rnn", 1, 1, 1};
}

template <class T>
struct CellStep {
    const T *u, *v;  ///< The input's and the state's shares of the gates.
    T *h, *c;        ///< They are moved on in place.
    T* y;            ///< Gets the new h too.
    T* record;
};

template <class T>
struct CellStepBack {
    const T *record, *h;  ///< The h from before the step.
    const T* dy;
    T *dh, *dc;  ///< They are moved back in place, but for what reaches h through `v`.
    T *du, *dv;  ///< Only a GRU writes `dv`: in the other cells it equals `du`.
};

template <class T>
struct GateKernels {
    /// By `CellKind`.
    void (*forward[4])(CellStep<T> step, Index hidden);
    void (*backward[4])(CellStepBack<T> step, Index hidden);

    /// Adds the rows of a matrix to `sums`.
    void (*add_rows)(const T* matrix, Index stride, Index rows, Index columns, T* sums);

    /// The widest matrix that `gemm_tile` multiplies by in one pass.
    Index panel_width;
};

}  // namespace ebb::detail
