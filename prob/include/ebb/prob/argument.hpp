#pragma once

#include <limits>
#include <optional>

#include "ebb/core/reduce.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb {

/// A parameter or a bound has a value that its distribution does not allow. Samplers take it as a rejection.
class InvalidParameter : public Error {
public:
    using Error::Error;
};

/// What a distribution takes for a parameter: a number, a `Real`, a `Tensor` or a `Param`.
class Argument {
public:
    Argument() = default;
    template <std::convertible_to<Real> Number>
    [[gnu::always_inline]] Argument(const Number& number) : number_(number) {}
    template <std::convertible_to<Tensor> Values>
    Argument(Values&& values) : tensor_(std::forward<Values>(values)), is_tensor_(true) {}

    bool is_tensor() const { return is_tensor_; }
    /// Each is for an argument of its kind only.
    const Real& number() const { return number_; }
    const Tensor& tensor() const { return tensor_; }

    Shape shape() const { return is_tensor() ? tensor().shape() : Shape{}; }

private:
    Real number_;
    Tensor tensor_;
    bool is_tensor_ = false;
};

namespace detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// The values that a parameter may take. A `divisor` is positive, with a finite reciprocal.
enum class Domain : unsigned char { finite, positive, divisor, non_negative, probability, count, log_odds, log_weight };

[[gnu::always_inline]] inline bool allows(Domain domain, double x) {
    switch (domain) {
        case Domain::finite: return std::abs(x) < infinity;
        case Domain::positive: return x > 0 && x < infinity;
        case Domain::divisor: return x >= std::numeric_limits<double>::min() && x < infinity;
        case Domain::non_negative: return x >= 0 && x < infinity;
        case Domain::probability: return x >= 0 && x <= 1;
        case Domain::count: return x >= 0 && x <= 0x1p53 && x == std::floor(x);
        case Domain::log_odds: return !std::isnan(x);
        default: return x < infinity;
    }
}

// The checks give the library copies, for the reason in univariate.hpp.

[[noreturn, gnu::cold]] void bad_parameter(const char* owner, const char* name, Domain domain, double x);
void require_elements(const char* owner, const char* name, Domain domain, const Tensor& x);

/// Throws an `InvalidParameter` that names the first value of `x` outside the domain.
[[gnu::always_inline, gnu::flatten]] inline void require(const char* owner, const char* name, Domain domain,
                                                         const Argument& x) {
    if (x.is_tensor()) return require_elements(owner, name, domain, Tensor(x.tensor()));
    if (!allows(domain, value(x.number()))) bad_parameter(owner, name, domain, value(x.number()));
}

[[noreturn, gnu::cold]] void bad_bounds(const char* owner, double lower, double upper);
void require_elements_ordered(const char* owner, const Argument& lower, const Argument& upper);

/// Throws an `InvalidParameter` unless lower < upper throughout.
[[gnu::always_inline, gnu::flatten]] inline void require_ordered(const char* owner, const Argument& lower,
                                                                 const Argument& upper) {
    if (lower.is_tensor() || upper.is_tensor())
        return require_elements_ordered(owner, Argument(lower), Argument(upper));
    if (!(lower.number() < upper.number())) bad_bounds(owner, value(lower.number()), value(upper.number()));
}

/// An `Argument` that may be left out of an options struct.
using Choice = std::optional<Argument>;

/// Throws unless `count`, the number given of some alternatives, is one.
[[gnu::always_inline]] inline void require_one_of(const char* owner, const char* alternatives, int count) {
    if (count != 1) fail("{}: expected exactly one of {}, got {} of them", owner, alternatives, int{count});
}

/// `x` as an f64 tensor, still differentiable. A number has no axes.
Tensor widened(const Argument& x);
/// The same as a constant.
Tensor constant(const Argument& x);

/// Whether broadcasting `from` against `to` gives `to`. The second form throws if not, naming `owner` and both.
bool broadcasts_to(const Shape& from, const Shape& to);
void require_broadcasts(const char* owner, const Shape& parameters, const Shape& shape);
/// The shape to which values and parameters broadcast. It throws, naming `owner`, if there is none, and where that
/// would pair every element of one with every element of another that it could match one to one, as [n, 1] and [n] do.
Shape matched_shapes(const char* owner, std::initializer_list<Shape> shapes);
/// Throws, naming `owner`, if one number is asked of a batch.
void require_single(const char* owner, const Shape& batch);

}  // namespace detail
}  // namespace ebb
