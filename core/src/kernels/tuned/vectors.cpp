#include "ebb/core/detail/kernels/vectors.hpp"

#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET {
namespace {

double dot(const double* a, const double* b, Index count) {
    simd::Vec<double> total = 0;
    simd::for_each_part<double>(0, count, [&](auto part) { total += part.load(a) * part.load(b); });
    return sum_lanes(total);
}

void mix(double keep, double* y, double take, const double* x, Index count) {
    simd::for_each_part<double>(0, count, [=](auto part) { part.store(y, keep * part.load(y) + take * part.load(x)); });
}

constexpr VectorKernels vector_kernels{dot, mix};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(vector_kernels)
