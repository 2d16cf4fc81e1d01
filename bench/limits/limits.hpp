// What ebb is held against, without ebb: a program of its own, so that its Eigen and the library's never meet.
#pragma once

#include "../harness/harness.hpp"

namespace bench {

void add_fma_peak(Suite& suite);
void add_products(Suite& suite);
void add_hand_written(Suite& suite);

}  // namespace bench
