#pragma once

#include "ebb/prob/argument.hpp"

namespace ebb::detail {

struct Chance {
    ByName by_name{};
    Choice probability{}, logits{};
};

}  // namespace ebb::detail
