#pragma once

// Forward mode for generic scalar code. It needs no tape, and costs a few times the function for each chunk of inputs.

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "ebb/core/real.hpp"

namespace ebb {

/// A number with its derivatives along `N` directions. It has the arithmetic and the functions of `Real`, with the same
/// conventions, and compares by its value. `T` is `double`, or for higher derivatives a `Real` or another `Dual`.
/// Duals with different `Tag`s do not mix, so one derivative's directions cannot be taken for another's.
template <std::size_t N, class T = double, class Tag = void>
struct Dual {
    using Primal = T;

    T primal{};
    std::array<T, N> partials{};

    constexpr Dual() = default;
    /// A constant.
    template <std::convertible_to<T> U>
    constexpr Dual(const U& constant) : primal(static_cast<T>(constant)) {}
    constexpr Dual(const T& x, const std::array<T, N>& derivatives) : primal(x), partials(derivatives) {}

    template <std::integral Integer>
    requires(!std::same_as<Integer, bool>) constexpr explicit operator Integer() const {
        return static_cast<Integer>(primal);
    }
};

namespace detail {

template <class T>
inline constexpr bool is_dual = false;
template <std::size_t N, class T, class Tag>
inline constexpr bool is_dual<Dual<N, T, Tag>> = true;

template <class T>
concept AnyDual = is_dual<T>;

/// `Other` is the dual `D` too, or a constant to it.
template <class D, class Other>
concept Absorbs = AnyDual<D> && std::convertible_to<Other, D>;

template <class A, class B>
concept DualPair = Absorbs<A, B> || Absorbs<B, A>;

template <class A, class B>
using CommonDual = std::conditional_t<Absorbs<A, B>, A, B>;

}  // namespace detail

/// The number alone.
template <detail::AnyDual D>
constexpr double value(const D& x) {
    return value(x.primal);
}

/// `x` as a constant.
template <detail::AnyDual D>
constexpr D stop_gradient(const D& x) {
    return value(x);
}

namespace detail {

/// An operand's partials, and the derivative in it. An `int` is a function's constant derivative.
template <class D, class Derivative>
struct ChainTerm {
    const D& operand;
    Derivative derivative;

    /// Whether no product with the derivative is one of a zero and an infinity or a NaN.
    [[gnu::always_inline]] bool is_ordinary() const {
        if constexpr (std::is_same_v<Derivative, double>) {
            if (__builtin_constant_p(derivative)) return std::isnormal(derivative);
            // Without their sign, zeros and infinities are at the two ends of the range.
            return (std::bit_cast<std::uint64_t>(derivative) << 1) - 1 <
                   (std::bit_cast<std::uint64_t>(HUGE_VAL) << 1) - 1;
        } else {
            return true;
        }
    }

    /// Partial `k` by the chain rule, in which an exact zero beats an infinity or a NaN.
    template <bool ordinary>
    [[gnu::always_inline]] typename D::Primal partial(std::size_t k) const {
        if constexpr (std::is_same_v<Derivative, int>) {
            return derivative == 0 ? typename D::Primal(0) : operand.partials[k] * derivative;
        } else if constexpr (ordinary && std::is_same_v<typename D::Primal, double>) {
            return operand.partials[k] * derivative;
        } else {
            return strong_product(operand.partials[k], derivative);
        }
    }
};

template <class D, class Derivative>
ChainTerm(const D&, Derivative) -> ChainTerm<D, Derivative>;

/// The dual `y`, with the sum of the terms' partials.
template <bool ordinary, class D, class... Derivatives>
[[gnu::always_inline]] inline D sum_of_terms(const typename D::Primal& y, const ChainTerm<D, Derivatives>&... terms) {
    D result = y;
#pragma GCC unroll 32  // or at -O2 GCC would not vectorise an odd count
    for (std::size_t k = 0; k != result.partials.size(); ++k) {
        result.partials[k] = (terms.template partial<ordinary>(k) + ...);
    }
    return result;
}

template <class D, class... Derivatives>
[[gnu::noinline]] D sum_of_terms_apart(typename D::Primal y, ChainTerm<D, Derivatives>... terms) {
    return sum_of_terms<false>(y, terms...);
}

template <class D, class... Derivatives>
[[gnu::always_inline]] inline D chain_rule(const typename D::Primal& y, const ChainTerm<D, Derivatives>&... terms) {
    if ((terms.is_ordinary() && ...)) [[likely]] {
        return sum_of_terms<true>(y, terms...);
    }
    // A few partials stay in registers, if there is no call.
    if constexpr (std::tuple_size_v<decltype(D::partials)> <= 4) {
        return sum_of_terms<false>(y, terms...);
    } else {
        // The call sees only copies, or Clang would keep every dual in memory for the sake of this rare path.
        const D result = sum_of_terms_apart(y, ChainTerm{D(terms.operand), terms.derivative}...);
        return D(result);
    }
}

template <class D, class X>
[[gnu::always_inline]] inline typename D::Primal primal_in(const X& x) {
    if constexpr (std::is_same_v<X, D>) {
        return x.primal;
    } else {
        return static_cast<typename D::Primal>(x);
    }
}

template <Function f, class D>
[[gnu::always_inline]] inline D evaluate_dual(const D& x) {
    const typename D::Primal y = Definition<f>::value(x.primal, x.primal);
    return chain_rule(y, ChainTerm{x, Definition<f>::template partial<0>(x.primal, x.primal, y)});
}

/// The function `f` of `left` and `right`. A constant costs no derivative.
template <Function f, class A, class B>
[[gnu::always_inline]] inline CommonDual<A, B> evaluate_dual(const A& left, const B& right) {
    using D = CommonDual<A, B>;
    const typename D::Primal a = primal_in<D>(left), b = primal_in<D>(right), y = Definition<f>::value(a, b);
    if constexpr (!std::is_same_v<B, D>) {
        return chain_rule(y, ChainTerm{left, Definition<f>::template partial<0>(a, b, y)});
    } else if constexpr (!std::is_same_v<A, D>) {
        return chain_rule(y, ChainTerm{right, Definition<f>::template partial<1>(a, b, y)});
    } else {
        return chain_rule(y, ChainTerm{left, Definition<f>::template partial<0>(a, b, y)},
                          ChainTerm{right, Definition<f>::template partial<1>(a, b, y)});
    }
}

}  // namespace detail

#define EBB_DUAL_PAIR           \
    template <class A, class B> \
    requires detail::DualPair<A, B>

#define EBB_DUAL_UNARY(name, ...)                                \
    template <detail::AnyDual D>                                 \
    inline D name(const D& x) {                                  \
        return detail::evaluate_dual<detail::Function::name>(x); \
    }
#define EBB_DUAL_OF_TWO(name, row)                                               \
    EBB_DUAL_PAIR inline detail::CommonDual<A, B> name(const A& a, const B& b) { \
        return detail::evaluate_dual<detail::Function::row##_2>(a, b);           \
    }
#define EBB_DUAL_BINARY(name, ...) EBB_DUAL_OF_TWO(name, name)
#define EBB_DUAL_OPERATOR(name, a_reads, da, b_reads, db, op) \
    EBB_DUAL_OF_TWO(operator op, name)                        \
    template <class D, class B>                               \
    requires detail::Absorbs<D, B>                            \
    inline D& operator op##=(D& a, const B& b) { return a = a op b; }
EBB_UNARY_FUNCTIONS(EBB_DUAL_UNARY)
EBB_NAMED_BINARY_FUNCTIONS(EBB_DUAL_BINARY)
EBB_OPERATORS(EBB_DUAL_OPERATOR)

// clang-format off
/// As for a double.
template <detail::AnyDual D> D operator-(const D& x) { return negative(x); }
template <detail::AnyDual D> D operator+(const D& x) { return x; }
template <detail::AnyDual D> D& operator++(D& x) { return x += 1; }
template <detail::AnyDual D> D& operator--(D& x) { return x -= 1; }
template <detail::AnyDual D> D operator++(D& x, int) { return std::exchange(x, x + 1); }
template <detail::AnyDual D> D operator--(D& x, int) { return std::exchange(x, x - 1); }
template <detail::AnyDual D> long lround(const D& x) { return std::lround(value(x)); }
template <detail::AnyDual D> long long llround(const D& x) { return std::llround(value(x)); }
template <detail::AnyDual D> std::ostream& operator<<(std::ostream& stream, const D& x) { return stream << Real(value(x)); }
template <detail::AnyDual D> D fabs(const D& x) { return abs(x); }
template <detail::AnyDual D> bool isnan(const D& x) { return std::isnan(value(x)); }
template <detail::AnyDual D> bool isinf(const D& x) { return std::isinf(value(x)); }
template <detail::AnyDual D> bool isfinite(const D& x) { return std::isfinite(value(x)); }
template <detail::AnyDual D> bool signbit(const D& x) { return std::signbit(value(x)); }

/// Comparisons read the values alone.
EBB_DUAL_PAIR constexpr bool operator==(const A& a, const B& b) { return value(a) == value(b); }
EBB_DUAL_PAIR constexpr std::partial_ordering operator<=>(const A& a, const B& b) { return value(a) <=> value(b); }
// clang-format on

EBB_DUAL_PAIR detail::CommonDual<A, B> where(bool condition, const A& a, const B& b) {
    return condition ? detail::CommonDual<A, B>(a) : detail::CommonDual<A, B>(b);
}
EBB_DUAL_PAIR detail::CommonDual<A, B> fmax(const A& a, const B& b) {
    return where(std::isnan(value(a)), b, where(std::isnan(value(b)), a, maximum(a, b)));
}
EBB_DUAL_PAIR detail::CommonDual<A, B> fmin(const A& a, const B& b) { return -fmax(-a, -b); }
EBB_DUAL_PAIR detail::CommonDual<A, B> max(const A& a, const B& b) { return where(a < b, b, a); }
EBB_DUAL_PAIR detail::CommonDual<A, B> min(const A& a, const B& b) { return where(b < a, b, a); }
EBB_DUAL_PAIR detail::CommonDual<A, B> fdim(const A& a, const B& b) { return relu(a - b); }
#undef EBB_DUAL_PAIR

template <detail::AnyDual D>
D clamp(const D& x, const std::type_identity_t<D>& low, const std::type_identity_t<D>& high) {
    if (!(low <= high)) detail::fail("clamp: expected low <= high, got {} and {}", value(low), value(high));
    return x < low ? low : x > high ? high : x;
}

template <class A, class B, class C>
requires detail::AnyDual<A> || detail::AnyDual<B> || detail::AnyDual<C>
auto fma(const A& a, const B& b, const C& c) { return a * b + c; }

template <class A, class B, class C>
requires detail::AnyDual<A> || detail::AnyDual<B> || detail::AnyDual<C>
auto hypot(const A& a, const B& b, const C& c) {
    using D = decltype(a + b + c);
    return hypot(hypot(D(a), b), c);
}

template <detail::AnyDual D>
D ldexp(const D& x, int exponent) {
    const int half = exponent / 2;  // 2^exponent alone may overflow where the result does not
    return x * std::ldexp(1.0, half) * std::ldexp(1.0, exponent - half);
}

namespace detail {

/// What a derivative in a `T` is.
template <class T>
using Primal = std::conditional_t<std::is_arithmetic_v<T>, double, std::conditional_t<AnyDual<T>, T, Real>>;

}  // namespace detail

/// The derivative of the generic function `f` at `x`: a number, or a `Real` or a `Dual` to differentiate it further.
template <class F, class X>
detail::Primal<X> forward_gradient(F&& f, const X& x) {
    using T = detail::Primal<X>;
    using D = Dual<1, T, std::remove_cvref_t<F>>;
    return D(f(D(static_cast<T>(x), {T(1)}))).partials[0];
}

/// The gradient of `f`, which takes a `std::vector` of a generic scalar. It runs once for every `chunk` inputs.
template <std::size_t chunk = 8, class F, class X>
std::vector<detail::Primal<X>> forward_gradient(F&& f, const std::vector<X>& x) {
    static_assert(chunk > 0);
    using D = Dual<chunk, detail::Primal<X>, std::remove_cvref_t<F>>;
    std::vector<D> inputs(x.begin(), x.end());
    std::vector<detail::Primal<X>> result(x.size());
    for (std::size_t first = 0; first < x.size(); first += chunk) {
        const std::size_t count = std::min(chunk, x.size() - first);
        for (std::size_t k = 0; k < count; ++k) inputs[first + k].partials[k] = 1;
        const D y = f(std::as_const(inputs));
        std::copy_n(y.partials.begin(), count, &result[first]);
        for (std::size_t k = 0; k < count; ++k) inputs[first + k].partials[k] = 0;
    }
    return result;
}

}  // namespace ebb

template <std::size_t N, class T, class Tag>
struct std::numeric_limits<ebb::Dual<N, T, Tag>> : ebb::detail::LimitsOfDouble<ebb::Dual<N, T, Tag>> {};
