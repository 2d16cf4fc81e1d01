#include "workloads.hpp"

int main(int argc, char** argv) {
    bench::Suite suite;
    bench::add_networks(suite);
    bench::add_models(suite);
    bench::add_language_models(suite);
    bench::add_loops(suite);
    bench::add_small_ops(suite);
    bench::add_elementwise(suite);
    bench::add_densities(suite);
    bench::add_distributions(suite);
    bench::add_cliffs(suite);
    bench::add_duals(suite);
    return bench::run(suite, argc, argv);
}
