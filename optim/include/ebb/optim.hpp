#pragma once

// Optimisers, schedules and data parallelism.

#include "ebb/core.hpp"
#include "ebb/optim/gradients.hpp"
#include "ebb/optim/minimize.hpp"
#include "ebb/optim/muon.hpp"
#include "ebb/optim/optimisers.hpp"
#include "ebb/optim/plateau.hpp"
#include "ebb/optim/schedules.hpp"
#include "ebb/optim/world.hpp"
