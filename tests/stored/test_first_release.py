"""The bundle and the exported derivatives that Ferrule 0.1.0 wrote still run.

Under that release, this file as a script wrote the programs, after
`ferrule build ops.cc --types float32 --cpu baseline -o bundle`, with `-ffile-prefix-map`.
"""

import itertools
import platform
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

FOLDER = Path(__file__).with_name("release-0.1.0")
SOURCES = {"source": FOLDER / "ops.cc", "bundle": FOLDER / "bundle"}
TWINS = {
    "wave": lambda x, w: jnp.exp(-w * x) * jnp.cos(x),
    "energy": lambda x, w: jnp.sum(w * x * x, -1),
    "slope": lambda x, _: (x[..., 1:] ** 2 - x[..., :-1]) / 0.5,
    "running": lambda x, w: w * jnp.cumprod(x, -1),
}


def gradient(function, x, w):
    return jax.grad(lambda *args: jnp.sum(jnp.sin(function(*args))), (0, 1))(x, w)


def tangent(function, x, w):
    return jax.jvp(function, (x, w), (w, x))


def curvature(function, x, w):
    return tangent(partial(gradient, function), x, w)


# A bundle has first derivatives only. That release chose its methods by a call's size.
PROGRAMS = [
    *itertools.product(SOURCES, TWINS, [gradient, tangent], [3]),
    *itertools.product(["source"], TWINS, [gradient], [40_000]),
    ("source", "energy", curvature, 3),
]
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the bundle is for x86-64")


def arguments(rows):
    return tuple(np.random.default_rng(0).uniform(0.5, 1.2, (2, rows, 5)).astype(np.float32))


def function_of(ops, name):
    return (lambda x, _: ops.slope(x, 0.5)) if name == "slope" else getattr(ops, name)


def path_of(origin, name, derivative, rows):
    return FOLDER / f"{origin}-{name}-{derivative.__name__}-{rows}.bin"


def assert_equals_the_twins(got, name, derivative, rows):
    expected = derivative(TWINS[name], *arguments(rows))
    for mine, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def libraries():
    return {origin: ferrule.load(path) for origin, path in SOURCES.items()}


@pytest.mark.parametrize("derivative", [gradient, tangent])
@pytest.mark.parametrize("name", TWINS)
def test_its_bundle_gives_values_and_derivatives(libraries, name, derivative):
    got = derivative(function_of(libraries["bundle"], name), *arguments(7))
    assert_equals_the_twins(got, name, derivative, 7)


@pytest.mark.usefixtures("libraries")
@pytest.mark.parametrize(("origin", "name", "derivative", "rows"), PROGRAMS)
def test_its_exported_derivatives_run(origin, name, derivative, rows):
    stored = jax.export.deserialize(bytearray(path_of(origin, name, derivative, rows).read_bytes()))
    assert_equals_the_twins(jax.jit(stored.call)(*arguments(rows)), name, derivative, rows)


if __name__ == "__main__":
    jax.config.update("jax_traceback_in_locations_limit", 0)  # They would hold paths.
    for origin, name, derivative, rows in PROGRAMS:
        function = jax.jit(partial(derivative, function_of(ferrule.load(SOURCES[origin]), name)))
        exported = ferrule.export(function, platforms=["cpu"])(*arguments(rows))
        path_of(origin, name, derivative, rows).write_bytes(exported.serialize())
