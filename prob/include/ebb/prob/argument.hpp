#pragma once

#include <limits>
#include <optional>

#include "ebb/core/param.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {

/// A parameter or a bound has a value that its distribution does not allow. Samplers take it as a rejection.
class InvalidParameter : public Error {
public:
    using Error::Error;
};

namespace detail {

/// The `Param` that a distribution's parameter was read or computed from, if any. A distribution keeps the values that
/// it was made with, so in a later gradient call it would give that `Param` no gradient.
class ParamSource {
public:
    ParamSource() = default;
    explicit ParamSource(const Param& given) : origin_(static_cast<std::uint32_t>(cell_of(given).origin())) {}
    explicit ParamSource(const Tensor& given)
        : origin_(is_origin(id_of(given)) && is_outside_calls() ? static_cast<std::uint32_t>(id_of(given)) : 0) {}

    /// Throws if a running call differentiates the `Param`, and does not track `kept`, the distribution's copy.
    [[gnu::always_inline]] void require_current(const Tensor& kept) const {
        if (origin_ != 0) [[unlikely]] {
            require_current(origin_, id_of(kept));
        }
    }

private:
    static void require_current(Id origin, Id kept);

    std::uint32_t origin_ = 0;  ///< Origins fit, and so an `Argument` is no larger for it.
};

}  // namespace detail

/// What a distribution takes for a parameter: a number, a `Real`, a `Tensor` or a `Param`.
class Argument {
public:
    Argument() : tensor_() {}
    template <std::convertible_to<Real> Number>
    [[gnu::always_inline]] Argument(const Number& number) : number_(number), tensor_() {}
    template <std::convertible_to<Tensor> Values>
    requires(!std::derived_from<std::remove_cvref_t<Values>, Param>) Argument(Values&& values)
        : tensor_(std::forward<Values>(values)), source_(tensor_), is_tensor_(true) {}
    template <std::derived_from<Param> Values>
    Argument(const Values& param) : tensor_(param), source_(static_cast<const Param&>(param)), is_tensor_(true) {}

    // All are inlined, even on the way of an exception, so that the address of a number never escapes.
    [[gnu::always_inline]] Argument(const Argument& other) noexcept
        : number_(other.number_), tensor_(other.tensor_), source_(other.source_), is_tensor_(other.is_tensor_) {}
    [[gnu::always_inline]] Argument(Argument&& other) noexcept
        : number_(other.number_),
          tensor_(std::move(other.tensor_)),
          source_(other.source_),
          is_tensor_(other.is_tensor_) {}
    Argument& operator=(Argument other) noexcept {
        tensor_ = std::move(other.tensor_);
        number_ = other.number_;
        source_ = other.source_;
        is_tensor_ = other.is_tensor_;
        return *this;
    }
    [[gnu::always_inline]] ~Argument() {
        if (is_tensor_) detail::release(&detail::storage_of(tensor_));
    }

    [[gnu::always_inline]] bool is_tensor() const { return is_tensor_; }
    /// Each is for an argument of its kind only.
    const Real& number() const { return number_; }
    [[gnu::always_inline]] const Tensor& tensor() const {
        source_.require_current(tensor_);
        return tensor_;
    }

    Shape shape() const { return is_tensor() ? tensor_.shape() : Shape{}; }

private:
    Real number_;
    union {
        Tensor tensor_;  ///< In a union, so that no destructor is called with its address.
    };
    detail::ParamSource source_;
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
    if (!allows(domain, primal(x.number()))) bad_parameter(owner, name, domain, primal(x.number()));
}

[[noreturn, gnu::cold]] void bad_bounds(const char* owner, double lower, double upper);
void require_elements_ordered(const char* owner, const Argument& lower, const Argument& upper);

/// Throws an `InvalidParameter` unless lower < upper throughout.
[[gnu::always_inline, gnu::flatten]] inline void require_ordered(const char* owner, const Argument& lower,
                                                                 const Argument& upper) {
    if (lower.is_tensor() || upper.is_tensor())
        return require_elements_ordered(owner, Argument(lower), Argument(upper));
    if (!(lower.number() < upper.number())) bad_bounds(owner, primal(lower.number()), primal(upper.number()));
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
