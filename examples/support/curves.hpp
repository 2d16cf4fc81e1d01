#pragma once

#include "ebb/train/history.hpp"
#include "support/plot.hpp"

namespace examples {

/// The training loss within each epoch, and the column `test_name` after it, in nats for each `sample`.
Plot loss_curves(const ebb::History& history, const std::string& title, std::string_view test_name,
                 std::string_view sample = "image");

}  // namespace examples
