#pragma once

#include "ebb/optim/optimisers.hpp"
#include "ebb/optim/world.hpp"
