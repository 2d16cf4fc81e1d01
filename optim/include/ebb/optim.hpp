#pragma once

#include "ebb/optim/optimisers.hpp"
