"""The kernels of derivatives/kernels.cc, each with a twin in jax.numpy and inputs of any size."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class Case:
    call: Callable  # From the ops and the float inputs to the float results.
    twin: Callable
    shapes: Callable  # From a length to the inputs' shapes.

    def inputs(self, length=3):
        random = np.random.default_rng(0)
        return [jnp.asarray(random.normal(size=shape)) for shape in self.shapes(length)]


def kepler(mean, ecc):
    def step(e, _):
        return e - (e - ecc * jnp.sin(e) - mean) / (1 - ecc * jnp.cos(e)), None

    return jax.lax.scan(step, mean + 0 * ecc, length=8)[0]


def rms_norm(x, weight):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 0.25) * weight


def index_of(count, limit):
    return (jnp.arange(count, dtype=jnp.int32) * 7) % limit


def halve(x, y):
    count = jax.lax.stop_gradient(jnp.maximum(jnp.ceil(jnp.log2(abs(x) / 0.3)), 0))
    root = jnp.where(y > 0, jnp.sqrt(jnp.where(y > 0, y, 1)) * x, 0)
    return x * 0.5**count, root + jnp.maximum(x, 0) + jnp.where(x < 0.5, 2 * x, 1)


def memory(x):
    y = jnp.sin(x[..., 1:2]) * x[..., ::-1] ** 2
    return y, x.sum(-1) * (x * x).sum(-1) + y[..., 0] * y[..., -1] + jnp.sin(x[..., 0])


def running(x, rate):
    def step(last, value):
        return (value + rate * jnp.sin(last),) * 2

    first = x[0] + 0 * rate
    return jnp.concatenate([first[None], jax.lax.scan(step, first, x[1:])[1]]).T


def relax(x):
    return x.at[..., 1::2].set((x[..., :-1:2] * x[..., 2::2] + jnp.sin(x[..., 1::2])) ** 2)


def diffuse(u, rate):
    tall, wide = jnp.pad(u, ((1, 1), (0, 0))), jnp.pad(u, ((0, 0), (1, 1)), "edge")
    return u + rate * (tall[:-2] + tall[2:] + wide[:, :-2] + wide[:, 2:]) * u


def lookup(table, gain):
    rows = table[index_of(gain.shape[-1], 4)]
    return gain[..., None] * rows, -len(gain) * (rows * rows).sum()


def softmax(x, heat):
    hot = x * heat
    top = hot.max(-1, keepdims=True)
    low = (x / jnp.exp(hot - top).sum(-1, keepdims=True)).min(-1)
    return jax.nn.softmax(hot), (top[..., 0] - low) * (x > 0).sum(-1)


def kick(position, velocity):
    square = (position * position).sum(-1, keepdims=True)
    velocity = velocity - position * square**-1.5
    return velocity, jnp.stack([-(square**-0.5).sum(), (velocity * velocity).sum() / 2])


def within(x):
    return 1.9 + 1.8 * jnp.sin(x)


CASES = {
    "kepler": Case(
        lambda ops, m, e: ops.kepler(m, 0.3 * jnp.tanh(e)),
        lambda m, e: kepler(m, 0.3 * jnp.tanh(e)),
        lambda n: [(2, n), (2, 1)],
    ),
    "rms_norm": Case(lambda ops, *a: ops.rms_norm(*a), rms_norm, lambda n: [(2, n), (n,)]),
    "index_add": Case(
        lambda ops, rows, table: ops.index_add(rows, index_of(len(rows), 2), table=table),
        lambda rows, table: table.at[index_of(len(rows), 2)].add(rows),
        lambda n: [(3, n), (2, n)],
    ),
    "halve": Case(lambda ops, *a: ops.halve(*a)[::2], halve, lambda n: [(2, n), (2, n)]),
    "memory": Case(lambda ops, x: tuple(ops.memory(x)), memory, lambda n: [(2, n)]),
    "running": Case(
        lambda ops, x, rate: ops.running(x, 0.5 * jnp.tanh(rate), 0).x,
        lambda x, rate: running(x, 0.5 * jnp.tanh(rate)),
        lambda n: [(n,), (2,)],
    ),
    "relax": Case(lambda ops, x: ops.relax(x), relax, lambda n: [(2, 2 * n + 1)]),
    "diffuse": Case(lambda ops, *a: ops.diffuse(*a), diffuse, lambda n: [(4, n), ()]),
    "lookup": Case(
        lambda ops, table, gain: tuple(ops.lookup(table, index_of(gain.shape[-1], 4), gain)),
        lookup,
        lambda n: [(4, n), (2, 5)],
    ),
    "softmax": Case(lambda ops, *a: tuple(ops.softmax(*a)), softmax, lambda n: [(2, n), ()]),
    "kick": Case(lambda ops, *a: tuple(ops.kick(*a)), kick, lambda n: [(n, 3), (3,)]),
    "interpolate": Case(
        lambda ops, x, knots: ops.interpolate(within(x), knots),
        lambda x, knots: jnp.interp(within(x), jnp.arange(5.0), knots),
        lambda n: [(2, n), (5,)],
    ),
    "censor": Case(
        lambda ops, *a: ops.censor(*a),
        lambda x, w: jnp.where(x > 2, jnp.sin(w), x * w),
        lambda n: [(n, 20), (20,)],
    ),
    "product": Case(lambda ops, *a: ops.product(*a), jnp.matmul, lambda n: [(2, n), (n, 3)]),
}


def _arbitrary(tree):
    def like(x):
        wave = jnp.exp(1j * (1.0 + jnp.arange(x.size))).reshape(x.shape)
        return (wave if jnp.iscomplexobj(x) else wave.real).astype(x.dtype)

    return jax.tree.map(like, tree)


def push_forward(function, inputs):
    return jax.jit(lambda *a: jax.jvp(function, a, _arbitrary(a)))(*inputs)


def pull_back(function, inputs):
    def run(*arguments):
        results, back = jax.vjp(function, *arguments)
        return results, back(_arbitrary(results))

    return jax.jit(run)(*inputs)


def gradients(function, inputs):
    """Without the results, so that the kernel itself is not built."""
    return jax.jit(lambda *a: pull_back(function, a)[1])(*inputs)


def assert_close(got, expected, tolerance=1e-9):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)
