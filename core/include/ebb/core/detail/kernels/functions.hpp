#pragma once

// The table of elementwise functions as code: a function on plain numbers, a `Function` and a `Definition` for each
// line.

#include <array>
#include <cmath>
#include <concepts>
#include <numbers>
#include <utility>

#include "ebb/core/detail/kernels/function_table.hpp"

/// Other number types bring their own overloads by argument-dependent lookup.
namespace ebb::detail::math {

using std::numbers::inv_sqrtpi, std::numbers::ln2, std::numbers::log10e, std::numbers::log2e, std::numbers::sqrt2;
inline constexpr double selu_gain = 1.0507009873554805, selu_floor = 1.7580993408473769;
inline constexpr double gelu_linear = 2 * sqrt2 * inv_sqrtpi, gelu_cubic = 0.044715 * gelu_linear;

/// A number that carries no derivative: a float, a double or a SIMD vector of them.
template <class T>
concept Plain = std::floating_point<T> || requires {
    T::lanes;
};

#define EBB_FROM_STD(name, ...) using std::name;
EBB_CMATH_FUNCTIONS(EBB_FROM_STD)
EBB_CMATH_BINARY_FUNCTIONS(EBB_FROM_STD)
using std::rint;

// The entries and the helpers below use one another. These are the entries that a helper, or an earlier entry, needs.
template <Plain T>
T sigmoid(T x);
template <Plain T>
T softplus(T x);
template <Plain T>
T relu(T x);
template <Plain T>
T strong_product(T a, T b);

inline double where(bool condition, double a, double b) { return condition ? a : b; }

/// 1 in the type of `x`. A type that is not made from a number brings its own.
template <std::constructible_from<int> T>
T one(const T&) {
    return T(1);
}

double polygamma_of(double order, double x);
[[gnu::always_inline]] inline double digamma_of(double x) { return polygamma_of(0, x); }

/// `std::lgamma` writes its sign to a global, which would race between threads.
[[gnu::always_inline]] inline double log_gamma(double x) {
    int ignored_sign = 0;
    return ::lgamma_r(x, &ignored_sign);
}

[[gnu::always_inline]] inline double zero_beats_nan(double a, double b) {
    const double product = a * b;
    if (std::isnan(product)) [[unlikely]] {
        // Put this way, it all folds away if either factor is an ordinary constant.
        if ((a == 0 && !std::isfinite(b)) || (b == 0 && !std::isfinite(a))) return 0;
    }
    return product;
}

template <class T>
T strong_quotient(const T& a, const T& b) {
    return where(b == 0, 0, a / b);
}

/// The sigmoid of `x` from `e` = exp(-|x|), which never overflows.
template <class T>
T logistic(const T& x, const T& e) {
    return where(x < 0, e, 1) / (1 + e);
}

template <class T>
T selu_value(const T& x) {
    return where(x <= 0, selu_floor * expm1(x), selu_gain * x);
}

template <class T>
T normal_cdf(const T& x) {
    return 0.5 * erfc(x * (-0.5 * sqrt2));
}

template <class T>
T normal_density(const T& x) {
    return exp(-0.5 * x * x) * (inv_sqrtpi / sqrt2);
}

template <class T>
T gelu_derivative(const T& x) {
    return normal_cdf(x) + strong_product(x, normal_density(x));
}

/// (1 + tanh(u)) / 2 is the sigmoid of 2 u, which keeps its accuracy in the lower tail. This is that 2 u.
template <class T>
T gelu_logit(const T& x) {
    return x * (gelu_linear + gelu_cubic * x * x);
}

template <class T>
T gelu_tanh_derivative(const T& x, const T& logit) {
    const T gate = sigmoid(logit);
    return gate + strong_product(x * (gelu_linear + 3 * gelu_cubic * x * x), gate * sigmoid(-logit));
}

template <class T>
T hard_swish_value(const T& x) {
    return where(x <= -3, 0, where(x >= 3, x, x * (x + 3) / 6));
}

template <class T>
T mish_gate(const T& x) {
    return tanh(softplus(x));
}

template <class T>
T mish_derivative(const T& x, const T& gate) {
    return gate + strong_product(x, (1 - gate * gate) * sigmoid(x));
}

template <class T>
T share_above(const T& a, const T& b) {
    return where(a == b, 0.5, where(a > b, one(a), 0));
}

/// log(exp(a) + exp(b)). Equal infinities have no difference.
template <class T>
T log_of_exps(const T& a, const T& b) {
    return where(a == b, a + ln2, where(a > b, a, b) + log1p(exp(-abs(a - b))));
}

/// exp(a) / (exp(a) + exp(b)). Like `logsumexp`, it gives -inf no share even beside another.
template <class T>
T exp_share(const T& a, const T& b) {
    const auto infinite_tie = where(a == b, abs(a), 0) == HUGE_VAL;
    return sigmoid(where(infinite_tie, where(a < 0, a, 0), a) - where(infinite_tie, 0, b));
}

#define EBB_PLAIN_BINARY(name, a_reads, da, b_reads, db, value) \
    template <Plain T>                                          \
    [[gnu::always_inline]] inline T name(T a, T b) {            \
        return static_cast<T>(value);                           \
    }
#define EBB_PLAIN_UNARY(name, reads, derivative, value) \
    template <Plain T>                                  \
    [[gnu::always_inline]] inline T name(T x) {         \
        return static_cast<T>(value);                   \
    }
EBB_OWN_BINARY_FUNCTIONS(EBB_PLAIN_BINARY)
EBB_OWN_FUNCTIONS(EBB_PLAIN_UNARY)

/// Numbers the entries: `Function::exp`, and `Function::pow_2` for those of two arguments.
#define EBB_UNARY_NAME(name, ...) name,
#define EBB_BINARY_NAME(name, ...) name##_2,
enum class Function : unsigned char { EBB_UNARY_FUNCTIONS(EBB_UNARY_NAME) EBB_BINARY_FUNCTIONS(EBB_BINARY_NAME) count };

/// Which of its operands and its value a derivative reads. A single argument counts as `a`.
struct Reads {
    bool a = false, b = false, y = false;
};

namespace reading {
inline constexpr Reads none, x{.a = true}, a = x, b{.b = true}, y{.y = true}, ab{.a = true, .b = true},
                                           ay{.a = true, .y = true}, xy = ay, by{.b = true, .y = true},
                                           aby{true, true, true};
}

/// `T` if it is read, and else a type that takes it and can do nothing.
struct Unread {
    [[gnu::always_inline]] constexpr Unread(const auto&) {}
};
template <bool read, class T>
using ReadAs = std::conditional_t<read, const T&, Unread>;

/// An entry as code: `value(a, b)`, and `partial<k>(a, b, y)`, its derivative in operand k. With one argument, `b` is
/// ignored. A constant derivative comes back as an int.
template <Function>
struct Definition;

#define EBB_PARTIAL(operand, first, read, expression)                                                          \
    template <int k, class T>                                                                                  \
    requires(k == operand) [[gnu::always_inline]] static constexpr auto partial(const T& left, const T& right, \
                                                                                const T& result) {             \
        [[maybe_unused]] ReadAs<reading::read.a, T> first = left;                                              \
        [[maybe_unused]] ReadAs<reading::read.b, T> b = right;                                                 \
        [[maybe_unused]] ReadAs<reading::read.y, T> y = result;                                                \
        return expression;                                                                                     \
    }
#define EBB_FIRST(first, ...) first
#define EBB_UNARY_DEFINITION(function, read, ...)                        \
    template <>                                                          \
    struct Definition<Function::function> {                              \
        static constexpr const char* name = #function;                   \
        static constexpr std::array reads{reading::read};                \
        template <class T>                                               \
        [[gnu::always_inline]] static auto value(const T& x, const T&) { \
            return function(x);                                          \
        }                                                                \
        EBB_PARTIAL(0, x, read, EBB_FIRST(__VA_ARGS__, ))                \
    };
#define EBB_DEFINITION_OF_TWO(function, result, a_read, da, b_read, db)      \
    template <>                                                              \
    struct Definition<Function::function##_2> {                              \
        static constexpr const char* name = #function;                       \
        static constexpr std::array reads{reading::a_read, reading::b_read}; \
        template <class T>                                                   \
        [[gnu::always_inline]] static auto value(const T& a, const T& b) {   \
            return result;                                                   \
        }                                                                    \
        EBB_PARTIAL(0, a, a_read, da)                                        \
        EBB_PARTIAL(1, a, b_read, db)                                        \
    };
#define EBB_BINARY_DEFINITION(function, a_read, da, b_read, ...) \
    EBB_DEFINITION_OF_TWO(function, function(a, b), a_read, da, b_read, EBB_FIRST(__VA_ARGS__, ))
#define EBB_OPERATOR_DEFINITION(function, a_read, da, b_read, db, op) \
    EBB_DEFINITION_OF_TWO(function, a op b, a_read, da, b_read, db)
EBB_UNARY_FUNCTIONS(EBB_UNARY_DEFINITION)
EBB_NAMED_BINARY_FUNCTIONS(EBB_BINARY_DEFINITION)
EBB_OPERATORS(EBB_OPERATOR_DEFINITION)

template <Function f>
inline constexpr int operand_count = Definition<f>::reads.size();

/// An array of `make<f>()` for every function, in order.
template <class Make>
constexpr auto for_every_function(Make make) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) {
        return std::array{make.template operator()<static_cast<Function>(i)>()...};
    }
    (std::make_index_sequence<static_cast<std::size_t>(Function::count)>{});
}

}  // namespace ebb::detail::math

namespace ebb::detail {
using math::for_every_function, math::Function, math::operand_count, math::Reads, math::Definition;
}
