#include "compile/defer.hpp"

namespace ebb::detail {

// Nothing sets `recorder.planner` yet, so no tensor is deferred.
Tensor defer(Function, const Shape&, const Tensor&, const Tensor*) { fail("compile: no planner"); }
void materialise(Storage&) { fail("compile: no planner"); }
void destroy(Deferred*) noexcept {}

}  // namespace ebb::detail
