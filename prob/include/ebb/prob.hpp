#pragma once

// Distributions, models and samplers.

#include "ebb/core.hpp"
#include "ebb/prob/continuous.hpp"
#include "ebb/prob/discrete.hpp"
#include "ebb/prob/draws.hpp"
#include "ebb/prob/log_density.hpp"
#include "ebb/prob/mixture.hpp"
#include "ebb/prob/mode.hpp"
#include "ebb/prob/multivariate.hpp"
#include "ebb/prob/sample.hpp"
#include "ebb/prob/support.hpp"
#include "ebb/prob/trace.hpp"
#include "ebb/prob/truncated.hpp"
