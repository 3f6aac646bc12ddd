"""Ops on slices of an array, whose results go back into that array.

XLA's GPU compiler folds a slice into a call only if its bytes are a multiple of 256, so rows here
have such lengths. The arrays are large enough that blocks run one after another.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_equal, whole

pytestmark = pytest.mark.simulated

SOURCE = """
#include <ferrule/ferrule.h>
using namespace ferrule;

FERRULE_KERNEL void across(Index<"h-2,w"> at, In<float, "h,w"> u, Out<float, "h-2,w"> v) {
  v(at[0], at[1]) = u(at[0], at[1]) - u(at[0] + 2, at[1]);
}

FERRULE_KERNEL void add_to(In<float> x, InOut<float> total) { total += x; }

FERRULE_KERNEL void add_reversed(Index<"n"> i, In<float, "n"> x, InOut<float, "n"> y) {
  y(i) += x(x.size() - 1 - i);
}

__global__ void flip_rows(In<float, "h,w"> u, Out<float, "h,w"> v) {
  v(blockIdx.x, threadIdx.x) = u(u.shape(0) - 1 - blockIdx.x, threadIdx.x);
}

FERRULE_FUNCTION void flip(Context& ctx, In<float, "h,w"> u, Out<float, "h,w"> v) {
  flip_rows<<<u.shape(0), u.shape(1), 0, ctx.stream()>>>(u, v);
}
"""
STEPS = 5

on_cuda = pytest.mark.parametrize("platform", ["simulator", "gpu"], indirect=True)


@pytest.fixture(scope="module")
def ops(platform):
    return ferrule.load_inline(SOURCE, language="cuda", simulate_cuda=platform == "simulator")


@pytest.fixture
def grid(platform):
    return whole(16384 if platform == "gpu" else 8, 256)


def repeated(step, u):
    program = jax.jit(lambda u: jax.lax.fori_loop(0, STEPS, lambda _, u: step(u), u))
    return ferrule.block_until_ready(program(u))


@on_cuda
def test_a_stencil_reads_the_array_as_it_was_before_the_update(ops, grid):
    expected = grid.copy()
    for _ in range(STEPS):
        expected[1:-1] = expected[:-2] - expected[2:]
    assert_equal(repeated(lambda u: u.at[1:-1].set(ops.across(u)), grid), expected)


@on_cuda
def test_a_function_can_write_next_to_the_slice_that_it_reads(ops, grid):
    expected = grid.copy()
    for _ in range(STEPS):
        expected[1:] = expected[:-1][::-1].copy()
    assert_equal(repeated(lambda u: u.at[1:].set(ops.flip(u[:-1])), grid), expected)


@on_cuda
def test_an_update_in_place_can_overlap_its_other_argument(ops, grid):
    expected = grid.copy()
    for _ in range(STEPS):
        expected[1:] = expected[1:] + expected[:-1]
    assert_equal(repeated(lambda u: u.at[1:].set(ops.add_to(u[:-1], u[1:])), grid), expected)


@on_cuda
@pytest.mark.parametrize("donated", [(), (0,)])
@pytest.mark.parametrize("steps", [1, 3])
def test_an_array_may_be_both_read_and_updated_in_place(ops, donated, steps):
    expected = x = whole(1 << 20)
    for _ in range(steps):
        expected = expected + expected[::-1]

    def program(x):
        return jax.lax.fori_loop(0, steps, lambda _, x: ops.add_reversed(x, x), x)

    assert_equal(jax.jit(program, donate_argnums=donated)(jnp.asarray(x)), expected)


@on_cuda
def test_an_effect_runs_for_each_slice_of_a_scan(platform):
    shapes = []

    @ferrule.callback(row=ferrule.In("n"), effect=True)
    def note(row):
        shapes.append(row.shape)

    rows = jnp.asarray(np.ones((8, 64), np.float32))
    jax.jit(lambda rows: (note(rows[0]), jax.lax.scan(lambda c, x: (c, note(x)), 0, rows)))(rows)
    jax.effects_barrier()
    assert shapes == 9 * [(64,)]
