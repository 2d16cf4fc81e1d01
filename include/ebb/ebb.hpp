#pragma once

#include "ebb/core.hpp"
#include "ebb/io.hpp"
#include "ebb/nn.hpp"
#include "ebb/optim.hpp"
#include "ebb/prob.hpp"
#include "ebb/train.hpp"
