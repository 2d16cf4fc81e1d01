#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "ebb/prob/continuous.hpp"
#include "kernels/families.hpp"

namespace ebb::detail {
namespace {

const char* describe(Domain domain, double x) {
    switch (domain) {
        case Domain::finite: return "finite";
        case Domain::positive: return "positive and finite";
        case Domain::divisor: return x > 0 && x < infinity ? "at least 2.3e-308" : "positive and finite";
        case Domain::non_negative: return "finite and not negative";
        case Domain::probability: return "within [0, 1]";
        case Domain::count: return "a whole number from 0 to 2^53";
        case Domain::log_odds: return "a number";
        default: return "a number below infinity";
    }
}

/// Every domain but `count` is an interval, so it holds the elements if it holds their extremes.
bool extremes_allowed(Domain domain, std::span<const double> elements) {
    const auto [low, high] = tuned<ArgumentKernels>().extremes(elements.data(), std::ssize(elements));
    return allows(domain, low) && allows(domain, high);
}

/// Whether `a` and `b` hold the same run of lengths, which an axis of length 1 has pushed out of line.
/// Shapes of one rank never are, so those are the way to ask for every pair.
bool are_misaligned(const Shape& a, const Shape& b) {
    if (a.rank() == b.rank() || broadcasts_to(a, b) || broadcasts_to(b, a)) return false;
    const auto lengths = [](const Shape& shape) {
        std::vector<Index> kept(shape.begin(), shape.end());
        std::erase(kept, 1);
        return kept;
    };
    const std::vector<Index> of_a = lengths(a), of_b = lengths(b);
    const Index shared = std::min(std::ssize(of_a), std::ssize(of_b));
    return shared > 0 && std::equal(of_a.end() - shared, of_a.end(), of_b.end() - shared);
}

}  // namespace

void ParamSource::require_current(Id origin, Id kept) {
    if (slot_of(kept) != 0 || !is_differentiated(origin)) return;
    fail(
        "a distribution was made from a Param before this gradient call, and holds the values from then, so it would "
        "give that Param no gradient. Make it inside the loss; if it is meant as a constant, make it from "
        "stop_gradient of its parameters");
}

void bad_parameter(const char* owner, const char* name, Domain domain, double x) {
    throw InvalidParameter(fmt::format("{}: expected {} to be {}, got {}", owner, name, describe(domain, x), x));
}

void require_elements(const char* owner, const char* name, Domain domain, const Tensor& x) {
    if (x.dtype() != f64) return require_elements(owner, name, domain, cast(stop_gradient(x), f64));
    const std::span<const double> elements = x.data<double>();
    if (elements.empty() || (domain != Domain::count && extremes_allowed(domain, elements))) return;
    const auto bad = std::find_if(elements.begin(), elements.end(), [&](double one) { return !allows(domain, one); });
    if (bad == elements.end()) return;
    throw InvalidParameter(fmt::format("{}: expected {} to be {}, got {} at element {} of {}", owner, name,
                                       describe(domain, *bad), *bad, bad - elements.begin(), x.shape()));
}

void bad_bounds(const char* owner, double lower, double upper) {
    throw InvalidParameter(fmt::format("{}: expected lower < upper, got {} and {}", owner, lower, upper));
}

void require_elements_ordered(const char* owner, const Argument& lower, const Argument& upper) {
    if (lower.is_tensor()) require_elements(owner, "lower", Domain::finite, lower.tensor());
    if (upper.is_tensor()) require_elements(owner, "upper", Domain::finite, upper.tensor());
    const Shape shape = broadcast_shapes(owner, lower.shape(), upper.shape());
    const Tensor lows = broadcast_to(constant(lower), shape), highs = broadcast_to(constant(upper), shape);
    const double *low = in<double>(lows), *high = in<double>(highs);
    for (Index i = 0; i < lows.size(); ++i) {
        if (!(low[i] < high[i])) bad_bounds(owner, low[i], high[i]);
    }
}

Tensor widened(const Argument& x) { return x.is_tensor() ? cast(x.tensor(), f64) : full({}, x.number(), f64); }

Tensor constant(const Argument& x) {
    return x.is_tensor() ? cast(stop_gradient(x.tensor()), f64) : full({}, value(x.number()), f64);
}

void require_derivative_of_reciprocal(const char* owner, const Argument& scale) {
    if (!(scale.is_tensor() ? is_tracked(scale.tensor()) : is_tracked(scale.number()))) return;
    const Tensor constants = constant(scale);
    if (constants.size() == 0) return;
    const auto [low, high] = tuned<ArgumentKernels>().extremes(in<double>(constants), constants.size());
    if (is_moderate_scale(low) && is_moderate_scale(high)) return;
    throw InvalidParameter(
        fmt::format("{}: expected a scale from 1e-150 to 1e150 to differentiate, got {}; give .rate instead", owner,
                    is_moderate_scale(low) ? high : low));
}

Tensor reciprocal(const char* owner, const Tensor& scale) {
    require_derivative_of_reciprocal(owner, scale);
    return 1 / cast(scale, f64);
}

void require_broadcasts(const char* owner, const Shape& parameters, const Shape& shape) {
    if (!broadcasts_to(parameters, shape)) {
        fail("{}: expected a shape that the parameters' {} broadcasts to, got {}", owner, parameters, shape);
    }
}

Shape matched_shapes(const char* owner, std::initializer_list<Shape> shapes) {
    Shape all = *shapes.begin();
    for (const Shape& shape : shapes) {
        if (!shape.empty() && shape != all) all = broadcast_shapes(owner, all, shape);
    }
    if (std::find(shapes.begin(), shapes.end(), all) != shapes.end()) return all;
    for (const Shape* a = shapes.begin(); a != shapes.end(); ++a) {
        for (const Shape* b = a + 1; b != shapes.end(); ++b) {
            if (!are_misaligned(*a, *b)) continue;
            fail(
                "{}: expected shapes that match element by element, got {} and {}, which would make {} pairs; reshape "
                "one to the other's shape, or for every pair give both as many axes, as in [n, 1] and [1, n]",
                owner, *a, *b, all);
        }
    }
    return all;
}

void require_single(const char* owner, const Shape& batch) {
    if (batch.empty()) return;
    fail("{}: expected one distribution for one draw, got a batch of shape {}; call sample(shape) for a tensor", owner,
         batch);
}

bool broadcasts_to(const Shape& from, const Shape& to) {
    if (from.rank() > to.rank()) return false;
    return std::equal(from.begin(), from.end(), to.end() - from.rank(),
                      [](Index length, Index target) { return length == target || length == 1; });
}

DType result_dtype(Arguments arguments) {
    const auto has = [&](DType dtype) {
        return std::any_of(arguments.begin(), arguments.end(),
                           [&](const Argument& one) { return one.is_tensor() && one.tensor().dtype() == dtype; });
    };
    return has(f32) && !has(f64) ? f32 : f64;
}

Shape common_shape(const char* owner, Arguments arguments) {
    Shape shape;
    for (const Argument& argument : arguments) {
        if (!argument.is_tensor()) continue;
        shape = shape.empty() ? argument.tensor().shape() : broadcast_shapes(owner, shape, argument.tensor().shape());
    }
    return shape;
}

}  // namespace ebb::detail
