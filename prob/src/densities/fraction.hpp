#pragma once

// Continued fractions as ops on `Real`s. Their derivatives come from dual numbers, so the tape holds none of the steps.
//
// A `Fraction` has `step(m, operands)`, generic in the operands' type. If it ends early where one of them is a whole
// number, `shape` says which.

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/dual.hpp"
#include "ebb/prob/argument.hpp"

namespace ebb::detail {

/// One step of b(0) + a(1) / (b(1) + a(2) / ...).
template <class T>
struct FractionStep {
    T numerator, denominator;
};

/// How many steps settle the fraction and its derivatives, by Lentz's method.
template <class Fraction, std::size_t n>
int depth_of(const char* owner, std::array<double, n> operands) {
    constexpr int most_steps = 100'000;
    const double first = operands[0];
    if constexpr (requires { Fraction::shape; }) {  // Its derivatives do not end early.
        double& shape = operands[Fraction::shape];
        shape = shape < 1 ? 0.5 : std::round(shape) - 0.5;
    }
    double above = Fraction::step(0, operands).denominator, below = 0;
    for (int m = 1; m <= most_steps; ++m) {
        const FractionStep<double> step = Fraction::step(m, operands);
        above = step.denominator + step.numerator / above;
        below = 1 / (step.denominator + step.numerator * below);
        if (!(std::abs(above * below - 1) > 4e-16)) return m + m / 4 + 3;
    }
    throw InvalidParameter(
        fmt::format("{}: expected a shape or count up to 1e11 for a cdf so near the mode, got {}", owner, first));
}

template <class Fraction, class T, std::size_t n>
T from_the_bottom(int depth, const std::array<T, n>& operands) {
    T rest = 0;
    for (int m = depth; m > 0; --m) {
        const FractionStep<T> step = Fraction::step(m, operands);
        rest = step.numerator / (step.denominator + rest);
    }
    return Fraction::step(0, operands).denominator + rest;
}

/// The derivative of a fraction in the operand `row`.
template <class Fraction, std::size_t n>
struct FractionDerivative {
    const char* name;
    int depth;
    std::size_t row;
    double derivative;
    std::array<Real, n> operands;

    Real result(Many<Real>) const { return derivative; }
    void backward(Backward& back, const Real& dy) const {
        const auto curvatures = from_the_bottom<Fraction>(depth, seeded<n, double>(0)).partials;
        for (std::size_t k = 0; k < n; ++k) back.add(k, strong_product(dy, Real(curvatures[k].partials[0])));
    }
    void backward_in_ops(Backward& back, const Real& dy) const {
        for (std::size_t k = 0; k < n; ++k) {
            if (!back.needs(k)) continue;
            back.add(k,
                     strong_product(dy, from_the_bottom<Fraction>(depth, seeded<1, Real>(k)).partials[0].partials[0]));
        }
    }

    /// The operands, to be differentiated in `row` and then in each of `count` from `first` on.
    template <std::size_t count, class T>
    auto seeded(std::size_t first) const {
        std::array<Dual<count, Dual<1, T>>, n> duals{};
        for (std::size_t k = 0; k < n; ++k) {
            if constexpr (std::is_same_v<T, Real>) {
                duals[k].primal.primal = operands[k];
            } else {
                duals[k].primal.primal = value(operands[k]);
            }
        }
        duals[row].primal.partials[0] = 1;
        for (std::size_t k = 0; k < count; ++k) duals[first + k].partials[k] = 1;
        return duals;
    }
};

/// A number with its partials, which under a nested gradient are on the tape themselves.
template <std::size_t n>
struct Tangent {
    const char* name;
    double number;
    std::array<Real, n> partials = {};

    Real result(Many<Real>) const { return number; }
    void backward(Backward& back, const Real& dy) const {
        for (std::size_t k = 0; k < n; ++k) {
            if (back.needs(k)) back.add(k, strong_product(dy, partials[k]));
        }
    }
};

/// Throws an `InvalidParameter`, naming `owner`, if it does not settle.
template <class Fraction, std::size_t n>
Real continued_fraction(const char* owner, const std::array<Real, n>& operands) {
    std::array<double, n> numbers{};
    std::array<Dual<n>, n> duals{};
    bool tracked = false;
    for (std::size_t k = 0; k < n; ++k) {
        duals[k] = numbers[k] = value(operands[k]);
        duals[k].partials[k] = 1;
        tracked = tracked || is_tracked(operands[k]);
    }
    const int depth = depth_of<Fraction>(owner, numbers);
    if (!tracked) return from_the_bottom<Fraction>(depth, numbers);

    const Dual<n> fraction = from_the_bottom<Fraction>(depth, duals);
    const Many<Real> inputs{operands};
    Tangent<n> tangent{owner, fraction.primal};
    for (std::size_t k = 0; k < n; ++k) {
        const FractionDerivative<Fraction, n> derivative{owner, depth, k, fraction.partials[k], operands};
        tangent.partials[k] =
            is_nested() && is_tracked(operands[k]) ? apply(derivative, inputs) : derivative.derivative;
    }
    return apply(tangent, inputs);
}

}  // namespace ebb::detail
