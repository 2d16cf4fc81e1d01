#include "limits.hpp"

int main(int argc, char** argv) {
    bench::Suite suite;
    bench::add_fma_peak(suite);
    bench::add_products(suite);
    bench::add_hand_written(suite);
    return bench::run(suite, argc, argv);
}
