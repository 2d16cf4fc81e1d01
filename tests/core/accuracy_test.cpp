// The vectorised functions against libm in long double: over every exponent, in the tails, and at the special values.

#include <limits>
#include <numbers>

#include "ebb/core/create.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/random.hpp"
#include "ebb/core/reduce.hpp"
#include "support/catch.hpp"

namespace {

using ebb::Tensor;
using Exact = long double;
constexpr Exact infinity = std::numeric_limits<Exact>::infinity();

template <class T>
std::vector<T> special_values() {
    using Limits = std::numeric_limits<T>;
    std::vector<T> values{Limits::quiet_NaN()};
    // The last two are among the nearest that a float and a double come to a multiple of pi / 2.
    for (const T size : {T{0}, T{0.5}, T{1}, T{1.5}, T{2}, T{3}, T{8}, Limits::denorm_min(), Limits::min(),
                         Limits::max(), Limits::infinity(), T(252.898208618164), T(45.553093477052)}) {
        values.insert(values.end(), {size, -size});
    }
    return values;
}

/// Each vector's lanes mix the ranges, so that a rare path meets ordinary neighbours.
template <class T>
std::vector<T> sweep(std::uint64_t seed) {
    using Limits = std::numeric_limits<T>;
    const double overflow = std::log(Limits::max()), octaves = Limits::max_exponent + Limits::digits;
    ebb::Rng rng(seed);
    std::vector<T> values = special_values<T>();
    for (int i = 0; i < 1500; ++i) {
        const auto u = [&] { return rng.uniform(); };
        for (const double size :
             {u(), 4 * u(), 1.5 * std::sqrt(overflow) * u(), 1.2 * overflow * u(), std::exp2(octaves * (2 * u() - 1)),
              std::exp2(50 * u() - 25), 1 + (u() - 0.5) * std::exp2(-20 * u()), std::round(std::exp2(24 * u())) / 2,
              std::round(std::exp2(21 * u())) * std::numbers::pi / 2}) {
            values.push_back(static_cast<T>(rng.below(2) == 0 ? size : -size));
        }
    }
    return values;
}

/// In units of the last place of `exact`, or of `floor` if that is larger. Special values must be the very same.
template <class T>
double ulp_error(T got, Exact exact, Exact floor) {
    const auto rounded = static_cast<T>(exact);
    if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) == std::isnan(exact) ? 0 : INFINITY;
    if (std::isinf(rounded)) return got == rounded ? 0 : INFINITY;
    if (exact == 0 && floor == 0) return got == 0 && std::signbit(got) == std::signbit(exact) ? 0 : INFINITY;
    const Exact size = std::max({std::abs(exact), floor, Exact{std::numeric_limits<T>::min()}});
    return static_cast<double>(std::abs(got - exact) /
                               std::ldexp(Exact{std::numeric_limits<T>::epsilon()}, std::ilogb(size)));
}

struct Case {
    const char* name;
    Tensor (*function)(const Tensor&, const Tensor&);
    Exact (*exact)(Exact, Exact);
    double ulp;
    /// x times a factor that has become subnormal is as coarse as x times the smallest normal number.
    bool is_product = false;
};

template <class T>
void check(const Case& tested) {
    if (std::numeric_limits<Exact>::digits == std::numeric_limits<T>::digits) return;  // No finer reference.
    static const auto arguments = [] {
        std::array lists{sweep<T>(1), sweep<T>(2)};
        for (const T a : special_values<T>()) {
            for (const T b : special_values<T>()) {
                lists[0].push_back(a);
                lists[1].push_back(b);
            }
        }
        return lists;
    }();
    const std::vector<T>&a = arguments[0], &b = arguments[1];
    constexpr ebb::DType dtype = ebb::detail::dtype_of<T>;
    const Tensor result = tested.function(ebb::tensor(a, dtype), ebb::tensor(b, dtype));

    double worst = 0;
    std::size_t at = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
        const Exact floor = tested.is_product ? std::fmin(std::abs(a[i]) + 1, 1000) * std::numeric_limits<T>::min() : 0;
        const double error = ulp_error(result.data<T>()[i], tested.exact(a[i], b[i]), floor);
        if (error > worst) worst = error, at = i;
    }
    INFO(fmt::format("{}({}, {}) in {} gave {}", tested.name, a[at], b[at], dtype, result.data<T>()[at]));
    CHECK(worst <= tested.ulp);
}

void check_all(std::initializer_list<Case> cases) {
    for (const Case& tested : cases) {
        check<float>(tested);
        check<double>(tested);
    }
}

Exact sigmoid(Exact x) { return 1 / (1 + std::exp(-x)); }
Exact softplus(Exact x) { return std::fmax(x, Exact{0}) + std::log1p(std::exp(-std::abs(x))); }
Exact normal_cdf(Exact x) { return std::erfc(-x / std::numbers::sqrt2_v<Exact>) / 2; }
Exact gated(Exact x, Exact gate) { return x == -infinity ? 0 : x * gate; }
Exact log_gamma(Exact x) {
    int sign = 0;
    return ::lgammal_r(x, &sign);
}

}  // namespace

#define UNARY(name, exact, ...)                                                                                      \
    Case {                                                                                                           \
#name, [](const Tensor& x, const Tensor&) { return ebb::name(x); }, [](Exact x,                              \
                                                                               Exact) { return exact; }, __VA_ARGS__ \
    }
#define LIBM(name, ulp) UNARY(name, std::name(x), ulp)
#define BINARY(name, ulp)                                                                                             \
    Case {                                                                                                            \
#name, [](const Tensor& a,                                                                                    \
                  const Tensor& b) { return ebb::name(a, b); }, [](Exact a, Exact b) { return std::name(a, b); }, ulp \
    }

TEST_CASE("exponentials, logarithms and hyperbolic functions are within a few ulp") {
    check_all({LIBM(exp, 1.5), LIBM(exp2, 1.5), LIBM(expm1, 2.5), LIBM(log, 2), LIBM(log1p, 2), LIBM(log2, 2.5),
               LIBM(log10, 3), LIBM(tanh, 3), LIBM(sinh, 3), LIBM(cosh, 2), LIBM(asinh, 3), LIBM(acosh, 3),
               LIBM(atanh, 3), BINARY(pow, 1), BINARY(hypot, 1.5)});
}

TEST_CASE("trigonometric functions are within a few ulp, near their zeros and for huge angles too") {
    check_all(
        {LIBM(sin, 2.5), LIBM(cos, 2.5), LIBM(tan, 4), LIBM(asin, 3), LIBM(acos, 2), LIBM(atan, 3), BINARY(atan2, 3)});
}

TEST_CASE("the error and gamma functions keep their relative accuracy in the tails") {
    check_all({LIBM(erf, 2), LIBM(erfc, 5), UNARY(lgamma, log_gamma(x), 5)});
    check<float>({"tgamma", [](const Tensor& x, const Tensor&) { return tgamma(abs(x)); },
                  [](Exact x, Exact) { return std::tgamma(std::abs(x)); }, 1});
}

TEST_CASE("rounding is exact") {
    check_all({LIBM(floor, 0), LIBM(ceil, 0), LIBM(round, 0), LIBM(trunc, 0), LIBM(abs, 0), LIBM(sqrt, 0.5)});
}

TEST_CASE("a remainder is exact, also where the quotient rounds up to a whole number") {
    check_all({BINARY(fmod, 0)});
    ebb::Rng rng(3);
    for (const ebb::DType dtype : {ebb::f32, ebb::f64}) {
        const Tensor b = ebb::randn({4000}, dtype, rng), a = b * round(exp2(22 * ebb::uniform({4000}, dtype, rng)));
        const std::vector<double> x = a.to_vector(), y = b.to_vector();
        std::vector<double> exact(x.size());
        for (std::size_t i = 0; i < x.size(); ++i) exact[i] = std::fmod(x[i], y[i]);
        CHECK(fmod(a, b).to_vector() == exact);
    }
}

TEST_CASE("activations are accurate in their tails, at the infinities, and pass a NaN on") {
    constexpr Exact gain = 1.0507009873554804934193349852946L, alpha = 1.6732632423543772848170429916717L;
    check_all({UNARY(sigmoid, sigmoid(x), 3), UNARY(softplus, softplus(x), 3), UNARY(elu, x > 0 ? x : std::expm1(x), 2),
               UNARY(selu, gain * (x > 0 ? x : alpha * std::expm1(x)), 3),
               UNARY(gelu, gated(x, normal_cdf(x)), 6, true), UNARY(silu, gated(x, sigmoid(x)), 4, true),
               UNARY(mish, gated(x, std::tanh(softplus(x))), 4, true)});
}

TEST_CASE("the slopes of activations have the right limits and tails") {
    using Activation = Tensor (*)(const Tensor&);
    const ebb::DType dtype = GENERATE(ebb::f32, ebb::f64);
    const auto slopes = [&](Activation f, const Tensor& at) {
        return ebb::gradient([&](const Tensor& x) { return sum(f(x)); }, cast(at, dtype)).to_vector();
    };
    const Tensor ends = ebb::tensor({-INFINITY, -1e30, 1e30, INFINITY});
    for (const Activation f :
         std::initializer_list<Activation>{ebb::softplus, ebb::elu, ebb::gelu, ebb::silu, ebb::mish}) {
        CHECK(slopes(f, ends) == std::vector<double>{0, 0, 1, 1});
    }
    // elu is not among these: at a NaN it has the slope of its positive side, as relu does.
    for (const Activation f : std::initializer_list<Activation>{ebb::softplus, ebb::gelu, ebb::silu, ebb::mish}) {
        CHECK(std::isnan(slopes(f, ebb::tensor({NAN}))[0]));
    }
    const auto near = [](Exact exact) { return WithinRel(static_cast<double>(exact), 1e-6); };
    CHECK_THAT(slopes(ebb::softplus, ebb::tensor({-60}))[0], near(sigmoid(-60)));
    CHECK_THAT(slopes(ebb::silu, ebb::tensor({-60}))[0], near(-59 * sigmoid(-60)));
    CHECK_THAT(slopes(ebb::mish, ebb::tensor({-60}))[0], near(-59 * sigmoid(-60)));
    const Exact density = std::exp(-72.0L) / std::sqrt(2 * std::numbers::pi_v<Exact>);
    CHECK_THAT(slopes(ebb::gelu, ebb::tensor({-12}))[0], near(normal_cdf(-12) - 12 * density));
}

TEST_CASE("whole powers and their logarithms are exact") {
    const ebb::DType dtype = GENERATE(ebb::f32, ebb::f64);
    const Tensor n = ebb::arange(11, dtype),
                 tens = ebb::tensor({1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10}, dtype);
    CHECK(all_true(log10(tens) == n));
    CHECK(all_true(pow(10, n) == tens));
    CHECK(all_true(log2(exp2(n - 5)) == n - 5));
    CHECK(all_true(pow(n - 5, 3) == (n - 5) * (n - 5) * (n - 5)));
}

TEST_CASE("lgamma leaves libm's global sign alone") {
    signgam = 7;
    CHECK_THAT(value(ebb::lgamma(ebb::Real(-0.5))), WithinRel(1.2655121234846454, 1e-15));
    CHECK_THAT(value(lgamma(ebb::tensor({-0.5}, ebb::f64))), WithinRel(1.2655121234846454, 1e-15));
    CHECK(signgam == 7);
}
