#pragma once

#include <functional>

#include "ebb/optim/world.hpp"

namespace examples {

/// `run_main` for a program that `mpirun` may start several times over. Only rank 0's standard output is shown, and an
/// error that all ranks share is printed once.
int run_ranks(const std::function<void(ebb::World&)>& body);

}  // namespace examples
