// ebb's side of the benchmark. Each workload is written as a user would write it, through the public interface.
#pragma once

#include "../harness/harness.hpp"

namespace bench {

void add_networks(Suite& suite);
void add_models(Suite& suite);
void add_language_models(Suite& suite);
void add_loops(Suite& suite);
void add_small_ops(Suite& suite);
void add_elementwise(Suite& suite);
void add_densities(Suite& suite);
void add_distributions(Suite& suite);
void add_cliffs(Suite& suite);
void add_duals(Suite& suite);

}  // namespace bench
