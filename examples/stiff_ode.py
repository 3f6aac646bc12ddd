"""Integrates a stiff ODE with SciPy inside a jitted, batched and differentiated JAX program.

The Robertson reactions have rates that span nine orders of magnitude, which calls for an implicit
solver. SciPy has one, and a callback lets it work on JAX's own buffers.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp

import ferrule
from ferrule import In, Out

# How much of each species each reaction makes.
STOICHIOMETRY = np.array([[-1.0, 0.0, 1.0], [1.0, -1.0, -1.0], [0.0, 1.0, 0.0]])


def slopes(_: float, state: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Of the three amounts, and of their derivatives with respect to the three rates."""
    (a, b, c), by_rate = state[:3], state[3:].reshape(3, 3)
    collisions = np.array([a, b * b, b * c])
    by_amount = rates[:, None] * np.array([[1, 0, 0], [0, 2 * b, 0], [0, c, b]])
    by_rate_slope = STOICHIOMETRY @ (by_amount @ by_rate + np.diag(collisions))
    return np.concatenate([STOICHIOMETRY @ (rates * collisions), by_rate_slope.ravel()])


@ferrule.callback(rates=In("3"), amounts=Out("3"), jacobian=Out("3,3"))
def integrate(rates: np.ndarray, amounts: np.ndarray, jacobian: np.ndarray, until: float) -> None:
    start = np.eye(12)[0]
    solution = solve_ivp(slopes, (0, until), start, "LSODA", args=(rates,), rtol=1e-9, atol=1e-16)
    if not solution.success:
        raise RuntimeError(solution.message)
    amounts[...] = solution.y[:3, -1]
    jacobian[...] = solution.y[3:, -1].reshape(3, 3)


@jax.custom_jvp
def amounts_after_40s(rates: jax.Array) -> jax.Array:
    return integrate(rates, until=40.0).amounts


@amounts_after_40s.defjvp
def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    amounts, jacobian = integrate(*primals, until=40.0)
    return amounts, jnp.einsum("...ij,...j->...i", jacobian, *tangents)


def main() -> None:
    rates = jnp.array([0.04, 3e7, 1e4])
    warmer = rates * jnp.array([[1.0], [2.0], [4.0]])
    print("amounts, at one, two and four times the rates:")
    print(jax.jit(amounts_after_40s)(warmer))
    yield_of = jax.grad(lambda scales: amounts_after_40s(rates * scales)[2])
    print("change of the product with each rate, per unit of relative change:")
    print(jax.jit(yield_of)(jnp.ones(3)))


if __name__ == "__main__":
    main()
