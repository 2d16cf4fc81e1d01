// Adaptive Gauss-Kronrod quadrature, on Boost's nodes. Boost's own routine takes one function of doubles, and this one
// needs a batch, in logarithms, on the tape.

#include "densities/quadrature.hpp"

#include <boost/math/quadrature/gauss.hpp>
#include <boost/math/quadrature/gauss_kronrod.hpp>

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "ebb/prob/argument.hpp"

namespace ebb::detail {
namespace {

/// The 15 points of Kronrod's rule on (0, 1), its weights, and those of the 7-point Gauss rule within it.
struct KronrodRule {
    KronrodRule() {
        using Kronrod = boost::math::quadrature::gauss_kronrod<double, 15>;
        using Gauss = boost::math::quadrature::gauss<double, 7>;
        for (int i = -7; i <= 7; ++i) {
            const auto k = static_cast<std::size_t>(std::abs(i));
            points.push_back(0.5 + std::copysign(0.5 * Kronrod::abscissa()[k], i));
            log_fine.push_back(std::log(0.5 * Kronrod::weights()[k]));
            log_coarse.push_back(k % 2 == 0 ? std::log(0.5 * Gauss::weights()[k / 2]) : -infinity);
        }
    }

    std::vector<double> points, log_fine, log_coarse;
};

}  // namespace

Tensor as_first_axis(std::span<const double> numbers, int rank) {
    Shape shape{numbers.size()};
    for (int axis = 0; axis < rank; ++axis) shape.push_back(1);
    return tensor(numbers, shape, f64);
}

Tensor log_integral(const char* owner, FunctionRef<Tensor(const Tensor&)> log_f, const Tensor& wanted) {
    // A function whose own rounding is above the aim uses up the panels, and is then held to the looser limit.
    constexpr double aim = 1e-12, limit = 1e-7;
    constexpr std::size_t max_panels = 200;
    static const KronrodRule rule;
    const int rank = wanted.rank();

    std::vector<std::pair<double, double>> panels;  // Where each starts, and its width.
    std::vector<Tensor> fine, coarse;
    const auto add_panel = [&](double start, double width) {
        const Tensor heights = log_f(start + width * as_first_axis(rule.points, rank)) + std::log(width);
        panels.emplace_back(start, width);
        fine.push_back(logsumexp(heights + as_first_axis(rule.log_fine, rank), 0));
        coarse.push_back(logsumexp(stop_gradient(heights) + as_first_axis(rule.log_coarse, rank), 0));
    };
    add_panel(0, 1);
    for (;;) {
        const Tensor parts = stack(fine), areas = stop_gradient(parts), total = logsumexp(areas, 0);
        const Tensor errors = where(wanted & isfinite(total), abs(exp(areas - total) - exp(stack(coarse) - total)), 0);
        const Tensor error = sum(errors, 0);
        const bool exhausted = panels.size() == max_panels;
        if (!any_true(error > (exhausted ? limit : aim) + 1e-15 * abs(total))) return logsumexp(parts, 0);
        if (exhausted) {
            throw InvalidParameter(fmt::format(
                "{}: expected a density that can be integrated between the bounds, got an error of {:.1g}; widen them",
                owner, max(error)));
        }
        const Index worst = argmax(errors) / wanted.size();
        const auto [start, width] = panels[worst];
        panels.erase(panels.begin() + worst);
        fine.erase(fine.begin() + worst);
        coarse.erase(coarse.begin() + worst);
        add_panel(start, width / 2);
        add_panel(start + width / 2, width / 2);
    }
}

}  // namespace ebb::detail
