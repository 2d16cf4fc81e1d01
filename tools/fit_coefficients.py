"""Fits the polynomials of ebb's vectorised functions.

    python tools/fit_coefficients.py > core/include/ebb/core/detail/kernels/simd/coefficients.hpp

Each polynomial minimises the largest relative error that it causes in the function built on it.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.dps = 60

Number = Any  # mpmath has no type hints.
Curve = Callable[[Number], Number]


@dataclass(frozen=True)
class Fit:
    """P approximates `exact` on `interval`; an error e in P(x) is a relative error of e weight(x)."""

    name: str
    meaning: str
    exact: Curve
    weight: Curve
    interval: tuple[float, float]
    terms: dict[str, int]


def odd_series(name: str, function: Curve, reach: float, terms: dict[str, int]) -> Fit:
    """The fit of an odd function whose slope at zero is 1."""
    return Fit(
        name,
        f"{name}(x) = x + x^3 P(x^2) for |x| <= {reach:.3g}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, reach**2),
        terms,
    )


def scaled_erfc(q: Number) -> Number:
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def stirling_remainder(x: Number) -> Number:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


FITS = [
    Fit(
        "exp",
        "exp(r) = 1 + r + r^2 P(r) for |r| <= ln 2 / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        (-0.3467, 0.3468),
        {"float": 5, "double": 10},
    ),
    Fit(
        "log",
        "log(1 + f) = f + f^2 P(f) for 1 + f within a factor sqrt 2 of 1",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: abs(f**2 / mp.log1p(f)),
        (-0.293, 0.4143),
        {"float": 8},
    ),
    odd_series("atanh", mp.atanh, 0.1716, {"double": 7}),
    odd_series("sin", mp.sin, 0.9, {"float": 3, "double": 6}),
    Fit(
        "cos",
        "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.9",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        (0, 0.81),
        {"float": 4, "double": 7},
    ),
    odd_series("asin", mp.asin, 0.5, {"float": 5, "double": 12}),
    odd_series("atan", mp.atan, 1, {"float": 8, "double": 20}),
    Fit(
        "erf",
        "erf(x) = x + x P(x^2) for |x| <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        (0, 1),
        {"float": 7, "double": 12},
    ),
    Fit(
        "erfc",
        "(1 + 2 x) exp(x^2) erfc(x) = 1 + P((x - 3) / (x + 3)) for 0 <= x <= 28",
        lambda q: scaled_erfc(q) - 1,
        lambda q: 1 / scaled_erfc(q),
        (-1, 25 / 31),
        {"float": 11, "double": 24},
    ),
    Fit(
        "lgamma",
        "lgamma(2 + t) = t (t + 1) P(t) for |t| <= 1",
        lambda t: mp.loggamma(2 + t) / (t * (t + 1)),
        lambda t: t * (t + 1) / mp.loggamma(2 + t),
        (-1, 1),
        {"float": 13, "double": 28},
    ),
    Fit(
        "stirling",
        "lgamma(x) = (x - 1/2) log x - x + log(2 pi) / 2 + P(1 / x^2) / x for x >= 8",
        lambda z: stirling_remainder(1 / mp.sqrt(z)) / mp.sqrt(z),
        lambda z: mp.sqrt(z) / mp.loggamma(1 / mp.sqrt(z)),
        (0, 1 / 64),
        {"float": 2, "double": 6},
    ),
]


def alternating_peaks(errors: list[Number], count: int) -> list[int]:
    """The position of the largest error in each run of one sign, less the smaller ends."""
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(fit: Fit, terms: int) -> tuple[list[Number], Number]:
    """Remez's exchange on a grid: the coefficients, lowest first, and their largest relative error."""
    step = 16
    low, high = fit.interval
    size = step * (terms + 1)
    grid = [low + (high - low) * (1 - mp.cospi(mp.mpf(i + 0.5) / size)) / 2 for i in range(size)]
    points = [(x, fit.exact(x), fit.weight(x)) for x in grid]
    peaks = list(range(step // 2, size, step))
    while True:
        chosen = [points[i] for i in peaks]
        rows = [[x**k for k in range(terms)] + [(-1) ** i / w] for i, (x, _, w) in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in chosen])
        errors = [(mp.fdot(coefficients, (x**k for k in range(terms))) - y) * w for x, y, w in points]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return coefficients, worst
        peaks = alternating_peaks(errors, terms + 1)


def declaration(fit: Fit) -> str:
    lines = [f"/// {fit.meaning}.", "template <class T>", f"inline constexpr auto {fit.name}_terms = nullptr;"]
    for precision, terms in fit.terms.items():
        coefficients, error = minimax(fit, terms)
        digits = 9 if precision == "float" else 17
        numbers = ", ".join(f"{float(c):.{digits - 1}e}" for c in coefficients)
        lines += [
            f"template <>  // Relative error {float(error):.1e}.",
            f"inline constexpr std::array {fit.name}_terms<{precision}>{{",
            textwrap.fill(numbers + "};", 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False),
        ]
    return "\n".join(lines)


def main() -> None:
    print("#pragma once\n\n// Written by tools/fit_coefficients.py: edit that, not this.\n\n#include <array>\n")
    print("// clang-format off\nnamespace ebb::detail::EBB_SET::simd {\n")
    print("\n\n".join(map(declaration, FITS)))
    print("\n}  // namespace ebb::detail::EBB_SET::simd\n// clang-format on")


if __name__ == "__main__":
    main()
