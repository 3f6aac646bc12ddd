"""Where workers may update one element they take turns, and elsewhere they do not."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_close, assert_equal, floats, whole

SOURCE = Path(__file__).parent / "races.cc"


def bins(x, k):
    return jnp.zeros(7).at[k].add(x * x)


def compact(x, k):
    kept = np.flatnonzero(k > 2)
    return jnp.zeros_like(x).at[: len(kept)].set(x[kept] ** 2)


TWINS = {
    "total": lambda x, k: (x * x).sum(),
    "bins": bins,
    "in_place": lambda x, k: x.at[k].add(-2),
    "last": lambda x, k: x[np.flatnonzero(k == 3)[-1]] ** 2,
    "running": lambda x, k: jnp.cumsum(x),
    "compact": compact,
    "overlapping": lambda x, k: jnp.append(x, x[-1] ** 2),
    "halved": lambda x, k: x[1::2],
    "repeated": lambda x, k: x[0] * x[1],
    "team_bins": bins,
    "team_locals": bins,
    "team_running": lambda x, k: jnp.cumsum(x),
    "throwing_bins": bins,
}
IN_GRADIENTS = [
    "bins",
    "in_place",
    "last",
    "running",
    "compact",
    "halved",
    "repeated",
    "team_running",
]


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


def cases(names, *simulated):
    return [pytest.param(n, marks=pytest.mark.simulated) if n in simulated else n for n in names]


def first_result(op):
    return lambda *args: jax.tree.leaves(op(*args))[0]


@pytest.mark.parametrize("name", cases(TWINS, "bins", "team_bins", "team_running"))
def test_the_result_is_that_of_running_in_turn(ops, platform, name):
    if platform != "cpu" and name.startswith("throwing"):
        pytest.skip("CUDA has no exceptions")
    size = 300_000 if platform == "cpu" else 300
    x, k = whole(size, low=-3, high=4), whole(size, low=0, high=7, dtype=np.int32)
    expected = TWINS[name](jnp.asarray(x), k)
    for _ in range(5):  # Threads join a call once it is known to be long.
        assert_equal(first_result(getattr(ops, name))(x, k), expected)


@pytest.mark.parametrize("name", cases(IN_GRADIENTS, "running"))
def test_so_is_its_gradient(ops, name):
    k = whole(40, low=0, high=7, dtype=np.int32)

    def gradient(f):
        return jax.vmap(jax.grad(lambda x: jnp.sin(f(x, k)).sum()))(floats(5, 40))

    assert_close(gradient(first_result(getattr(ops, name))), gradient(TWINS[name]))


@pytest.mark.parametrize(
    "name",
    [
        "mirrored",
        "flat",
        "unravelled",
        "blocks",
        "by_rows",
        "first_column",
        "folded",
        "red_black",
        "throwing_double",
    ],
)
def test_updates_of_distinct_elements_stay_parallel(name):
    op = getattr(ferrule.load(SOURCE), name)
    for shape in ((8, 6), (800, 600)):
        assert "one thread" not in str(op.explain(floats(*shape)))


@pytest.mark.parametrize("name", ["in_thirds", "transposed", "symmetric", "eliminated"])
def test_so_do_those_that_divisions_or_tests_keep_apart(name):
    said = str(getattr(ferrule.load(SOURCE), name).explain(floats(8, 6)))
    assert "one thread" not in said.partition("its gradient")[0]


def test_explain_names_the_store_that_makes_invocations_take_turns():
    ops, x, k = ferrule.load(SOURCE), floats(100), np.arange(100, dtype=np.int32)
    for op in (ops.bins, ops.throwing_bins):
        assert "what one writes to y at" in str(op.explain(x, k))
        assert "each batch member has one thread" in str(op.explain(x, k))
    assert "one thread" not in str(ferrule.load(SOURCE, safe=False).bins.explain(x, k))
