#include <boost/math/special_functions/polygamma.hpp>
#include <limits>

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/error.hpp"

namespace ebb::detail::math {

double polygamma_of(double order, double x) {
    constexpr int highest_order = 100;
    if (!(order >= 0 && order <= highest_order) || order != std::floor(order)) {
        fail("polygamma: expected a whole order from 0 to {}, got {}", highest_order, order);
    }
    const int n = static_cast<int>(order);
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (std::isnan(x)) return x;
    if (x == infinity) return n == 0 ? infinity : 0;
    if (x <= 0 && x == std::floor(x)) {  // a pole; at 0 the limit from the right
        return n % 2 == 1 ? infinity : x == 0 ? -infinity : std::numeric_limits<double>::quiet_NaN();
    }
    using namespace boost::math::policies;
    // Near a pole Boost reports an overflow without its sign, which is that of the pole's own term.
    const double y = boost::math::polygamma(n, x, policy<overflow_error<ignore_error>, promote_double<false>>{});
    return std::isinf(y) && n % 2 == 0 ? std::copysign(y, std::round(x) - x) : std::isinf(y) ? infinity : y;
}

}  // namespace ebb::detail::math
