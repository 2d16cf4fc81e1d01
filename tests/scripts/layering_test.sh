#!/usr/bin/env bash
# The tree keeps its layering, and the check notices each way of breaking it.
# shellcheck source=tests/scripts/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

(cd "$root" && scripts/layering.sh)

# is_refused FILE HEADER
is_refused() {
    mkdir -p "$(dirname "$1")"
    echo "#include $2" >"$1"
    fails_with "$1:1" scripts/layering.sh
    rm "$1"
}

is_refused nn/src/a.cpp '<ebb/optim.hpp>'
is_refused core/src/a.cpp '"ebb/io/idx.hpp"'
is_refused prob/include/ebb/a.hpp '<ebb/ebb.hpp>'
is_refused nn/src/a.cpp '"../../core/src/tape.hpp"'
is_refused core/src/ops/a.cpp '<Eigen/Core>'
is_refused nn/src/a.cpp '<oneapi/dnnl/dnnl.hpp>'
is_refused optim/src/a.cpp '<mpi.h>'
is_refused io/include/ebb/a.hpp '<nlohmann/json.hpp>'
is_refused core/include/ebb/a.hpp '<regex>'
is_refused core/src/tensor/a.cpp '"tape/tape.hpp"'
is_refused core/src/kernels/a.cpp '"ebb/core/tensor.hpp"'
is_refused core/src/tape/a.cpp '"ebb/core/math.hpp"'
is_refused core/src/tape/a.cpp '"fusion/fusion.hpp"'
is_refused core/include/ebb/core/shape.hpp '"ebb/core/real.hpp"'
is_refused core/src/transforms/a.cpp '"trees/leaves.hpp"'
is_refused nn/src/a.cpp '"ebb/core/detail/kernels/simd.hpp"'
