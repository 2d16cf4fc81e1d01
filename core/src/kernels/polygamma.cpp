#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/error.hpp"

namespace ebb::detail::math {
namespace {

constexpr int highest_order = 100;

/// The `order`th derivative of pi cot(pi x). Each derivative of a polynomial in the cotangent c is another one, since
/// c' = -pi (1 + c^2).
double cotangent_derivative(int order, double x) {
    constexpr double pi = std::numbers::pi;
    std::array<double, highest_order + 3> polynomial{0, pi};
    for (int n = 1; n <= order; ++n) {
        std::array<double, highest_order + 3> next{};
        for (int power = 1; power <= n; ++power) {
            next[power - 1] -= pi * power * polynomial[power];
            next[power + 1] -= pi * power * polynomial[power];
        }
        polynomial = next;
    }
    const double cotangent = 1 / std::tan(pi * (x - std::round(x)));
    double sum = 0;
    for (int power = order + 1; power >= 0; --power) sum = sum * cotangent + polynomial[power];
    return sum;
}

double integer_power(double x, int exponent) {
    double power = 1;
    while (exponent-- > 0) power *= x;
    return power;
}

/// For x > 0: steps up by the recurrence until the asymptotic series has converged.
double positive_polygamma(int order, double x) {
    // The Bernoulli numbers B(2k) over (2k)!.
    constexpr std::array bernoulli{1. / 12,           -1. / 720,
                                   1. / 30240,        -1. / 1209600,
                                   1. / 47900160,     -691. / 1307674368e3,
                                   1. / 74724249600., -3617. / 1067062284288e4};
    double factorial = 1, sum = 0;
    for (int n = 2; n <= order; ++n) factorial *= n;
    while (x < 10 + 2 * order) {
        sum += integer_power(1 / x, order + 1);
        x += 1;
    }
    const double inverse = 1 / x, leading = integer_power(inverse, order);
    sum += (order == 0 ? -std::log(x) : leading / order) + leading * inverse / 2;
    double term = leading * inverse * inverse * (order + 1);
    int next_factor = order + 2;
    for (const double coefficient : bernoulli) {
        sum += coefficient * term;
        term *= next_factor * (next_factor + 1) * inverse * inverse;
        next_factor += 2;
    }
    return (order % 2 == 0 ? -factorial : factorial) * sum;
}

}  // namespace

double polygamma_of(double order, double x) {
    if (!(order >= 0 && order <= highest_order) || order != std::floor(order)) {
        fail("polygamma: expected a whole order from 0 to {}, got {}", highest_order, order);
    }
    const int n = static_cast<int>(order);
    if (x > 0 || std::isnan(x)) return positive_polygamma(n, x);
    if (x == std::floor(x)) {  // a pole; at 0 the limit from the right
        constexpr double infinity = std::numeric_limits<double>::infinity();
        return n % 2 == 1 ? infinity : x == 0 ? -infinity : std::numeric_limits<double>::quiet_NaN();
    }
    return (n % 2 == 0 ? 1 : -1) * positive_polygamma(n, 1 - x) - cotangent_derivative(n, x);
}

}  // namespace ebb::detail::math
