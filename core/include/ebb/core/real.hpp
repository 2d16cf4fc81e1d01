#pragma once

#include <compare>
#include <iosfwd>
#include <limits>
#include <utility>

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/detail/tape/recorder.hpp"

namespace ebb {

class Real;

namespace detail {

inline Real linked(double value, Link link);
inline Link link_of(const Real& x);
constexpr double primal(const Real& x);

}  // namespace detail

/// A differentiable double. Numbers convert to it; `value(x)` is the only way back to a double.
class Real {
public:
    constexpr Real() = default;
    constexpr Real(double value) : value_(value) {}
    constexpr Real(const Real&) = default;
    // Only lvalues are assigned to, so that `x[0] = 1` on a const tensor does not compile.
    constexpr Real& operator=(const Real&) & = default;

    /// As for a double, it rounds towards zero. An integer has no derivative to lose.
    template <std::integral T>
    requires(!std::same_as<T, bool>) constexpr explicit operator T() const { return static_cast<T>(value_); }

    friend constexpr bool operator==(const Real& a, const Real& b) { return a.value_ == b.value_; }
    friend constexpr std::partial_ordering operator<=>(const Real& a, const Real& b) { return a.value_ <=> b.value_; }

private:
    friend constexpr double value(const Real& x);
    friend constexpr double detail::primal(const Real& x);
    friend Real detail::linked(double value, detail::Link link);
    friend detail::Link detail::link_of(const Real& x);

    // The scale is not next to the value, or compilers pack the two into a vector and unpack them at every step.
    double value_ = 0;
    detail::Id id_ = 0;
    double scale_ = 0;
};

/// The number alone. Whatever is computed from it is a constant to the gradient.
constexpr double value(const Real& x) {
    if (!std::is_constant_evaluated()) detail::recorder.ids_read |= x.id_;
    return x.value_;
}
constexpr double value(double x) { return x; }

/// `x` as a constant.
constexpr Real stop_gradient(const Real& x) { return detail::primal(x); }

std::ostream& operator<<(std::ostream& stream, const Real& x);

namespace detail {

/// `value`, for code that takes care of the derivative itself.
constexpr double primal(const Real& x) { return x.value_; }

[[gnu::always_inline]] inline Real linked(double value, Link link) {
    Real x = value;
    x.scale_ = link.scale;
    x.id_ = link.id;
    return x;
}

[[gnu::always_inline]] inline Link link_of(const Real& x) { return {x.scale_, x.id_}; }

/// Whether `x` is tracked by a running call. Throws if that call is on another thread.
inline bool is_tracked(const Real& x) { return slot_of(link_of(x).id) != 0; }

/// Links `f(a, b)` when an operand is not first-order: dead, foreign or under a nested gradient.
/// Everything travels in registers, so that the callers' values can stay in them.
[[gnu::cold]] Attempt<Link> link_slowly(Function f, double y, double a, double a_scale, Id a_id, double b,
                                        double b_scale, Id b_id) noexcept;

/// An int is a derivative that the table of functions gives as a constant.
[[gnu::always_inline]] inline Link scaled(Link link, int derivative) {
    return {derivative == 0 ? 0 : link.scale * derivative, link.id};
}
[[gnu::always_inline]] inline Link scaled(Link link, double derivative) {
    return {math::zero_beats_nan(link.scale, derivative), link.id};
}

/// The sum of two first-order links.
[[gnu::always_inline]] inline Link joined(Link a, Link b) {
    const Id a_slot = a.id - recorder.base, b_slot = b.id - recorder.base;
    if (a_slot == b_slot) return {a.scale + b.scale, a.id};
    return {1, push_record({static_cast<Slot>(a_slot), static_cast<Slot>(b_slot), a.scale, b.scale})};
}

[[gnu::always_inline]] inline bool is_first_order_or_constant(Link link) {
    return is_first_order(link.id) || link.id == 0;
}

/// The sum of two links that are first-order or constant.
[[gnu::always_inline]] inline Link sum_of_links(Link a, Link b) { return a.id == 0 ? b : b.id == 0 ? a : joined(a, b); }

/// Whether the compiler can see that `link` is a constant's, as it can for a literal.
[[gnu::always_inline]] inline bool is_literal(Link link) { return __builtin_constant_p(link.id) && link.id == 0; }

template <Function f>
[[gnu::always_inline]] inline Real evaluate(const Real& argument) {
    const double x = primal(argument), y = Definition<f>::value(x, x);
    const Link link = link_of(argument);
    if (!is_literal(link) && is_first_order(link.id)) [[likely]] {
        return linked(y, scaled(link, Definition<f>::template partial<0>(x, x, y)));
    }
    if (link.id < first_tape_id) return linked(y, {0, link.id});
    return linked(y, link_slowly(f, y, x, link.scale, link.id, 0, 0, 0).get());
}

template <Function f>
[[gnu::always_inline]] inline Real evaluate(const Real& left, const Real& right) {
    const double a = primal(left), b = primal(right), y = Definition<f>::value(a, b);
    const Link to_a = link_of(left), to_b = link_of(right);
    const auto via_a = [&]() __attribute__((always_inline)) {
        return scaled(to_a, Definition<f>::template partial<0>(a, b, y));
    };
    const auto via_b = [&]() __attribute__((always_inline)) {
        return scaled(to_b, Definition<f>::template partial<1>(a, b, y));
    };
    if (!is_literal(to_a) && is_first_order(to_a.id)) [[likely]] {
        if (!is_literal(to_b) && is_first_order(to_b.id)) [[likely]] {
            return linked(y, joined(via_a(), via_b()));
        }
        if (to_b.id == 0) return linked(y, via_a());
    } else if (to_a.id == 0 && !is_literal(to_b) && is_first_order(to_b.id)) {
        return linked(y, via_b());
    }
    if ((to_a.id | to_b.id) < first_tape_id) return linked(y, {0, to_a.id != 0 ? to_a.id : to_b.id});
    return linked(y, link_slowly(f, y, a, to_a.scale, to_a.id, b, to_b.scale, to_b.id).get());
}

/// One exponential gives the value and both derivatives, where the table would take three.
template <>
[[gnu::always_inline]] inline Real evaluate<Function::logaddexp_2>(const Real& left, const Real& right) {
    const double a = primal(left), b = primal(right);
    const Link to_a = link_of(left), to_b = link_of(right);
    const double ratio = std::exp(-std::abs(a - b)), y = (a > b ? a : b) + std::log1p(ratio);
    if (!std::isnan(ratio) && is_first_order_or_constant(to_a) && is_first_order_or_constant(to_b)) [[likely]] {
        const double larger = 1 / (1 + ratio), smaller = ratio * larger;
        return linked(y, sum_of_links(scaled(to_a, a > b ? larger : smaller), scaled(to_b, a > b ? smaller : larger)));
    }
    const double total = a == b ? a + math::ln2 : y;  // equal infinities have no difference
    return linked(total,
                  link_slowly(Function::logaddexp_2, total, a, to_a.scale, to_a.id, b, to_b.scale, to_b.id).get());
}

}  // namespace detail

// Arithmetic, and every function of detail/functions.hpp. Those that <cmath> lacks also take plain numbers, so that
// generic code can use them.

#define EBB_REAL_OPERATOR(name, a_reads, da, b_reads, db, op)                      \
    [[gnu::always_inline]] inline Real operator op(const Real& a, const Real& b) { \
        return detail::evaluate<detail::Function::name##_2>(a, b);                 \
    }                                                                              \
    [[gnu::always_inline]] inline Real& operator op##=(Real& a, const Real& b) { return a = a op b; }
#define EBB_REAL_UNARY(name, ...) \
    [[gnu::always_inline]] inline Real name(const Real& x) { return detail::evaluate<detail::Function::name>(x); }
#define EBB_REAL_BINARY(name, ...)                                          \
    [[gnu::always_inline]] inline Real name(const Real& a, const Real& b) { \
        return detail::evaluate<detail::Function::name##_2>(a, b);          \
    }
#define EBB_NUMBER_UNARY(name, ...)                                        \
    template <std::floating_point T>                                       \
    T name(T x) {                                                          \
        return static_cast<T>(detail::math::name(static_cast<double>(x))); \
    }
#define EBB_NUMBER_BINARY(name, ...)                            \
    template <class A, class B>                                 \
    requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B> \
    double name(A a, B b) { return detail::math::name<double>(a, b); }
EBB_OPERATORS(EBB_REAL_OPERATOR)
EBB_UNARY_FUNCTIONS(EBB_REAL_UNARY)
EBB_NAMED_BINARY_FUNCTIONS(EBB_REAL_BINARY)
EBB_OWN_FUNCTIONS(EBB_NUMBER_UNARY)
EBB_OWN_BINARY_FUNCTIONS(EBB_NUMBER_BINARY)

[[gnu::always_inline]] inline Real operator-(const Real& x) { return detail::evaluate<detail::Function::negative>(x); }
inline Real operator+(const Real& x) { return x; }
inline Real& operator++(Real& x) { return x += 1; }
inline Real& operator--(Real& x) { return x -= 1; }
inline Real operator++(Real& x, int) { return std::exchange(x, x + 1); }
inline Real operator--(Real& x, int) { return std::exchange(x, x - 1); }

/// As `std::max` and `std::min`: of equals, the first. `maximum` and `minimum` share a tie, and pass on a NaN.
inline Real max(const Real& a, const Real& b) { return a < b ? b : a; }
inline Real min(const Real& a, const Real& b) { return b < a ? b : a; }

/// `a` if the condition holds, else `b`.
inline Real where(bool condition, const Real& a, const Real& b) { return condition ? a : b; }
using detail::math::where;

/// `x` held within [low, high]. On a bound the gradient goes to `x`.
inline Real clamp(const Real& x, const Real& low, const Real& high) {
    if (!(low <= high))
        detail::fail("clamp: expected low <= high, got {} and {}", detail::primal(low), detail::primal(high));
    return x < low ? low : x > high ? high : x;
}

/// As in `<cmath>`. Those that round have the derivative 0.
inline Real fabs(const Real& x) { return abs(x); }
inline Real fma(const Real& a, const Real& b, const Real& c) { return a * b + c; }
inline Real hypot(const Real& a, const Real& b, const Real& c) { return hypot(hypot(a, b), c); }
inline Real lerp(const Real& a, const Real& b, const Real& t) { return (1 - t) * a + t * b; }
inline Real ldexp(const Real& x, int exponent) {
    const int half = exponent / 2;  // 2^exponent alone may overflow where the result does not
    return x * std::ldexp(1.0, half) * std::ldexp(1.0, exponent - half);
}
inline Real scalbn(const Real& x, int exponent) { return ldexp(x, exponent); }
inline Real frexp(const Real& x, int* exponent) {
    std::frexp(detail::primal(x), exponent);
    return ldexp(x, -*exponent);
}
inline Real modf(const Real& x, Real* whole) {
    const Real fraction = x - trunc(x);
    *whole = trunc(x);
    return fraction;
}
inline Real rint(const Real& x) { return std::rint(detail::primal(x)); }
inline Real nearbyint(const Real& x) { return std::nearbyint(detail::primal(x)); }
inline long lround(const Real& x) { return std::lround(detail::primal(x)); }
inline long long llround(const Real& x) { return std::llround(detail::primal(x)); }
inline long lrint(const Real& x) { return std::lrint(detail::primal(x)); }
inline long long llrint(const Real& x) { return std::llrint(detail::primal(x)); }
inline Real remainder(const Real& a, const Real& b) {
    const double rest = std::remainder(detail::primal(a), detail::primal(b));
    const Real differentiable = a - std::round((detail::primal(a) - rest) / detail::primal(b)) * b;
    return detail::linked(rest, detail::link_of(differentiable));
}
inline bool isnan(const Real& x) { return std::isnan(detail::primal(x)); }
inline bool isinf(const Real& x) { return std::isinf(detail::primal(x)); }
inline bool isfinite(const Real& x) { return std::isfinite(detail::primal(x)); }
inline bool signbit(const Real& x) { return std::signbit(detail::primal(x)); }
inline Real fmax(const Real& a, const Real& b) { return isnan(a) ? b : isnan(b) ? a : maximum(a, b); }
inline Real fmin(const Real& a, const Real& b) { return isnan(a) ? b : isnan(b) ? a : minimum(a, b); }
inline Real fdim(const Real& a, const Real& b) { return relu(a - b); }

// The standard's operators on complex numbers deduce one type from both sides, and so take no plain number. This
// names no `std::complex`, whose header is slow to compile.
namespace detail {
template <class Complex>
concept ComplexOfReals = requires(const Complex& z) {
    { z.imag() } -> std::same_as<Real>;
    Complex(z.real(), z.imag());
    requires !requires { z.size(); };
};
}  // namespace detail

#define EBB_COMPLEX_OPERATOR(name, a_reads, da, b_reads, db, op)                             \
    template <detail::ComplexOfReals Z, class N>                                             \
    requires std::is_arithmetic_v<N> Z operator op(const Z& z, N x) { return z op Real(x); } \
    template <detail::ComplexOfReals Z, class N>                                             \
    requires std::is_arithmetic_v<N> Z operator op(N x, const Z& z) { return Real(x) op z; }
EBB_OPERATORS(EBB_COMPLEX_OPERATOR)
#undef EBB_COMPLEX_OPERATOR

namespace detail {

/// The limits of a double, as constants of type `T`.
template <class T>
struct LimitsOfDouble : std::numeric_limits<double> {
#define EBB_LIMIT(name) \
    static constexpr T name() noexcept { return std::numeric_limits<double>::name(); }
    // NOLINTBEGIN(readability-identifier-naming): the names are the standard's.
    EBB_LIMIT(min)
    EBB_LIMIT(max)
    EBB_LIMIT(lowest)
    EBB_LIMIT(epsilon)
    EBB_LIMIT(round_error)
    EBB_LIMIT(infinity)
    EBB_LIMIT(quiet_NaN)
    EBB_LIMIT(signaling_NaN)
    EBB_LIMIT(denorm_min)
    // NOLINTEND(readability-identifier-naming)
#undef EBB_LIMIT
};

}  // namespace detail

}  // namespace ebb

template <>
struct std::numeric_limits<ebb::Real> : ebb::detail::LimitsOfDouble<ebb::Real> {};

/// Takes a double's format, as in "{:.3f}".
template <>
struct fmt::formatter<ebb::Real> : fmt::formatter<double> {
    // The usual case is compiled in the library, since a file that instantiates it takes seconds longer to build.
    fmt::format_context::iterator format(const ebb::Real& x, fmt::format_context& context) const;

    template <class Context>
    auto format(const ebb::Real& x, Context& context) const {
        return fmt::formatter<double>::format(ebb::detail::primal(x), context);
    }
};
