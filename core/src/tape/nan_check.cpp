#include "tape/nan_check.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/core/debug.hpp"

namespace ebb {

void set_nan_check(bool on) {
    if (detail::nan_check_on.exchange(on, std::memory_order_relaxed) != on) detail::observers += on ? 1 : -1;
}

namespace detail {

constinit std::atomic<int> observers{0};
constinit std::atomic<bool> nan_check_on{false};

Health health(Value x) {
    const auto of = [](double number) {
        return std::isnan(number) ? Health::nan : std::isinf(number) ? Health::infinite : Health::finite;
    };
    if (x.real != nullptr) return of(primal(*x.real));
    Health worst = Health::finite;
    if (!is_floating(x.tensor->dtype())) return worst;
    with_float_type(x.tensor->dtype(), [&]<class T>(T) {
        for (const T element : x.tensor->data<T>()) worst = std::max(worst, of(element));
    });
    return worst;
}

void check_health(const char* op, Value output, std::span<const Value> inputs) {
    if (!nan_check_on.load(std::memory_order_relaxed) || recorder.paused) return;
    const Health made = health(output);
    if (made == Health::finite) return;
    // An infinity may be given on purpose, as a mask or a bound. A NaN never is.
    Health given = Health::finite;
    for (const Value input : inputs) given = std::max(given, health(input));
    if (made == Health::nan) fail("{}: {} a NaN in the forward pass", op, given == made ? "was given" : "made");
    if (made > given) fail("{}: made an infinity in the forward pass", op);
}

}  // namespace detail
}  // namespace ebb
