// A class lies between two cutpoints, and its probability is a difference of sigmoids. That is computed as a product,
// sigmoid(above - location) sigmoid(location - below) (1 - exp(below - above)), in which nothing cancels.

#include "densities/classes.hpp"
#include "densities/first_order.hpp"
#include "densities/log_chances.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/rearrange.hpp"
#include "ebb/prob/discrete.hpp"

namespace ebb {
namespace {

constexpr const char* ordered_logistic = "OrderedLogistic";

/// For each class, the cutpoint below it, or above it. The first and the last reach to infinity.
Tensor class_floors(const Tensor& cutpoints) {
    return pad(cast(cutpoints, f64), {{1, 0}}, {.value = -detail::infinity});
}
Tensor class_ceilings(const Tensor& cutpoints) {
    return pad(cast(cutpoints, f64), {{0, 1}}, {.value = detail::infinity});
}

Tensor picked(const Tensor& table, const Tensor& positions) {
    return gather(reshape(table, {table.size()}), positions);
}

}  // namespace

OrderedLogistic::OrderedLogistic(Argument location, Tensor cutpoints)
    : location_(std::move(location)), cutpoints_(std::move(cutpoints)) {
    if (cutpoints_.rank() == 0 || cutpoints_.shape(-1) == 0) {
        detail::fail("OrderedLogistic: expected cutpoints as [..., n] with n > 0, got {}", cutpoints_.shape());
    }
    detail::require(ordered_logistic, "location", detail::Domain::finite, location_);
    detail::require(ordered_logistic, "cutpoints", detail::Domain::finite, cutpoints_);
    const Tensor constants = detail::constant(cutpoints_);
    const double* cut = detail::in<double>(constants);
    for (Index i = 1; i < constants.size(); ++i) {
        if (cut[i - 1] < cut[i] || i % constants.shape(-1) == 0) continue;
        throw InvalidParameter(
            fmt::format("OrderedLogistic: expected increasing cutpoints, got {} after {} at element {} of {}", cut[i],
                        cut[i - 1], i, constants.shape()));
    }
    shape_ = detail::broadcast_shapes(ordered_logistic, location_.shape(), detail::batch_of(cutpoints_));
}

Tensor OrderedLogistic::terms(const Tensor& x) const {
    source_.require_current(cutpoints_);
    detail::matched_shapes(ordered_logistic, {x.shape(), location_.shape(), detail::batch_of(cutpoints_)});
    const Tensor floors = class_floors(cutpoints_), ceilings = class_ceilings(cutpoints_);
    const Tensor positions = detail::positions_of(ordered_logistic, x, floors), location = detail::widened(location_);
    return picked(log(-expm1(floors - ceilings)), positions) - softplus(location - picked(ceilings, positions)) -
           softplus(picked(floors, positions) - location);
}

Real OrderedLogistic::logpdf(const Real& x) const {
    source_.require_current(cutpoints_);
    const Index last = cutpoints_.size();
    if (!shape_.empty() || location_.is_tensor() || !detail::is_class(value(x), last + 1))
        return logpdf(detail::constant(x));
    const auto label = static_cast<Index>(value(x));
    const Real& location = location_.number();
    if (label == 0) return -softplus(location - cutpoints_[0]);
    const Real below = cutpoints_[label - 1];
    if (label == last) return -softplus(below - location);
    const Real above = cutpoints_[label];
    return log(-expm1(below - above)) - softplus(location - above) - softplus(below - location);
}

Real OrderedLogistic::logpdf(const Tensor& x) const { return sum(terms(x)); }

Tensor OrderedLogistic::pointwise_logpdf(const Tensor& x) const {
    return cast(terms(x), detail::result_dtype(std::array<Argument, 3>{x, location_, cutpoints_}));
}

Real OrderedLogistic::log_tail(laws::Side side, const Real& x) const {
    detail::require_one_tail(ordered_logistic, shape_);
    return log_tail(side, detail::constant(x))();
}

Tensor OrderedLogistic::log_tail(laws::Side side, const Tensor& x) const {
    source_.require_current(cutpoints_);
    detail::matched_shapes(ordered_logistic, {x.shape(), location_.shape(), detail::batch_of(cutpoints_)});
    const Tensor at = detail::constant(x), ceilings = class_ceilings(cutpoints_);
    const Tensor labels = where(at >= 0, minimum(floor(at), static_cast<double>(cutpoints_.shape(-1))), 0);
    const Tensor reach =
        picked(ceilings, detail::positions_of(ordered_logistic, labels, ceilings)) - detail::widened(location_);
    const Tensor logits =
        where(at >= 0, where(reach == detail::infinity, detail::infinity, reach), at - detail::infinity);
    return cast(-softplus(side == laws::Side::lower ? -logits : logits),
                detail::result_dtype(std::array<Argument, 3>{x, location_, cutpoints_}));
}

double OrderedLogistic::sample(Rng& rng) const {
    detail::require_single(ordered_logistic, shape_);
    return value(sample(Shape{}, rng));
}

Tensor OrderedLogistic::sample(const Shape& size, Rng& rng) const {
    detail::require_broadcasts(ordered_logistic, shape_, size);
    const Tensor latent = Univariate<detail::families::Logistic>{location_, 1}.sample(size, rng);
    return sum(detail::constant(cutpoints_) < unsqueeze(latent, -1), -1);
}

}  // namespace ebb
