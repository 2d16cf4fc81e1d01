#include "support/gradient_check.hpp"

#include <limits>

#include "ebb/core.hpp"
#include "support/thresholds.hpp"

namespace ebb::testing {
namespace {

constexpr double step = 1e-6, first_tolerance = 2e-7, second_tolerance = 2e-6;

/// Up to this many elements each is moved alone; past it, all move along a few random directions.
constexpr Index most_moved_alone = 24;

using Objective = std::function<Real(const Tensor&)>;

/// The relative error against central differences of a function whose terms have about this `size`, less what their
/// rounding explains.
double error_beyond_noise(const Tensor& got, const Tensor& measured, double size) {
    const double noise = 16 * std::numeric_limits<double>::epsilon() * size / step;
    return relative_error(where(abs(got - measured) <= noise, measured, got), measured);
}

/// The error of `derivative` as the gradient of `f` at `x`.
double difference_error(const Objective& f, const Tensor& x, const Tensor& derivative, double size, Rng& rng) {
    const bool alone = x.size() <= most_moved_alone;
    const Tensor axes = alone ? eye(x.size(), f64) : randn({3, x.size()}, f64, rng);
    Tensor measured = zeros({axes.shape(0)}, f64);
    for (Index i = 0; i < axes.shape(0); ++i) {
        const Tensor move = step * reshape(row(axes, i), x.shape());
        measured[i] = (f(x + move) - f(x - move)) / (2 * step);
    }
    return error_beyond_noise(sum(axes * reshape(derivative, {x.size()}), 1), measured, size);
}

/// The op as a function of one flat vector, which holds the arguments in `mask`; the others stay constant.
struct Mix {
    Tensor flat() const {
        std::vector<Tensor> parts;
        for (std::size_t k = 0; k < arguments.size(); ++k) {
            if ((mask >> k & 1) != 0) parts.push_back(reshape(arguments[k], {arguments[k].size()}));
        }
        return concat(parts);
    }

    Tensor result(const Tensor& x) const {
        std::vector<Tensor> given;
        Index offset = 0;
        for (std::size_t k = 0; k < arguments.size(); ++k) {
            const Index size = (mask >> k & 1) != 0 ? arguments[k].size() : 0;
            given.push_back((mask >> k & 1) != 0 ? reshape(slice(x, 0, offset, offset + size), arguments[k].shape())
                                                 : cast(arguments[k], x.dtype()));
            offset += size;
        }
        return op(given);
    }

    const Op& op;
    const std::vector<Tensor>& arguments;
    unsigned mask;
};

/// Whether the gradient `dx` comes again on both sides of every threshold, from adjoints near both ends of the range.
std::string threshold_fault(const Objective& f, const Tensor& x, const Tensor& dx, const CheckOptions& options) {
    for (const DType dtype : {f32, f64}) {
        const int exponent = dtype == f32 ? 100 : 960;
        for (const detail::Thresholds* forced : {&as_if_small, &as_if_large}) {
            for (const double scale : {std::ldexp(1, -exponent), std::ldexp(1, exponent)}) {
                const auto scaled = [&](const Tensor& at) { return scale * f(at); };
                const Tensor got = under(*forced, [&] { return gradient(scaled, cast(x, dtype)); });
                const double error = relative_error(cast(got, f64) / scale, dx);
                if (error <= (dtype == f32 ? options.f32_tolerance : 1e-11)) continue;
                return fmt::format("the {} gradient is {} off for an adjoint of {}, as if the sizes were {}", dtype,
                                   error, scale, forced == &as_if_small ? "small" : "large");
            }
        }
    }
    return "";
}

std::string mix_fault(const Mix& mix, const CheckOptions& options, Rng& rng) {
    const Tensor x = mix.flat(), y = mix.result(x), weights = uniform(y.shape(), 0.5, 1.5, f64, rng);
    const auto weighted = [&](const Tensor& at) { return cast(mix.result(at), f64) * weights; };
    const Objective linear = [&](const Tensor& at) { return sum(weighted(at)); };
    const Tensor dx = gradient(linear, x);
    if (const double error = difference_error(linear, x, dx, value(norm(y)) * 1.5 + std::abs(value(linear(x))), rng);
        !(error <= first_tolerance)) {
        return fmt::format("the gradient is {} off", error);
    }
    if (const double error = relative_error(mix.result(cast(x, f32)), y); !(error <= options.f32_tolerance)) {
        return fmt::format("the f32 value is {} off", error);
    }
    if (const double error = relative_error(gradient(linear, cast(x, f32)), dx); !(error <= options.f32_tolerance)) {
        return fmt::format("the f32 gradient is {} off", error);
    }
    const Tensor direction = randn(x.shape(), f64, rng), move = step * direction;
    const auto result = [&](const Tensor& at) { return mix.result(at); };
    const Tensor change = (result(x + move) - result(x - move)) / (2 * step);
    const double largest = y.size() == 0 ? 0 : value(max(abs(y)));
    if (const double error = error_beyond_noise(jvp(result, x, direction).second, change, largest);
        !(error <= first_tolerance)) {
        return fmt::format("jvp is {} off", error);
    }
    if (std::string fault = threshold_fault(linear, x, dx, options); !fault.empty()) return fault;
    if (!options.second_order) return "";

    // The sine makes the op's adjoint depend on x, so that the rule is differentiated in that too.
    const Objective curved = [&](const Tensor& at) { return sum(sin(weighted(at) / (1 + abs(y)))); };
    const Objective slope = [&](const Tensor& at) { return sum(gradient(curved, at) * direction); };
    const auto [nested_slope, curvature] = value_and_gradient(slope, x);
    if (relative_error(full({}, nested_slope, f64), full({}, slope(x), f64)) > 1e-10) {
        return "the gradient changes when it is nested";
    }
    if (const double error =
            difference_error(slope, x, curvature, value(norm(gradient(curved, x)) * norm(direction)), rng);
        !(error <= second_tolerance)) {
        return fmt::format("the second derivative is {} off", error);
    }
    return "";
}

}  // namespace

double relative_error(const Tensor& got, const Tensor& expected) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (got.shape() != expected.shape()) return infinity;
    const std::vector<double> a = got.to_vector(), b = expected.to_vector();
    double error = 0, scale = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
        if (std::isfinite(b[i])) scale = std::max(scale, std::abs(b[i]));
        if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
        error = std::isfinite(a[i] - b[i]) ? std::max(error, std::abs(a[i] - b[i])) : infinity;
    }
    return error == 0 ? 0 : error / scale;
}

std::string gradient_fault(const Op& op, const std::vector<Shape>& shapes, const CheckOptions& options) {
    Rng rng(2718);
    std::vector<Tensor> arguments;
    std::string listed;
    for (const Shape& shape : shapes) {
        // Values that f32 holds exactly, so that both dtypes fall on the same side of every kink.
        arguments.push_back(cast(uniform(shape, options.low, options.high, f32, rng), f64));
        listed += to_string(shape);
    }
    for (unsigned mask = 1; mask < 1U << shapes.size(); ++mask) {
        const std::string fault = mix_fault({op, arguments, mask}, options, rng);
        if (!fault.empty()) return fmt::format("{} for shapes {}, tracking the arguments {:#b}", fault, listed, mask);
    }
    return "";
}

}  // namespace ebb::testing
