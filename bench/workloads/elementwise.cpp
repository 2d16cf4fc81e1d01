// A long elementwise formula on arrays far larger than the caches.
#include "cases.hpp"

namespace bench {

using namespace ebb;

void add_elementwise(Suite& suite) {
    add_gradient(suite, "elementwise", "plain", [](const Sizes&) {
        const ElementwiseProblem problem = elementwise_problem();
        const auto f = [y = to_tensor(problem.y, f32)](const Tensor& a, const Tensor& b) {
            return sum(tanh(a * b + y) * sigmoid(a - b) + 0.5 * square(a - y) * exp(-b));
        };
        return Problem{f, to_tensor(problem.a, f32), to_tensor(problem.b, f32)};
    });
}

}  // namespace bench
