#pragma once

// Training in one call: validation, logs, checkpoints and early stopping.

#include "ebb/train/evaluate.hpp"
#include "ebb/train/fit.hpp"
#include "ebb/train/history.hpp"
#include "ebb/train/loss.hpp"
#include "ebb/train/run_folder.hpp"
