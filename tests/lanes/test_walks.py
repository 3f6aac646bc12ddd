"""Transposes, triangles, spaced elements and recorded loops equal `jax.numpy`, as do gradients."""

import jax
import jax.numpy as jnp
import pytest

from arrays import assert_close, whole
from derivative_cases import pull_back


def triangle(lower, b):
    matrix = jnp.tril(lower, -1) / 256 + jnp.eye(b.shape[-1])
    return jnp.linalg.solve(matrix, b[..., None])[..., 0]


def waves(c, u):
    v = jnp.zeros_like(u)
    for _ in range(3):
        v = v.at[:, 1:-1].add(c[:, 1:-1] * u[:, :-2] * u[:, 2:] / 512)
        u += v * u / 512
    return u


def downwards(x):
    return jnp.pad(x[:-2] * x[:1:-1], 1)


def offsets(x):
    return 42 * x + 4 * jnp.roll(x, 2, 1) + 9 * jnp.roll(x, -1, 1) + 11 * jnp.roll(x, -3, 1)


def some_rows(a, x):
    return jnp.where(a[:, :1] < -3, 0, jnp.cumsum(a * x, 1))


# The twin, the arguments' shapes, what `explain` says, and what it does not.
CASES = {
    "crosswise": (lambda a, b: a.T * b, [(133, 70), (70, 133)], "in pieces", "one element"),
    "some_rows": (some_rows, [(77, 69), (69,)], "in pieces", "a step at a time"),
    "triangle": (triangle, [(67, 70, 70), (67, 70)], "in pieces", "one element"),
    "square_ahead": (lambda x: x.at[:, :-1].set(x[:, 1:] ** 2), [(2, 99)], "recorded", "pieces"),
    "waves": (waves, [(2, 131), (2, 131)], "recorded", "it uses the tape"),
    "chained": (lambda x: jnp.sin(jnp.sin(x)).sum(1).cumsum(), [(5, 77)], "recorded", "pieces"),
    "downwards": (downwards, [(150,)], "by lanes", "at a time, as"),
    "pairs": (lambda x: x[:, :-1:2] * x[:, 1::2], [(5, 151)], "points along", "pieces"),
    "offsets": (offsets, [(3, 250)], "points along", "one element"),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_a_walk_and_its_gradient_equal_the_twin(find, name, dtype):
    twin, shapes, said, unsaid = CASES[name]
    op = find("walks.cc", name)
    with jax.enable_x64():
        inputs = [whole(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]
        explanation = str(op.explain(*inputs))
        assert said in explanation and unsaid not in explanation
        tolerance = 1e-3 if dtype == "float32" else 1e-10
        assert_close(pull_back(op, inputs), pull_back(twin, inputs), tolerance)
