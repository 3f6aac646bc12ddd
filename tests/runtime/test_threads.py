"""How work is spread over XLA's threads. CI also runs this file pinned to one core."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_close, assert_equal, floats, numpy_index_add, whole
from processes import run_python

HERE = Path(__file__).parent
KERNELS = HERE.parent / "kernels" / "ops.cc"


@pytest.fixture(scope="module")
def probes():
    return ferrule.load(HERE / "probes.cc")


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(KERNELS)


def test_small_call_stays_on_one_thread(probes):
    counts = [len(np.unique(probes.thread_of(np.zeros(16, np.int32)))) for _ in range(50)]
    assert np.median(counts) == 1


@pytest.mark.parametrize("op", ["thread_of", "thread_beside_a_sum"])
def test_few_costly_invocations_spread_from_the_first_call(probes, op):
    result = getattr(probes, op)(np.full(2, 200_000, np.int32))
    assert len(np.unique(jax.tree.leaves(result)[0])) == 2


def test_many_cheap_invocations_spread(probes):
    zeros = jnp.zeros(4_000_000, jnp.int32)
    assert any(len(np.unique(probes.thread_of(zeros))) > 1 for _ in range(50))


def test_call_site_that_becomes_costly_starts_to_spread(probes):
    for _ in range(5):
        probes.thread_of(np.zeros(6, np.int32)).block_until_ready()
    slow = np.full(6, 2000, np.int32)
    assert any(len(np.unique(probes.thread_of(slow))) > 1 for _ in range(100))


@pytest.mark.parametrize(("count", "n"), [(3, 2), (20_000, 3), (20_000, 4096), (50, 100_000)])
def test_sum_has_the_same_bits_on_every_run(ops, count, n):
    rows, index = floats(count, 8), whole(count, low=0, high=n, dtype=np.int32)
    first = np.asarray(ops.index_add(rows, index, n=n))
    assert_close(first, numpy_index_add(rows, index, np.zeros((n, 8))), tolerance=1e-2)
    for _ in range(30):
        assert np.asarray(ops.index_add(rows, index, n=n)).tobytes() == first.tobytes()


@pytest.mark.parametrize("members", [2, 3, 4, 17])
def test_mapped_sums_are_right_however_they_divide_among_threads(ops, members):
    rows, index = whole(members, 3000, 8), whole(3000, low=0, high=7, dtype=np.int32)
    got = jax.vmap(partial(ops.index_add, n=7), (0, None))(rows, index)
    assert_equal(got, np.stack([numpy_index_add(r, index, np.zeros((7, 8))) for r in rows]))


@pytest.mark.parametrize("count", [5, 1001, 300_007])
def test_results_do_not_depend_on_how_a_call_was_cut(count):
    kepler = ferrule.load(HERE.parents[1] / "examples" / "ops.cc").kepler
    mean = floats(count)
    first = np.asarray(kepler(mean, 0.6))
    for _ in range(20):
        assert np.asarray(kepler(mean, 0.6)).tobytes() == first.tobytes()


@pytest.mark.parametrize("count", [16, 100, 1000])
def test_first_call_has_the_bits_of_later_ones(probes, count):
    angles = floats(count) * 100
    first = np.asarray(probes.sine(angles))
    for _ in range(5):
        assert np.asarray(probes.sine(angles)).tobytes() == first.tobytes()


def test_exception_on_any_thread_reaches_python(probes):
    x = np.ones(500_000, np.float32)
    x[-1] = -1
    for _ in range(3):
        with pytest.raises(jax.errors.JaxRuntimeError, match="throws: negative input"):
            probes.throws(x).block_until_ready()


def test_message_that_is_not_utf8_reaches_python(probes):
    message = b"caf\xe9, caf\xc3\xa9, \xf0\x9f\x8d\xb5, \xed\xa0\x80, \xe2\x82"
    with pytest.raises(jax.errors.JaxRuntimeError) as raised:
        probes.throws(0.0).block_until_ready()
    assert "throws: " + message.decode(errors="backslashreplace") in str(raised.value)


def test_concurrent_calls_on_one_core_finish():
    code = """
        import sys, ferrule, jax, numpy as np
        ops = ferrule.load(sys.argv[1])
        rows, index = np.ones((20_000, 8), np.float32), np.arange(20_000, dtype=np.int32) % 3
        tables = jax.jit(lambda: [ops.index_add(rows * k, index, n=3) for k in range(12)])
        print(sum(float(table.sum()) for _ in range(10) for table in tables()))
    """
    assert float(run_python(code, KERNELS, one_core=True).stdout) == 10 * 66 * 160_000
