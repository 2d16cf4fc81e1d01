#include "ebb/core/detail/kernels/elementwise.hpp"

#include "ebb/core/detail/base/parallel.hpp"

namespace ebb::detail {
namespace {

constexpr double cost(Function f) {
    using enum Function;
    for (const Function cheap : {abs, negative, square, sign, relu, leaky_relu, add_2, subtract_2, multiply_2, divide_2,
                                 maximum_2, minimum_2, leaky_relu_2, strong_product_2}) {
        if (f == cheap) return 0.1;
    }
    return 0.4;
}

template <Function f, int k>
constexpr std::optional<int> constant_partial() {
    if constexpr (k >= operand_count<f>) {
        return 0;
    } else if constexpr (constexpr Reads reads = Definition<f>::reads[k]; reads.a || reads.b || reads.y) {
        return std::nullopt;
    } else {
        return Definition<f>::template partial<k>(0.0, 0.0, 0.0);
    }
}

}  // namespace

constinit const PerFunction<FunctionInfo> function_infos = for_every_function([]<Function f>() {
    const std::array reads{Definition<f>::reads.front(), operand_count<f> == 2 ? Definition<f>::reads.back() : Reads{}};
    return FunctionInfo{
        Definition<f>::name, operand_count<f>, cost(f), reads, {constant_partial<f, 0>(), constant_partial<f, 1>()}};
});

void map_large_arrays(Function f, DType dtype, Index count, void* y, const void* a, const void* b) {
    const ValueKernel kernel = kernels_of(f, dtype).value;
    parallel_for(count, describe(f).nanoseconds, [=](Index begin, Index end) {
        kernel(end - begin, advanced(y, dtype, begin), advanced(a, dtype, begin), advanced(b, dtype, begin));
    });
}

}  // namespace ebb::detail
