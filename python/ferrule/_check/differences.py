"""Finite differences that know their own error, element by element.

Each element gets the step at which truncation and rounding together are least. A kink, a jump, an
edge of the domain or plain noise shows as a large error, and never as a wrong slope.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ferrule._check.calls import Values
from ferrule._check.values import widen


def direction(point: Values, random: np.random.Generator) -> Values:
    """A random direction, in proportion to the point, that keeps its zeros and its symmetry."""
    values = widen(point)
    size = np.where(np.isfinite(values), np.abs(values), 0)
    size = np.where(size > 0, size + 0.1 * np.median(size[size > 0]), 0) if size.any() else size + 1
    step = noise(values, random) * size
    is_square = values.ndim >= 2 and values.shape[-1] == values.shape[-2] > 1
    if is_square and np.allclose(values, np.conj(values.mT), rtol=1e-4, atol=1e-6 * size.max()):
        step = (step + np.conj(step.mT)) / 2
    return np.asarray(step)


def noise(like: Any, random: np.random.Generator) -> Values:
    """Random values of either sign and no small ones, so that every element counts."""

    def draw() -> Values:
        return np.asarray(random.uniform(0.5, 1, like.shape) * random.choice([-1, 1], like.shape))

    return np.asarray(draw() + 1j * draw()) if like.dtype.kind == "c" else draw()


def slope(
    function: Callable[[float], Values], eps: float, *, quick: bool = False
) -> tuple[Values, Values]:
    """The derivative at 0 of a function with relative precision `eps`, and a bound on its error.

    A `quick` estimate tries few steps. Its bound may be too low, so it can only confirm a rule.
    """
    steps = 2.0 ** -np.arange(*((1, 7) if eps > 1e-5 else (7, 9) if quick else (4, 16)))
    centre = function(0.0)
    with np.errstate(all="ignore"):
        size = np.where(np.isfinite(centre), np.abs(centre), 0)
        rounding = 2 * eps * (size + size.mean())
        # Over the shortest steps curvature is nil, and what remains is the function's own noise.
        for step in steps[-1] * np.array([1, 0.7, 0.4] if eps < 1e-5 and not quick else []):
            rounding = np.fmax(rounding, np.abs(function(step) + function(-step) - 2 * centre))
        best, least = np.zeros_like(centre), np.full(centre.shape, np.inf)
        previous = None
        for step in steps:
            up, down = function(step) - centre, function(-step) - centre
            estimate, bend = (up - down) / (2 * step), (up + down) / step
            if previous is not None:
                coarse, coarse_bend = previous
                # Where the function is smooth, the bend halves with the step. At a kink it stays.
                error = np.abs(estimate - coarse) + 2 * np.abs(bend - coarse_bend / 2)
                error += (rounding + 2 * eps * np.abs(estimate)) / step
                # A step too small to move the result says nothing of the slope.
                error = np.where((estimate == 0) & (best != 0), np.inf, error)
                error = np.where(np.isfinite(error), error, np.inf)
                # A long step can look settled by skipping detail that shorter ones then show.
                least = np.fmax(least, np.abs(estimate - best) - 2 * error)
                better = error < least
                best, least = np.where(better, estimate, best), np.where(better, error, least)
            previous = estimate, bend
    return best, least
