"""Of two stores to one element the later point's stays, and distinct ones run in parallel."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_equal, floats, whole
from compiler.inputs import compiler_input
from ferrule import _compiler
from ferrule._native import compiled
from ferrule._programs.instance import Room

SOURCE = Path(__file__).parent / "scatters.cc"
ON_THE_CPU_ALONE = ("on_the_heap", "throwing")


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


def in_turn(start, k, values):
    result = np.array(start)
    for place, value in zip(k, values, strict=True):
        result[place] = value
    return result


def places(size):
    """Distinct ones, a single pair that meets, and many that do."""
    distinct = np.random.default_rng(0).permutation(size).astype(np.int32)
    return [distinct, np.append(distinct[:-1], distinct[size // 3]), distinct % 7]


def size_for(platform, name=""):
    return 100_000 if platform == "cpu" and name != "team_tile" else 300


@pytest.mark.simulated
@pytest.mark.parametrize(
    "name",
    [
        *("plain", "costly", "team_tile"),
        *("with_scratch", "team_plain", "team_for_each_point", *ON_THE_CPU_ALONE),
    ],
)
def test_the_last_store_stays(ops, platform, name):
    if platform != "cpu" and name in ON_THE_CPU_ALONE:
        pytest.skip("CUDA has no heap and no exceptions")
    size = size_for(platform, name)
    x = np.arange(size, dtype=np.float32)
    for k in places(size):
        expected = in_turn(np.zeros_like(x), k, 3 * x)
        for _ in range(4):  # Threads join a call once it is known to be long.
            assert_equal(getattr(ops, name)(x, k), expected)


@pytest.mark.simulated
def test_the_points_order_counts_before_that_of_the_statements(ops):
    x = np.arange(300, dtype=np.float32)
    for k in places(300):
        values = np.stack([-np.ones_like(x), 3 * x], 1).ravel()
        expected = in_turn(np.zeros_like(x), np.stack([k[::-1], k], 1).ravel(), values)
        assert_equal(ops.twice(x, k), expected)


@pytest.mark.simulated
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.int8, np.bool_, np.complex64])
def test_rows_stay_whole_and_the_rest_of_the_array_is_left_alone(ops, dtype):
    x, start = (whole(3, n, 40, low=0, high=99).astype(dtype) for n in (100, 120))
    k = np.stack(places(100))
    expected = np.stack([in_turn(*each) for each in zip(start, k, x, strict=True)])
    assert_equal(ops.rows(x, k, start), expected)


@pytest.mark.simulated
def test_other_results_are_made_once(ops, platform):
    size = size_for(platform)
    x, own = whole(size, low=-3, high=4), whole(size, low=0, high=9)
    for k in places(size):
        y, who, raised, total = ops.among_others(x, k, own)
        assert_equal(y, in_turn(np.zeros_like(x), k, 3 * x))
        assert_equal(who, in_turn(np.zeros_like(k), k, range(size)))
        assert_equal(raised, own + 1)
        assert total == x.sum()


def test_points_take_turns_if_they_change_what_their_index_comes_from(ops):
    x, k = floats(5000), places(5000)[0]
    assert_equal(ops.moved(x, k)[1], in_turn(np.zeros_like(x), k // 2, x))
    assert "cannot be computed twice" in str(ferrule.load(SOURCE).moved.explain(x, k))


@pytest.mark.simulated
@pytest.mark.parametrize("name", ["plain", "team_plain"])
def test_derivatives_follow_the_last_store(ops, name):
    x, weights = np.ones(300, np.float32), np.arange(300, dtype=np.float32)
    for k in places(300):

        def f(x, k=k):
            return getattr(ops, name)(x, k)

        assert_equal(jax.jvp(f, (x,), (weights,))[1], in_turn(0 * x, k, 3 * weights))
        stays = in_turn(0 * k, k, range(300))[k] == np.arange(300)
        assert_equal(jax.vjp(f, x)[1](weights)[0], 3 * weights[k] * stays)


@pytest.mark.simulated
def test_an_index_out_of_range_is_not_taken_for_a_meeting(ops):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="index 9 is out of range"):
        ferrule.block_until_ready(ops.plain(floats(4), np.int32([1, 1, 9, 0])))


@pytest.mark.parametrize("name", ["plain", "costly"])
def test_they_keep_their_threads_and_lanes(name):
    x, k = floats(4096), places(4096)[0]
    said = getattr(ferrule.load(SOURCE), name).explain(x, k)
    assert said.lanes == getattr(ferrule.load(SOURCE, safe=False), name).explain(x, k).lanes
    text = str(said).partition("its gradient")[0]
    assert "the stores to y at" in text
    assert "one thread" not in text


@pytest.fixture(scope="module")
def simulated():
    return ferrule.load(SOURCE, simulate_cuda=True)


def code_for(op, *args):
    return _compiler.compile(*compiler_input(op, *args)).code


def findings(op, *args):
    return ferrule.check(lambda: op(*args)).findings


def test_the_checker_tells_whether_stores_meet(simulated):
    x, (distinct, _, meeting) = whole(70, 2, low=0, high=99, dtype=np.int32), places(70)
    assert not findings(simulated.rows, x, distinct, x)
    assert {each.kind for each in findings(simulated.rows, x, meeting, x)} == {"data-race"}


def test_a_program_that_was_exported_with_no_room_for_the_flag_takes_turns(monkeypatch):
    monkeypatch.setattr(compiled, "Room", lambda *fields: Room(*fields[:3]))
    ops = ferrule.load(SOURCE, simulate_cuda=True, defines=["WITH_NO_FLAG"])
    x, k = floats(300), places(300)[2]
    for op in (ops.plain, ops.with_scratch):
        assert_equal(op(x, k), in_turn(0 * x, k, 3 * x))


def test_steps_that_take_turns_after_one_has_failed_check_their_indices(simulated):
    # On a GPU a failure ends one thread, and the others go on.
    code = code_for(simulated.team_plain, floats(8), places(8)[0])
    loops = [text for text in code.split("for (u64 ") if "a2" in text and "a1[" in text]
    assert len(loops) == 3
    assert all("out of range" in text for text in loops)


def test_points_take_turns_to_read_what_their_teams_add_to(simulated):
    x, k = whole(40, low=1, high=9), np.arange(40, dtype=np.int32) % 4
    assert_equal(simulated.team_adds_and_reads(x, k)[1], 10 * np.cumsum(x))
    assert not findings(simulated.team_adds_and_reads, x, k)


def test_an_index_that_atomics_round_is_not_computed_twice(simulated):
    x, k = floats(8), places(8)[0]
    assert "emitted::check" in code_for(simulated.team_rows, floats(8, 8), k)
    assert "emitted::check" not in code_for(simulated.at_a_rounded_total, x, k)


def test_a_points_own_second_store_stays(ops):
    x, start = floats(50), floats(50, 5)
    for k in places(50):
        rows = np.eye(5, dtype=np.float32)[np.arange(50) % 5] * x[:, None]
        assert_equal(ops.one_hot(x, k, start), in_turn(start, k, rows))
