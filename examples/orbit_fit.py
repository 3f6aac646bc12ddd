"""Fits two planets' orbits to a star's radial velocities, through the gradient of a C++ kernel.

The measurements are simulated. Usage: python examples/orbit_fit.py [picture.png]
"""

import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import ferrule

ops = ferrule.load(Path(__file__).with_name("ops.cc"))

NOISE = 2.0  # Of one measurement, in m/s.
STEPS = 1500


class Orbits(NamedTuple):
    """One element for each planet."""

    period: jax.Array  # Days.
    amplitude: jax.Array  # m/s.
    ecc: jax.Array
    omega: jax.Array  # The argument of periastron.
    longitude: jax.Array  # The mean longitude at day 0.


def _orbits(*planets: tuple[float, ...]) -> Orbits:
    return Orbits(*jnp.array(planets).T)


TRUTH = _orbits((23.4, 31.0, 0.45, 1.0, 2.2), (131.0, 18.0, 0.25, -2.0, 0.5))
# As a periodogram would give: rough periods and phases, and nothing of the shapes.
GUESS = _orbits((23.3, 20.0, 0.05, 0.0, 2.0), (125.0, 20.0, 0.05, 0.0, 0.0))


def velocities(orbits: Orbits, days: jax.Array) -> jax.Array:
    """Each planet's pull on the star, as an array of days by planets."""
    period, amplitude, ecc, omega, longitude = orbits
    mean = 2 * jnp.pi * days[:, None] / period + longitude - omega
    half = ops.kepler(mean, ecc) / 2
    true = 2 * jnp.arctan2(jnp.sqrt(1 + ecc) * jnp.sin(half), jnp.sqrt(1 - ecc) * jnp.cos(half))
    return amplitude * (jnp.cos(true + omega) + ecc * jnp.cos(omega))


def _free(orbits: Orbits) -> jax.Array:
    """Parameters of like scale, with no bounds and no singularity at a circular orbit."""
    period, amplitude, ecc, omega, longitude = orbits
    shape = jnp.arctanh(ecc) * jnp.stack([jnp.cos(omega), jnp.sin(omega)])
    return jnp.stack([1000 / period, jnp.log(amplitude), *shape, longitude])


def _bound(free: jax.Array) -> Orbits:
    frequency, size, h, k, longitude = free
    ecc = jnp.tanh(jnp.hypot(h, k))
    return Orbits(1000 / frequency, jnp.exp(size), ecc, jnp.arctan2(k, h), longitude)


def misfit(orbits: Orbits, days: jax.Array, measured: jax.Array) -> jax.Array:
    return jnp.mean(((velocities(orbits, days).sum(-1) - measured) / NOISE) ** 2)


@jax.jit
def fit(start: Orbits, days: jax.Array, measured: jax.Array) -> Orbits:
    """Gradient descent, with each parameter's step scaled by its recent gradients."""
    gradient_of = jax.grad(lambda free: misfit(_bound(free), days, measured))

    def step(number: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        free, square = state
        gradient = gradient_of(free)
        square = 0.9 * square + 0.1 * gradient**2
        return free - 0.01 * (1 - number / STEPS) * gradient / jnp.sqrt(square + 1e-8), square

    free = _free(start)
    return _bound(jax.lax.fori_loop(0, STEPS, step, (free, jnp.zeros_like(free)))[0])


def plot(orbits: Orbits, days: jax.Array, measured: jax.Array, path: str) -> None:
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplot_mosaic("aa;bc")
    dense = jnp.linspace(days.min(), days.max(), 2000)
    curves, parts = velocities(orbits, dense), velocities(orbits, days)
    axes["a"].plot(dense, curves.sum(-1), linewidth=1, label="fit")
    axes["a"].errorbar(days, measured, NOISE, fmt="k.", label="simulated measurements")
    axes["a"].set(xlabel="day", ylabel="radial velocity (m/s)")
    axes["a"].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    for planet, panel in enumerate((axes["b"], axes["c"])):
        period, ecc = orbits.period[planet], orbits.ecc[planet]
        order = jnp.argsort(dense % period)
        panel.plot((dense % period)[order], curves[order, planet])
        panel.errorbar(days % period, measured - parts[:, 1 - planet], NOISE, fmt="k.")
        panel.set(xlabel="day of the orbit", title=f"P = {period:.2f} days, e = {ecc:.2f}")
    axes["b"].set(ylabel="less the other planet (m/s)")
    figure.savefig(path, dpi=110)


def main(path: str = "orbit_fit.png") -> Orbits:
    random = np.random.default_rng(0)
    days = jnp.asarray(np.sort(random.uniform(-200, 200, 150)))
    measured = velocities(TRUTH, days).sum(-1) + random.normal(0, NOISE, len(days))
    found: Orbits = fit(GUESS, days, measured)
    before, after = misfit(GUESS, days, measured), misfit(found, days, measured)
    print(f"chi-squared for each measurement: {before:.1f} before, {after:.2f} after")
    for name, values, truth in zip(Orbits._fields, found, TRUTH, strict=True):
        pairs = (
            f"{value:7.2f} (truly {true:6.2f})" for value, true in zip(values, truth, strict=True)
        )
        print(f"{name:>10}", *pairs)
    plot(found, days, measured, path)
    print(f"wrote {path}")
    return found


if __name__ == "__main__":
    main(*sys.argv[1:2])
