#include <algorithm>
#include <cmath>

#include "ebb/core/debug.hpp"
#include "ebb/core/detail/track.hpp"

namespace ebb {

void set_nan_check(bool on) { detail::nan_check_on.store(on, std::memory_order_relaxed); }

namespace detail {

constinit std::atomic<bool> nan_check_on{false};

Health health(const Real& x) { return isnan(x) ? Health::nan : isinf(x) ? Health::infinite : Health::finite; }

Health health(const Tensor& x) {
    Health worst = Health::finite;
    if (!is_floating(x.dtype())) return worst;
    with_float_type(x.dtype(), [&]<class T>(T) {
        for (const T element : x.data<T>()) worst = std::max(worst, health(Real(element)));
    });
    return worst;
}

void check_health(const char* op, Health output, std::initializer_list<Health> operands) {
    // An infinity may be given on purpose, as a mask or a bound. A NaN never is.
    const Health given = operands.size() == 0 ? Health::finite : std::max(operands);
    if (output == Health::nan) fail("{}: {} a NaN in the forward pass", op, given == output ? "was given" : "made");
    if (output > given) fail("{}: made an infinity in the forward pass", op);
}

}  // namespace detail
}  // namespace ebb
