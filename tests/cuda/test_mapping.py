"""However the compiler deals a call out to threads, values and gradients are `jax.numpy`'s."""

import re
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_close, assert_equal, floats
from derivative_cases import gradients, pull_back
from processes import run_python

pytestmark = pytest.mark.simulated

SOURCE = Path(__file__).with_name("mapped.cc")


@pytest.fixture(scope="module")
def ops(load, platform):
    if platform == "cpu":
        pytest.skip("the mapping is CUDA's")
    return load(SOURCE)


def norm(x, w):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True)) * w


def recur(x):
    def step(h, column):
        return (jnp.tanh(h / 2 + column),) * 2

    return jax.lax.scan(step, jnp.zeros(len(x), x.dtype), x.T)[1].T


TWINS = {
    "gate": lambda x, b: x * jnp.tanh(x + b),
    "plain_norm": norm,
    "team_norm": norm,
    "softmax": lambda x: jax.nn.softmax(x) * x.shape[-1],
    "reflect": lambda x: jnp.sin(x[..., ::-1]) * jnp.sin(x) + x,
    "recur": recur,
    "recur_down": lambda x: recur(x.T).T,
    "shifted": lambda x, by: x * by[:, None],
    "blur": lambda u: u[:-2, 1:-1] * u[2:, 1:-1] + jnp.sin(u[1:-1, :-2]) - 2 * u[1:-1, 2:],
    "pull": lambda x, mass: (mass * jnp.tanh(x - x[:, None])).mean(1),
    "product": jnp.matmul,
    "rectify": lambda x, w: jnp.where(x > 0, jnp.sin(x * w[:, np.arange(x.shape[1]) % 3, None]), 0),
    "attend": lambda q, k, v: jax.nn.softmax(q @ k.T / 8) @ v,
}

# The kernel, and the shapes of its arguments.
CALLS = {
    "packed elements with a ragged end": ("gate", (2**20 + 3,), ()),
    "a plain loop along rows": ("plain_norm", (140, 1000), (1000,)),
    "a plain loop along odd rows": ("plain_norm", (1311, 101), (101,)),
    "teams within a warp": ("team_norm", (5500, 24), (24,)),
    "teams with rows in registers": ("team_norm", (65, 2048), (2048,)),
    "teams with odd rows": ("softmax", (345, 383)),
    "teams with rows of 65536": ("softmax", (2, 65536)),
    "teams that share a scratch": ("reflect", (700, 200)),
    "teams that reuse a scratch at other offsets": ("shifted", (600, 255), (600,)),
    "a relay": ("recur", (131, 1004)),
    "100000 steps in a large call": ("recur", (2, 100_000)),
    "100000 steps in a small call": ("recur", (1, 100_000)),
    "a recurrence in each step of a team": ("recur_down", (2048, 64)),
    "a stencil in tiles": ("blur", (75, 333)),
    "pairs in tiles": ("pull", (1100,), (1100,)),
    "threads that each walk along a row": ("product", (2, 260, 12), (2, 12, 260)),
    "parts of warps that add to one element": ("rectify", (2, 9000, 11), (2, 3)),
    "attention over 2048 keys": ("attend", (3, 32), (2048, 32), (2048, 32)),
}


def call_of(ops, label):
    name, *shapes = CALLS[label]
    inputs = [floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    return getattr(ops, name), TWINS[name], inputs


def assert_alike(found, expected):
    for got, want in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4 * abs(want).max())


@pytest.mark.parametrize("label", CALLS)
def test_a_call_and_its_gradient_equal_the_twin(ops, label):
    op, twin, inputs = call_of(ops, label)
    assert_alike(pull_back(op, inputs), pull_back(twin, inputs))


@pytest.mark.parametrize("platform", ["gpu"], indirect=True)
@pytest.mark.parametrize(
    "label",
    [
        "teams with odd rows",
        "teams that share a scratch",
        "a relay",
        "a stencil in tiles",
        "pairs in tiles",
        "parts of warps that add to one element",
    ],
)
def test_threads_that_fail_leave_none_waiting_for_them(load, finish, label):
    op, twin, (x, *rest) = call_of(load(SOURCE.with_name("mapped_failing.cc")), label)
    bad = x.copy()
    bad.flat[x.size // 2 + 7] = 1e30
    for function in (lambda f, *a: f(*a), lambda f, *a: gradients(f, a)):
        with pytest.raises(jax.errors.JaxRuntimeError, match="it is too large"):
            finish(function(op, bad, *rest))
        assert_alike(finish(function(op, x, *rest)), function(twin, x, *rest))


WATCHING = """
    import os, sys
    import numpy as np
    import ferrule
    sys.path.insert(0, "cuda")
    from test_mapping import SOURCE, call_of, floats, gradients, pull_back
    from ferrule._simulator import observing

    observing.start()
    ops = ferrule.load(SOURCE, simulate_cuda=True)
    for label in sys.argv[1:]:
        op, _, inputs = call_of(ops, label)
        ferrule.block_until_ready(pull_back(op, inputs))
    os.environ["FERRULE_TAPE_BYTES"] = "256"
    ferrule.block_until_ready(gradients(lambda x: ops.settle(x, np.int32(50)), [floats(2, 70)]))
    print(observing.take_findings())
"""


def test_no_threads_race(pytestconfig):
    """The simulator's threads run in turn, so right values do not show this."""
    labels = [label for label in CALLS if "100000" not in label]
    done = run_python(WATCHING, *labels, cwd=pytestconfig.rootpath / "tests", timeout=900)
    assert done.stdout.strip() == "[]"


@pytest.mark.parametrize("length", [24, 383, 2048])
def test_a_teams_sum_has_the_same_bits_in_any_batch(ops, length):
    x, w = floats(2**17 // length + 1, length), floats(length)
    assert_equal(ops.team_norm(x, w)[:2], ops.team_norm(x[:2], w))


def workspace_of(function, *inputs):
    text = jax.jit(lambda *x: gradients(function, x)).lower(*inputs).as_text()
    return max(map(int, re.findall(r"(\d+)xui8>", text)), default=0)


def test_a_gradient_takes_the_workspace_that_its_dims_need(ops):
    assert workspace_of(ops.gate, floats(1000), floats(1000)) == 0
    assert workspace_of(ops.team_norm, floats(5, 700), floats(700)) == 0
    for steps in (100, 10_000):
        assert 4 * steps <= workspace_of(ops.recur, floats(5, steps)) / 5 <= 16 * steps


def test_a_short_loop_between_large_numbers_has_a_small_tape(ops):
    op, x = partial(ops.orbit_between, begin=2**30 + 1, end=2**30 + 14), floats(100)
    assert workspace_of(op, x) <= 128 << 20
    twin = partial(jax.lax.fori_loop, 0, 11, lambda _, y: jnp.sin(y))
    assert_close(gradients(op, [x]), gradients(twin, [x]))


def test_a_point_does_not_copy_all_of_a_flat_array(ops):
    a, y = floats(4000), floats(16000)
    assert workspace_of(ops.flat_rows, a, y) < a.size * y.nbytes / 4


def test_locals_that_a_block_cannot_hold_stay_with_their_thread(ops):
    def twin(x):
        return (x * (jnp.sin(x) * jnp.cos(x) * jnp.tanh(x))[:, ::-1]).sum(1)

    x = floats(600, 256)
    assert_close(*(jax.jvp(f, [x], [x[::-1]]) for f in (ops.three_rows, twin)), 1e-4)


@pytest.mark.parametrize("name", ["orbit", "orbits", "settle"])
def test_a_loop_that_outruns_its_tape_is_run_again(ops, monkeypatch, name):
    monkeypatch.setenv("FERRULE_TAPE_BYTES", "1024")
    steps, x = np.int32([400, 0, 37]), floats(3, 40)
    op = partial(getattr(ops, name), steps=steps[:, None] if name == "orbit" else steps)

    def step(_, y):
        return jnp.sin(y) + (name == "settle") * y.mean() ** 2 / 8

    def twin(x):
        return jnp.stack([jax.lax.fori_loop(0, int(steps[i]), step, x[i]) for i in range(3)])

    assert_close(gradients(op, [x]), gradients(twin, [x]), 1e-4)


def test_of_two_stores_to_one_element_a_gradient_counts_the_last(ops):
    to = np.int32([2, 0, 2, 1])
    gradient = jax.grad(lambda x: ops.scatter(x, to) @ np.float32([1, 2, 3, 4]))(floats(4))
    assert_equal(gradient, np.float32([0, 1, 3, 2]))
