"""Derives the polynomials of Ferrule's maths.

    python tools/fit_polynomials.py | clang-format > include/ferrule/math/polynomials.h

Each is a weighted least-squares fit on Chebyshev nodes, pushed towards the minimax fit by Lawson's
reweighting. The coefficients are rounded one by one, and the later ones fitted again to make up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 100
NODES = 120
Function = Callable[[Any], Any]


@dataclass(frozen=True)
class Fit:
    """`weight` turns an error in `value` into a relative error in the final result."""

    name: str
    meaning: str
    value: Function
    weight: Function
    low: float
    high: tuple[float, float]  # For float and for double, as is `terms`, where 0 means unused.
    terms: tuple[int, int]


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def odd_tail(name: str, function: Function, high: float, terms: tuple[int, int]) -> Fit:
    value = of_root(lambda x: (function(x) - x) / x**3)
    weight = of_root(lambda x: x**3 / function(x))
    return Fit(name, f"{name}(x) = x + x^3 P(x^2)", value, weight, 0, (high, high), terms)


def scaled_erfc(t: Any) -> Any:
    x = 2 * (t + 0.5) / (0.5 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + 2)


def erfinv_terms(t: Any) -> tuple[Any, Any]:
    """`w`, and `erfinv(x) / x`."""
    w = 8 / (0.625 - t) - 8
    x = mp.sqrt(-mp.expm1(-w))
    return w, mp.erfinv(x) / x


FITS = [
    Fit(
        "exp",
        "exp(x) = 1 + x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        -0.3467,
        (0.3467, 0.3467),
        (5, 10),
    ),
    Fit(
        "log",
        "log(1 + x) = x + x^2 P(x)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        -0.293,
        (0.4143, 0.4143),
        (8, 0),
    ),
    odd_tail("atanh", mp.atanh, 0.02944, (0, 7)),
    Fit(
        "fine_atanh",
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2)",
        of_root(lambda x: (mp.atanh(x) - x - x**3 / 3) / x**5),
        lambda z: z * z,
        0,
        (0.02944, 0.02944),
        (3, 7),
    ),
    odd_tail("sin", mp.sin, 0.625, (3, 6)),
    Fit(
        "cos",
        "cos(x) = 1 + x^2 P(x^2)",
        of_root(lambda x: (mp.cos(x) - 1) / x**2),
        of_root(lambda x: x**2 / mp.cos(x)),
        0,
        (0.625, 0.625),
        (4, 6),
    ),
    odd_tail("asin", mp.asin, 0.25, (5, 12)),
    odd_tail("atan", mp.atan, 1, (8, 19)),
    Fit(
        "cbrt",
        "cbrt(x) = P(x), roughly",
        mp.cbrt,
        lambda x: 1 / mp.cbrt(x),
        0.7,
        (1.42, 1.42),
        (4, 5),
    ),
    Fit(
        "erf",
        "erf(x) = 1 - exp(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        0,
        (4, 6),
        (8, 23),
    ),
    Fit(
        "erfc",
        "erfc(x) = exp(-x^2) P(x / (x + 2) - 1 / 2) / (x + 2)",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        -0.5,
        (0.337, 0.4325),
        (10, 24),
    ),
    Fit(
        "erfinv",
        "erfinv(x) = x (sqrt(pi) / 2 + w P(5 / 8 - 8 / (w + 8))), where w = -log(1 - x^2)",
        lambda t: (erfinv_terms(t)[1] - mp.sqrt(mp.pi) / 2) / erfinv_terms(t)[0],
        lambda t: mp.fdiv(*erfinv_terms(t)),
        -0.375,
        (0.291, 0.4434),
        (13, 35),
    ),
]


def least_squares(xs: list[Any], ys: list[Any], weights: list[Any], powers: range) -> list[Any]:
    moments, sides, column = [], [], list(weights)
    for _ in range(2 * powers.stop):
        moments.append(mp.fsum(column))
        sides.append(mp.fdot(column, ys))
        column = [value * x for value, x in zip(column, xs, strict=True)]
    matrix = mp.matrix([[moments[i + j] for j in powers] for i in powers])
    return list(mp.lu_solve(matrix, mp.matrix([sides[i] for i in powers])))


def solve(fit: Fit, high: float, terms: int, digits: int) -> tuple[list[float], float]:
    """The coefficients, lowest first, and the largest error in units of 2^-digits."""
    middle, radius = mp.mpf(fit.low + high) / 2, mp.mpf(high - fit.low) / 2
    xs = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    ys, scales = [fit.value(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    weights = [scale**2 for scale in scales]
    for _ in range(6):
        trial = least_squares(xs, ys, weights, range(terms))
        for i, x in enumerate(xs):
            error = ys[i] - mp.fsum(c * x**power for power, c in enumerate(trial))
            weights[i] *= abs(error) * scales[i] * 2**digits + 1e-4
    coefficients = []
    for power in range(terms):
        exact = least_squares(xs, ys, weights, range(power, terms))[0]
        with mp.workprec(digits):
            rounded = +exact
        coefficients.append(float(rounded))
        ys = [y - rounded * x**power for x, y in zip(xs, ys, strict=True)]
    return coefficients, float(max(abs(y) * s for y, s in zip(ys, scales, strict=True)) * 2**digits)


def define(fit: Fit) -> str:
    rows = []
    for high, terms, digits in zip(fit.high, fit.terms, (24, 53), strict=True):
        if terms:
            coefficients, error = solve(fit, high, terms, digits)
            listed = ", ".join(
                f"{np.float32(c)!s}f" if digits == 24 else repr(c) for c in coefficients
            )
            note = f"// On [{fit.low}, {high}], within {error:.2g} * 2^-{digits}."
            rows.append(f"\n{note}\n{{{listed}}}")
        else:
            rows.append("{}")
    sizes = ", ".join(str(max(terms, 1)) for terms in fit.terms)
    name = fit.name.title().replace("_", "")
    return f"/// {fit.meaning}\ninline constexpr Fit<{sizes}> k{name} = {{{','.join(rows)}}};\n"


HEADER = """\
// The polynomials behind the maths. Generated by tools/fit_polynomials.py: do not edit.

#pragma once

#include "ferrule/math/lanes.h"

namespace ferrule::detail::math {{

{}
}}  // namespace ferrule::detail::math"""

if __name__ == "__main__":
    print(HEADER.format("\n".join(map(define, FITS))))
