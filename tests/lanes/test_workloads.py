"""Typical kernels, by lanes, against NumPy."""

import functools

import jax
import numpy as np
import pytest

random = np.random.default_rng(0)


def uniform(low, high, *shape):
    return random.uniform(low, high, shape).astype(np.float32)


@pytest.fixture
def run(by_lanes):
    """With the default setting, so these kernels must choose lanes themselves."""
    return functools.partial(by_lanes, "workloads.cc", setting="")


@pytest.fixture
def forced(by_lanes):
    return functools.partial(by_lanes, "workloads.cc")


@pytest.mark.parametrize("name", ["kepler_steps", "kepler_converged"])
def test_keplers_equation_is_solved(run, name):
    mean, ecc = uniform(0, 6, 100), uniform(0, 0.7, 100)
    anomaly = run(name, mean, ecc)
    np.testing.assert_allclose(anomaly - ecc * np.sin(anomaly), mean, atol=2e-6)


def test_bits_depend_on_neither_position_nor_length(run):
    mean, ecc = uniform(0, 6, 80), uniform(0, 0.9, 80)
    whole = run("kepler_converged", mean, ecc)
    for length in range(4, 38):
        part = slice(length, 2 * length)
        np.testing.assert_array_equal(run("kepler_converged", mean[part], ecc[part]), whole[part])


def test_calls_of_fewer_members_than_a_gang_needs_are_right(find):
    op = find("workloads.cc", "kepler_converged")
    for length in range(4):
        anomaly = np.asarray(op(np.ones(length, np.float32), 0.5))
        np.testing.assert_allclose(anomaly - 0.5 * np.sin(anomaly), np.ones(length), atol=2e-6)


def test_a_require_fails_the_call_from_any_lane(find):
    op = find("workloads.cc", "kepler_converged")
    for lane in (0, 9, 20):
        ecc = np.where(np.arange(21) == lane, 1.5, 0.5).astype(np.float32)
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"not closed .*workloads\.cc:23\)"):
            jax.jit(lambda *args: op(*args))(np.ones(21, np.float32), ecc).block_until_ready()


def test_mandelbrot_counts_each_points_own_steps_in_double(run):
    im, re = np.mgrid[-1.1:1.1:23j, -1.9:0.6:41j]
    c, expected = re + 1j * im, np.zeros(re.shape, np.int32)
    z = np.zeros_like(c)
    for _ in range(30):
        inside = abs(z) <= 2
        z, expected = np.where(inside, z * z + c, z), expected + inside
    with jax.enable_x64():
        np.testing.assert_array_equal(run("mandelbrot", re, im, limit=30), expected)


@pytest.mark.parametrize("tables", [(), (70,)], ids=["shared", "one each"])
def test_binary_search_matches_numpy(run, tables):
    values, table = uniform(-0.1, 1.1, 70), np.sort(uniform(0, 1, *tables, 100))
    expected = (table < values[:, None]).sum(axis=-1)
    np.testing.assert_array_equal(run("search", values, table), expected)


def test_a_large_call_on_threads_matches_numpy(run):
    values, table = uniform(0, 1, 3, 20001), np.sort(uniform(0, 1, 3, 1, 100))
    expected = [np.searchsorted(t[0], v) for t, v in zip(table, values, strict=True)]
    np.testing.assert_array_equal(run("search", values, table), expected)


def test_collatz_passes_through_64_bit_values(run):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    starts = [*range(1, 30), 159487, 2**31 - 1]
    np.testing.assert_array_equal(run("collatz", np.int32(starts)), list(map(steps, starts)))


def test_lanes_that_return_early_keep_their_result(run):
    x = uniform(0, 100, 50)
    w = run("lambert", x)
    np.testing.assert_allclose(w * np.exp(w), x, rtol=3e-6)


def test_adaptive_steps_follow_a_pendulum(run):
    start = uniform(0.1, 2.5, 20)
    angle, speed, dt = start.astype(np.float64), 0, 1e-3
    for _ in range(4000):  # Leapfrog.
        middle = speed - dt / 2 * np.sin(angle)
        angle = angle + dt * middle
        speed = middle - dt / 2 * np.sin(angle)
    np.testing.assert_allclose(run("pendulum", start), angle, atol=2e-4)


def test_gravity_sums_over_a_shared_array(run):
    places, bodies = uniform(0, 1, 301, 3), uniform(0, 1, 200, 3)
    apart = bodies - places[:, None].astype(np.float64)
    expected = (apart / (0.01 + (apart**2).sum(-1, keepdims=True)) ** 1.5).sum(1)
    np.testing.assert_allclose(run("gravity", places, bodies), expected, atol=2e-3)


@pytest.mark.parametrize("width", [4, 16, 17, 18, 47])
def test_stencils_treat_their_borders(forced, width):
    image = uniform(0, 1, 5, width)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    np.testing.assert_allclose(forced("blur_clamped", image), windows.mean((2, 3)), rtol=1e-6)
    inner = (windows * [[0, 1, 0], [1, -4, 1], [0, 1, 0]]).sum((2, 3))[1:-1, 1:-1]
    np.testing.assert_allclose(forced("laplace", image), np.pad(inner, 1), atol=1e-6)


def test_a_bilinear_warp_reproduces_a_plane_under_vmap(find):
    rows, columns = np.indices((9, 37), np.float32)
    down, across = uniform(-3, 3, 2, 2, 9, 37)
    y, x = rows + down, columns + across
    expected = np.where((y >= 0) & (y < 8) & (x >= 0) & (x < 36), 2 * y + x, 0)
    op = find("workloads.cc", "warp", "always")
    assert op.explain(rows, down, across).lanes
    moved = jax.vmap(op, (None, 0, 0))(2 * rows + columns, down, across)
    np.testing.assert_allclose(moved, expected, rtol=1e-6)


def test_a_hash_generator_adds_into_a_sum(run):
    state = seeds = np.arange(77, dtype=np.uint32)
    draws = []
    for _ in range(20):
        state = state * np.uint32(747796405) + np.uint32(2891336453)
        word = ((state >> ((state >> 28) + 4)) ^ state) * np.uint32(277803737)
        draws.append(((word >> 22 ^ word) >> 8) / 2**24)
    expected = (np.square(draws[::2]) + np.square(draws[1::2]) < 1).sum()
    assert run("darts", seeds, throws=10) == expected
