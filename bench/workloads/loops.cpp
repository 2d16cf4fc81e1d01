// Plain loops over scalars.
#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

Tensor loop_argument(const Sizes& sizes) { return to_tensor(loop_input(sizes.get(0, loop_length))); }

auto index_sum(const Sizes& sizes) {
    const auto f = [](const Tensor& x) {
        Real z = 0;
        for (Index i = 0; i < x.size(); ++i) z += x[i];
        return z;
    };
    return Problem{f, loop_argument(sizes)};
}

auto loop_add(const Sizes& sizes) {
    const auto f = [length = sizes.get(0, loop_length)](const Real& x0) {
        Real z = 0;
        for (Index i = 0; i < length; ++i) z += x0;
        return z;
    };
    return Problem{f, loop_addend};
}

auto rosenbrock(const Sizes& sizes) {
    const auto f = [](const Tensor& x) {
        Real z = 0;
        for (Index i = 0; i + 1 < x.size(); ++i) z += 100 * square(x[i + 1] - square(x[i])) + square(1 - x[i]);
        return z;
    };
    return Problem{f, loop_argument(sizes)};
}

auto rosenbrock_in_parallel(const Sizes& sizes) {
    const auto f = [](const Tensor& x) {
        return parallel_sum(x.size() - 1,
                            [&](Index i) { return 100 * square(x[i + 1] - square(x[i])) + square(1 - x[i]); });
    };
    const auto call = [f, x = loop_argument(sizes)] { return value_and_gradient(f, x); };
    return make_case(call, read_all);
}

}  // namespace

void add_loops(Suite& suite) {
    add_gradient(suite, "index_sum", "plain", index_sum);
    add_gradient(suite, "loop_add", "plain", loop_add);
    add_gradient(suite, "rosenbrock", "plain", rosenbrock);
    suite.add("rosenbrock/parallel", rosenbrock_in_parallel);
}

}  // namespace bench
