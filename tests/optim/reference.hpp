#pragma once

#include <string>
#include <vector>

#include "support/close.hpp"

/// One of PyTorch's results, from fixtures/optim.json.
std::vector<double> pytorch(const std::string& name);
