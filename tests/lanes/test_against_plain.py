"""Lanes give what the plain loop gives, for each feature."""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest

random = np.random.default_rng(0)
X = (random.integers(-80, 80, 53) / 4).astype(np.float32)
K = random.integers(-30, 30, 53).astype(np.int32)
QUICK = ["-O1"]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")


@pytest.fixture
def compare(by_lanes, plainly):
    def compare(source, name, *args, rtol=0, flags=QUICK, **statics):
        got = jax.tree.leaves(by_lanes(source, name, *args, flags=flags, **statics))
        plain = jax.tree.leaves(plainly(source, name, *args, **statics))
        for mine, expected in zip(got, plain, strict=True):
            assert mine.dtype == expected.dtype
            if rtol:
                np.testing.assert_allclose(mine, expected, rtol=rtol, atol=rtol)
            else:
                assert mine.tobytes() == expected.tobytes(), np.argwhere(mine != expected)

    return compare


def test_helpers_lambdas_arrays_and_structs(compare):
    compare("features.cc", "language", X, K)


def test_maths_with_mixed_types_and_special_values(compare):
    x = np.concatenate([X[:49], np.float32([np.nan, np.inf, -0.0, 1e9])])
    # `lround` of a NaN or an infinity is undefined, but is added to a NaN.
    compare("features.cc", "maths", x, K, rtol=2e-6)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.int8, jnp.bool_, jnp.uint64])
def test_each_step_rounds_to_the_stored_type(compare, dtype):
    values = X / 3 if jnp.issubdtype(dtype, jnp.floating) else np.int64(K) * 0x0123_4567_89AB_CD
    with jax.enable_x64():
        x = values.astype(dtype)
        compare("features.cc", "stored", x, x[:8], K, x[::-1])


def test_remainders_and_loads_that_move_out_of_loops(compare):
    with jax.enable_x64():
        compare("features.cc", "modular", random.integers(-1e9, 1e9, (99, 2), np.int32), 20)


def test_conditions_on_coordinates_wherever_they_cut_a_gang(compare):
    for length in (5, 64, 150):
        for edge in (0, 1, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 200):
            compare("features.cc", "borders", np.resize(K, length), edge=edge)


def test_counters_that_lanes_leave_at_different_steps(compare):
    compare("features.cc", "counters", K, np.sort(K[:20]))


def test_what_a_loop_remembers_follows_every_input(compare):
    for scale, gap in ((1.0, 3), (0.5, 3), (0.5, 0), (1.0, 3)):
        widths = np.float32([2, 2, 3])
        compare("features.cc", "weights", X, widths, scale=scale, gap=gap, steps=700, rtol=1e-5)


def test_complex_numbers(compare):
    compare("features.cc", "orbit", (X + 1j * K).astype(np.complex64) / 20, rtol=1e-5)


def test_sums_shared_and_for_each_mapped_member(compare, find):
    with jax.enable_x64():
        compare("features.cc", "sums", K)
        for keys in (K[:50].reshape(5, 10), K):
            expected = jax.vmap(find("features.cc", "sums", "0", ["-O0"]))(keys)
            got = jax.vmap(find("features.cc", "sums", "always", QUICK))(keys)
            jax.tree.map(np.testing.assert_array_equal, got, expected)


@pytest.mark.parametrize(
    ("bad", "text"), [(2000, "index 2000 is out of range .* bins"), (-2000, "k is too small")]
)
def test_only_a_running_lane_fails(find, bad, text):
    with jax.enable_x64(), pytest.raises(jax.errors.JaxRuntimeError, match=text):
        op = find("features.cc", "sums", "always", QUICK)
        keys = np.where(np.arange(53) == 50, bad, K).astype(np.int32)
        jax.block_until_ready(jax.jit(lambda k: op(k))(keys))


@pytest.mark.parametrize("length", [1, 17, 53])
def test_a_teams_loops(compare, length):
    compare("features.cc", "teamed", np.stack([K, 100 * K, K // 9])[:, :length])


@on_x86
def test_the_flags_and_not_the_host_decide_the_width_of_a_gang(find):
    def lanes(machine):
        image = np.zeros((9, 99))
        op = find("workloads.cc", "warp", "always", [*QUICK, f"-march={machine}"])
        return op.explain(image, image, image).lanes

    with jax.enable_x64():
        assert 0 < lanes("x86-64") < lanes("skylake-avx512")
