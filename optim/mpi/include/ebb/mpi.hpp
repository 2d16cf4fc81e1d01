#pragma once

// The optional component ebb::mpi.

#include "ebb/optim/world.hpp"

namespace ebb {

/// The ranks that `mpirun` started, or a single process if it did not start this one. Call it once, at the start.
/// R ranks on a machine with C cores get max(1, C / R) threads each, unless `OMP_NUM_THREADS` or `set_threads` says
/// otherwise. It starts MPI and ends it with the `World`, unless the program has started MPI itself.
World mpi_world();

}  // namespace ebb
