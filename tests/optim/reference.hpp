#pragma once

#include <string>
#include <vector>

/// One of PyTorch's results, from fixtures/optim.json.
std::vector<double> pytorch(const std::string& name);

void require_close(const std::vector<double>& got, const std::vector<double>& expected, double tolerance = 1e-12);
