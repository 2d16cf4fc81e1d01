#include "ebb/core/log_space.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

Real sum_of_infinite_logs(std::span<const Real> terms, double largest) {
    if (largest < 0) return largest;
    Real total = 0;
    double count = 0;
    for (const Real& term : terms) {
        if (term != largest) continue;
        total += term;
        ++count;
    }
    return total / count;
}

void bad_mixing_weight(double weight) { fail("log_mix: expected a weight from 0 to 1, got {}", weight); }

Tensor log_mix_tensors(const MixOperand& weight, const MixOperand& a, const MixOperand& b) {
    constexpr const char* name = "log_mix";
    const Tensor* like = nullptr;  // of a floating dtype, if any has one
    Shape shape;
    for (const Tensor* x : {std::get_if<Tensor>(&weight), std::get_if<Tensor>(&a), std::get_if<Tensor>(&b)}) {
        if (x == nullptr) continue;
        shape = broadcast_shapes(name, shape, x->shape());
        if (like == nullptr || !is_floating(like->dtype())) like = x;
        if (is_floating(x->dtype())) require_same_dtype(name, *like, *x);
    }
    require_floating(name, *like);
    const auto as_tensor = [dtype = like->dtype()](const MixOperand& x) {
        const Real* number = std::get_if<Real>(&x);
        return number != nullptr ? full({}, *number, dtype) : cast(std::get<Tensor>(x), dtype);
    };

    const Tensor weights = as_tensor(weight);
    if (const Tensor outside = (weights < 0) | (weights > 1); any_true(outside)) {
        bad_mixing_weight(value(read_element(weights, argmax(cast(outside, f32)))));
    }
    return log_of_mix(weights, as_tensor(a), as_tensor(b));
}

}  // namespace ebb::detail
