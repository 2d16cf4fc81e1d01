#include "densities/first_order.hpp"

#include <algorithm>
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"

namespace ebb::detail {

Tensor fitted(Tensor partial, const Tensor& x) {
    if (partial.size() != x.size()) partial = sum_to(std::move(partial), x.shape());
    if (x.dtype() != f64) return cast(partial, x.dtype());
    return partial;
}

void FirstOrder::Linearised::backward(Backward& back, const Real& dy) const {
    // A log-density is nearly always a term of a sum, and then its partials are the adjoints as they stand.
    const bool unit = dy == 1 && link_of(dy).id == 0;
    for (std::size_t k = 0; k < count; ++k) {
        if (!back.needs(k)) continue;
        if (is_number[k]) {
            back.add(k, strong_product(dy, Real(numbers[k])));
        } else {
            back.add(k, unit ? tensors[k] : strong_product(dy, tensors[k]));
        }
    }
}

Real FirstOrder::result(const char* name, double log_density) && {
    op_.name = name;
    op_.log_density = log_density;
    // The rule is moved onto the tape directly: `apply` would list a varying number of operands in a vector.
    const std::span<const Value> inputs(inputs_.data(), op_.count);
    PerOperand<Operand> operands;
    std::transform(inputs.begin(), inputs.end(), operands.begin(), [](Value x) { return detail::operand(x); });
    if (is_observed() || !any_tracked(operands)) return settled(apply(std::move(op_), Many<Value>{inputs}));
    Real density = log_density;
    give_rule<Real>(append_node(name, density, {operands.data(), inputs.size()}, sizeof op_), op_);
    return settled(density);
}

}  // namespace ebb::detail
