// The machine's peak: independent chains of multiply-adds on the widest registers, with no memory traffic.
#include <omp.h>

#include "limits.hpp"

namespace bench {
namespace {

#if defined(__AVX512F__)
constexpr int register_bytes = 64;
#elif defined(__AVX__)
constexpr int register_bytes = 32;
#else
constexpr int register_bytes = 16;
#endif

using Floats = float __attribute__((vector_size(register_bytes)));

constexpr int lanes = register_bytes / sizeof(float);
constexpr int chains = 12;  // More than latency times pipes, and few enough for 16 registers.
constexpr int steps = 500'000;

float multiply_add(float seed) {
    keep(seed);
    const Floats factor = Floats{} + seed;
    Floats sums[chains];
    for (int chain = 0; chain < chains; ++chain) sums[chain] = factor * static_cast<float>(chain);
    for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
        for (int chain = 0; chain < chains; ++chain) sums[chain] = sums[chain] * factor + factor;
    }
    Floats total{};
    for (const Floats& sum : sums) total += sum;
    keep(total);
    return total[0];
}

Case fma_peak() {
    const auto call = [] {
        float total = 0;
#pragma omp parallel reduction(+ : total)
        total += multiply_add(0.5F);
        return total;
    };
    Case made = make_case(call, [](float total) { return Outcome{total}; });
    made.flops = 2.0 * lanes * chains * steps * omp_get_max_threads();
    return made;
}

}  // namespace

void add_fma_peak(Suite& suite) { suite.add("fma_peak/f32", fma_peak); }

}  // namespace bench
