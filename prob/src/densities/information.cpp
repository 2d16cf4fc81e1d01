// The entropy and the divergence of normal distributions.

#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/prob/detail/real_families.hpp"

namespace ebb::detail::families {

Tensor Normal::entropy(Arguments given) {
    const Tensor each = log(widened(given[1])) + (half_log_two_pi + 0.5);
    return broadcast_to(cast(each, result_dtype(given)), common_shape(name, given));
}

Tensor Normal::kl_divergence(Arguments p, Arguments q) {
    const std::array all{p[0], p[1], q[0], q[1]};
    matched_shapes("kl_divergence", {p[0].shape(), p[1].shape(), q[0].shape(), q[1].shape()});
    const Tensor scale = widened(q[1]), log_ratio = log(widened(p[1])) - log(scale);
    const Tensor shift = (widened(p[0]) - widened(q[0])) / scale;
    return cast(0.5 * square(shift) + (0.5 * expm1(2 * log_ratio) - log_ratio), result_dtype(all));
}

}  // namespace ebb::detail::families
