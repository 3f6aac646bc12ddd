"""Melts a crystal of Lennard-Jones atoms. C++ lists them by cell, and `jax.grad` gives the forces.

Usage: python examples/liquid.py [picture.png]
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import ferrule

ops = ferrule.load(Path(__file__).with_name("liquid.cc"))

CUTOFF, CAP, STEP = 2.5, 24, 0.004


def potential(x: jax.Array, side: int) -> jax.Array:
    cells = ops.sort_atoms(x, side=side, cap=CAP)
    return ops.energy(x, cells.items, cells.count, side=side).sum()


def potential_with_jax(x: jax.Array, side: int) -> jax.Array:
    """The same cell list, by a sort and gathers."""
    n, box = len(x), side * CUTOFF
    cell = jnp.floor(x / CUTOFF).astype(int)
    near = (cell[:, None] + jnp.indices((3, 3, 3)).reshape(3, 27).T - 1) % side
    near = near @ jnp.array([side * side, side, 1])
    order = jnp.argsort(near[:, 13])
    own = near[order, 13]
    atoms = (
        jnp.full((side**3, CAP), n).at[own, jnp.arange(n) - jnp.searchsorted(own, own)].set(order)
    )
    others = atoms[near].reshape(n, -1)
    d = x[:, None] - x[others]
    square = ((d - box * jnp.rint(d / box)) ** 2).sum(-1)
    square = jnp.where((others < n) & (others != jnp.arange(n)[:, None]), square, CUTOFF**2)
    sixth, fade = square**-3, jnp.maximum(1 - square / CUTOFF**2, 0)
    return (2 * sixth * (sixth - 1) * fade**2).sum()


def crystal(side: int) -> tuple[jax.Array, jax.Array]:
    """Places and speeds, with eight atoms to a cell."""
    x = (jnp.indices((2 * side,) * 3).reshape(3, -1).T + 0.5) * CUTOFF / 2
    return x, jax.random.normal(jax.random.key(0), x.shape)


@partial(jax.jit, static_argnums=(2, 3))
def simulate(x: jax.Array, v: jax.Array, side: int, steps: int) -> tuple[jax.Array, jax.Array]:
    """By velocity Verlet. Gives the last places, and each step's potential and kinetic energy."""

    def step(state: tuple[jax.Array, ...], _: None) -> tuple[tuple[jax.Array, ...], jax.Array]:
        x, v, slope = state
        v -= STEP / 2 * slope
        x += STEP * v
        energy, slope = jax.value_and_grad(potential)(x, side)
        v -= STEP / 2 * slope
        return (x, v, slope), jnp.array([energy, (v**2).sum() / 2]) / len(x)

    (x, *_), energies = jax.lax.scan(step, (x, v, jax.grad(potential)(x, side)), length=steps)
    return x, energies


def main(path: str = "liquid.png", side: int = 8, steps: int = 500) -> jax.Array:
    x, energies = simulate(*crystal(side), side, steps)
    for name, function in (("Ferrule", potential), ("jax.numpy", potential_with_jax)):
        forces = jax.jit(jax.grad(function), static_argnums=1).lower(x, side).compile()
        times = timeit.repeat(lambda f=forces: f(x).block_until_ready(), number=1)
        print(f"the forces on {len(x)} atoms with {name}: {1e3 * min(times):.1f} ms")
    figure = Figure(figsize=(9, 4), layout="constrained")
    slab, history = figure.subplots(1, 2)
    x = np.asarray(x) % (side * CUTOFF)
    slab.scatter(*x[x[:, 2] < CUTOFF, :2].T, c=x[x[:, 2] < CUTOFF, 2])
    slab.set(aspect=1, title="one layer of cells at the end")
    history.plot(np.c_[energies, energies.sum(1)], label=["potential", "kinetic", "total"])
    history.set(xlabel="step", ylabel="energy of an atom")
    history.legend()
    figure.savefig(path, dpi=110)
    print(f"the total energy of an atom varied by {np.ptp(energies.sum(1)):.1e}; wrote {path}")
    return energies


if __name__ == "__main__":
    main(*sys.argv[1:2])
