#pragma once

#include "ebb/nn/chain.hpp"
#include "ebb/nn/dense.hpp"
#include "ebb/nn/dropout.hpp"
#include "ebb/nn/initialisers.hpp"
#include "ebb/nn/losses.hpp"
#include "ebb/nn/predict.hpp"
#include "ebb/nn/summary.hpp"
