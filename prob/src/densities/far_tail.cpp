#include "densities/far_tail.hpp"

#include "densities/quadrature.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/math.hpp"
#include "ebb/prob/argument.hpp"

namespace ebb::detail {
namespace {

/// How much the steepness may change over the part of a tail that holds its probability.
constexpr double steepness_drift = 0.1;

}  // namespace

/// How fast the log-density falls outwards.
Tensor FarTail::steepness(const Tensor& x) const {
    const Tensor each = broadcast_to(x, broadcast_shapes("Truncated", x.shape(), direction_.shape()));
    return -direction_ * gradient([&](const Tensor& at) { return sum(log_density_(at)); }, each);
}

/// How far it falls over a short distance, by Gauss's rule of three points.
Tensor FarTail::fall(const Tensor& start, const Tensor& distance) const {
    const double offset = std::sqrt(0.15);
    const std::array points{0.5 - offset, 0.5, 0.5 + offset}, weights{5.0 / 18, 8.0 / 18, 5.0 / 18};
    const int rank = distance.rank();
    const Tensor along = start + as_first_axis(points, rank) * (direction_ * distance);
    return distance * sum(as_first_axis(weights, rank) * steepness(along), 0);
}

/// The distance to `end`, or to where the density has fallen to nothing.
Tensor FarTail::reach(const Tensor& start, const Tensor& end) const {
    const Tensor width = direction_ * (end - start), enough = 50 / stop_gradient(steepness(start));
    return where(width < enough, width, enough);
}

bool FarTail::is_steep(const Tensor& start, const Tensor& end) const {
    const Tensor first = steepness(start), last = steepness(start + 0.99 * direction_ * reach(start, end));
    return all_true((!wanted_) | ((first > 0) & (abs(last / first - 1) < steepness_drift)));
}

Tensor FarTail::log_ratio(const Tensor& start, const Tensor& x) const {
    const Tensor distance = direction_ * (x - start), height = log_density_(start);
    const Tensor difference = log_density_(broadcast_to(x, distance.shape())) - height;
    return where(abs(difference) > 1e-4 * abs(height), difference, -fall(start, distance));
}

Tensor FarTail::log_mass(const Tensor& start, const Tensor& end) const {
    const Tensor width = reach(start, end), some = (direction_ * (end - start) > 0) & (width > 0);
    const auto log_height = [&](const Tensor& t) { return -fall(start, t * width); };
    return where(some, log(width) + log_integral("Truncated", log_height, wanted_ & some), -infinity);
}

/// By rejection from an exponential distribution that falls a little more slowly.
Tensor FarTail::sample(const Tensor& start, const Tensor& end, const Shape& size, Rng& rng) const {
    const Tensor rate = (1 - steepness_drift) * steepness(start), cut = expm1(-rate * reach(start, end));
    Tensor distances = zeros(size, f64), pending = broadcast_to(wanted_, size);
    while (any_true(pending)) {
        const Tensor proposed = -log1p(uniform(size, f64, rng) * cut) / rate;
        distances = where(pending, proposed, distances);
        pending = pending & (log(uniform(size, f64, rng)) > rate * proposed - fall(start, proposed));
    }
    return start + direction_ * distances;
}

}  // namespace ebb::detail
