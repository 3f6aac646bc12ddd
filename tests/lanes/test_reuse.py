"""Rows and values that gangs share, keep or turn give exactly the results of a twin."""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lanes.mechanisms import arrays, check, compare

MODES = ("value", "vjp")


@pytest.fixture
def op(find, request):
    """One that no other test has built, so the compiler is sure to see it."""
    flags = [f"-DTEST={zlib.crc32(request.node.name.encode())}"]
    return lambda name, setting="": find("reuse.cc", name, setting, flags)


@pytest.mark.parametrize("mode", MODES)
def test_rows_at_computed_places_are_transposed(op, mode):
    def twin(x, gate):
        e = np.arange(len(gate))
        return jnp.where(gate < 0, 0, (x[e * e % len(x)] * x[e * 7 % len(x)]).sum(1))

    edges = op("edges", "always")
    code, _ = check(mode, edges, twin, *arrays((29, 75), (101,)))
    assert "Columns<" in code
    for d in (1, 7, 32, 33):
        compare(mode, edges, twin, *arrays((29, d), (101,)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("matrices", [(), (3,)], ids=["shared", "own"])
def test_a_matrix_is_transposed_once_and_its_gradient_runs_along_rows(op, mode, matrices):
    def twin(a, y):
        for _ in range(3):
            y = (a * y[..., None, :]).sum(-1)
            y -= 8 * jnp.floor(y / 8)
        return y

    powers, inputs = op("powers"), arrays((*matrices, 70, 70), (3, 70))
    code, _ = check(mode, powers, twin, *inputs)
    assert "KeptColumns" in code
    assert "one element" not in str(powers.explain(*inputs).gradient)
    if mode == "value":  # Too many pieces to keep.
        compare(mode, powers, twin, *arrays((*matrices, 401, 401), (3, 401)))


def test_updates_of_a_points_own_row_run_by_lanes(op):
    def twin(table, weights):
        b, k = np.indices(weights.shape)
        return (weights[..., None] * table[(b * b + k) % len(table)]).sum(1)

    bags, inputs = op("bags"), arrays((29, 75), (101, 5))
    assert "one element" not in str(bags.explain(*inputs))
    compare("value", bags, twin, *inputs)


@pytest.mark.parametrize("mode", MODES)
def test_what_follows_from_a_step_is_each_members_own(op, mode):
    def twin(x, rates, shifts):
        angles = rates[..., None] + np.arange(shifts.shape[-1]) % 5 + shifts[..., None, :]
        total = jnp.floor(3 * jnp.cos(angles)).sum((-1, -2))
        return jnp.where(x > 1, 0, x * total[..., None])

    check(mode, op("filter"), twin, *arrays((3, 500), (3, 66), (3, 90)))


@pytest.mark.parametrize("mode", MODES)
def test_short_last_axes_of_an_index_lie_within_a_lane(op, mode):
    def twin(x, y):
        a, b = np.indices(x.shape[2:])
        return y + (a + 2 * b) * jnp.concatenate([x[:, 1:], x[:, -1:]], 1) * x[:, :, :1]

    colours, inputs = op("colours"), arrays((67, 131, 2, 3), (67, 131, 2, 3))
    assert "last long axis" in str(colours.explain(*inputs))
    compare(mode, colours, twin, *inputs)


@pytest.mark.parametrize("mode", MODES)
def test_a_flat_index_reaches_its_neighbours_and_is_checked(op, mode):
    def twin(x, gain):
        return gain[:, None] * x.at[1:, :-1].set(x[:-1, 1:])

    flat = op("flat")
    for shape in ((9, 37), (40, 1), (1, 40)):
        compare(mode, flat, twin, *arrays(shape, shape[:1]))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"index 7 is out of range .* of gain"):
        flat(*arrays((9, 37), (7,))).block_until_ready()


def test_a_row_is_staged_for_a_loop_that_may_leave_early(op):
    def twin(x):
        sums = jnp.cumsum(x * x, 1)
        return jnp.where(sums > 150, sums, sums[:, -1:]).min(1)

    until, inputs = op("until"), arrays((70, 75))
    assert "one element" not in str(until.explain(*inputs))
    compare("value", until, twin, *inputs)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_integers_divide_exactly(by_lanes, dtype):
    random = np.random.default_rng(0)
    bits = np.repeat([8, 31, 32, 33, 53, 64], 128).astype(np.uint64)
    a, b = random.integers(0, 2**64, (2, len(bits)), np.uint64) >> (64 - bits)
    a, b = a.astype(dtype), (b >> random.integers(0, 30, len(b), np.uint64)).astype(dtype)
    with jax.enable_x64():
        quotient, rest = by_lanes("reuse.cc", "divide", a, b)
    expected = np.fmod(a, np.where(b == 0, 1, b).astype(dtype))
    np.testing.assert_array_equal(rest, expected)
    np.testing.assert_array_equal(quotient * b + rest, np.where(b == 0, 0, a))
