#include "densities/first_order.hpp"

#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"

namespace ebb::detail {

Tensor FirstOrder::fitted(Tensor partial, const Tensor& x) {
    if (partial.size() != x.size()) partial = sum_to(std::move(partial), x.shape());
    if (x.dtype() != f64) return cast(partial, x.dtype());
    return partial;
}

Real FirstOrder::result(const char* name, double log_density) && {
    Real result = log_density;
    if (nan_check_on.load(std::memory_order_relaxed) && !recorder.paused) check_health(name, health(result), {worst_});
    if (log_density == -infinity) return result;
    if (auto node = track_all(name, result, std::span(operands_.data(), count_))) {
        PerOperand<bool> scalar{};
        for (std::size_t k = 0; k < count_; ++k) scalar[k] = operands_[k].scalar;
        node.rule([partials = std::move(partials_), scalar, count = count_](Backward& back, const Real& dy) {
            // A log-density is nearly always a term of a sum, and then its partials are the adjoints as they stand.
            const bool unit = dy == 1 && link_of(dy).id == 0;
            for (std::size_t k = 0; k < count; ++k) {
                if (!back.needs(k)) continue;
                if (scalar[k]) {
                    back.add(k, strong_product(dy, Real(partials.numbers[k])));
                } else {
                    back.add(k, unit ? partials.tensors[k] : strong_product(dy, partials.tensors[k]));
                }
            }
        });
    }
    return result;
}

}  // namespace ebb::detail
