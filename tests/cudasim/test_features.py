"""What CUDA code computes on the simulator, against NumPy and SciPy."""

import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import ferrule
from processes import run_python

HERE = Path(__file__).parent
f32, i32, u32 = np.float32, np.int32, np.uint32
rng = np.random.default_rng(0)
ANY = np.zeros(1, f32)
# JAX raises the second for a program that has run before.
FAILED = (jax.errors.JaxRuntimeError, ValueError)


@pytest.fixture(scope="module", params=["g++", "clang++"], autouse=True)
def compiler(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", request.param)
        ferrule.cudasim.register(HERE / "features.cu")
        yield request.param


def call(name, x, *results):
    """Each result is a shape and a dtype. With none, there is one like `x`."""
    types = [jax.ShapeDtypeStruct(*result) for result in results or [(x.shape, x.dtype)]]
    arrays = [np.asarray(y) for y in jax.ffi.ffi_call(f"Sim{name}", types)(x)]
    return arrays if len(arrays) > 1 else arrays[0]


def floats(*shape):
    return rng.standard_normal(shape).astype(f32)


def line_of(comment):
    lines = (HERE / "threads.cu").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(f"//.* {comment}$", line))


def test_every_way_of_writing_a_launch_runs_once():
    assert call("Launches", ANY, ((), i32)) == 2**13 - 1


def test_code_that_leans_on_nvcc_and_the_toolkit_builds():
    x = floats(32, 4)
    np.testing.assert_array_equal(call("Staged", x), np.pad(x[::-1, :3], [(0, 0), (0, 1)]))


def test_each_thread_of_a_3d_grid_has_its_own_coordinates():
    shape = (2, 3, 4, 3, 5, 7)
    got = call("Grid", ANY, ((*shape, 6), i32))
    np.testing.assert_array_equal(got, np.moveaxis(np.indices(shape), 0, -1))


def test_static_shared_tiles_multiply_matrices():
    x = floats(32, 32)
    np.testing.assert_allclose(call("MatrixSquare", x), x @ x, atol=1e-4)


@pytest.mark.parametrize("size", [5, 3000, 20_000])
def test_dynamic_shared_memory_reaches_the_limit_that_was_asked_for(size):
    x = floats(size)
    np.testing.assert_array_equal(call("Reverse", x), x[::-1])


def test_dynamic_shared_memory_ends_at_the_limit_that_was_asked_for():
    with pytest.raises(FAILED, match=r"Flip.* 104000 bytes .* may have 102400"):
        call("Reverse", floats(26_000))


def test_shared_memory_starts_as_nan_in_every_block():
    assert np.isnan(call("Uninitialised", floats(2))).all()


def test_symbol_copies_reach_constant_and_device_variables():
    x = floats(300)
    y, calls = call("Polynomial", x, (x.shape, f32), ((), u32))
    np.testing.assert_allclose(y, -np.polyval([x[0], 2, 1.5], x), atol=1e-5)
    assert calls == 300


def test_kernels_print(capfd):
    call("Print", np.array([1.5, 2.5], f32))
    assert capfd.readouterr().out == "thread 0 has 1.5\nthread 1 has 2.5\n"


def test_warp_operations_follow_their_masks_and_widths():
    x = rng.permutation(1000)[:64].astype(i32)
    t = np.arange(64)
    lane, base, warps = t % 32, t // 32 * 32, x.reshape(2, 32)

    def mask(votes):
        return (votes.astype(np.int64) << np.arange(32)).sum(axis=-1)

    expected = [
        x[base + 5],
        x[t // 8 * 8 + (t + 1) % 8],
        x[np.where(t % 16 >= 3, t - 3, t)],
        x[np.where(t % 16 < 13, t + 3, t)],
        x[t ^ 6],
        mask(warps % 2)[t // 32],
        np.where(t < 32, 1, 2),
        mask(warps[t // 32] % 3 == x[:, None] % 3),
        warps.sum(axis=1)[t // 32],
        -warps.max(axis=1)[t // 32],
        np.where(lane < 16, x[base], warps[:, 16:].max(axis=1)[t // 32]),
        np.where(lane % 4 == 0, 0x11111111, 0),
        np.full(64, (x % 2).sum()),
        np.full(64, 2),
    ]
    got = call("Warps", x, ((14, 64), i32))
    np.testing.assert_array_equal(got, np.array(expected).astype(i32))


def test_barriers_and_votes_do_not_wait_for_threads_that_returned():
    x = floats(40)
    np.testing.assert_allclose(call("EarlyExit", x), x.sum() + np.repeat([32, 8], [32, 8]), 1e-5)


def test_atomics_combine_every_thread():
    x = rng.integers(1, 1000, 64, i32)
    y, sums = call("Atomics", x, ((11,), i32), ((2,), f32))
    bits = [np.bitwise_or.reduce(x), np.bitwise_xor.reduce(x)]
    assert list(y[:8]) == [x.sum(), -x.sum(), -x.max(), x.max(), *bits, 64 % 10, -64 % 10]
    assert (y[8] + y[9], y[10]) == (x.sum(), 2 * x.sum())
    np.testing.assert_array_equal(sums, x.reshape(2, 32).sum(axis=1) / 2)


def test_a_thread_can_spin_on_a_later_one():
    np.testing.assert_array_equal(call("Spin", ANY, ((40,), i32)), np.arange(40))


@pytest.mark.parametrize(
    ("how", "comment", "message"),
    [
        (0, "skipped barrier", "not all threads reach this barrier"),
        (1, "two barriers", "thread 0 waits here, and thread 1 at another"),
        (2, "uneven loop", "not all threads reach this barrier"),
        (3, "absent lanes", "the mask 0xffffffff, which not all of those lanes reach"),
        (4, "own lane", "thread 1 calls a warp operation whose mask 0x00000001 leaves out"),
        (5, "assertion", "thread 7 of block 0 of Fail fails the assertion how != 5"),
        (6, "trap", "calls __trap"),
    ],
)
def test_a_kernels_fault_fails_its_call_and_no_other(how, comment, message):
    expected = rf"SimFails: .*threads\.cu:{line_of(comment)}: .*{message}"
    with pytest.raises(FAILED, match=expected):
        call("Fails", np.zeros(how, f32), ((64,), i32))
    assert (call("Fails", np.zeros(7, f32), ((64,), i32)) == 7).all()


def test_waiting_for_a_later_block_is_refused_rather_than_hanging():
    with pytest.raises(FAILED, match="lacks: blocks that wait for later ones"):
        call("GridBarrier", ANY)


def test_16_bit_floats_round_as_numpy_does():
    # Random bits, and the ties of both formats.
    bits = rng.integers(0, 2**32, 30_000, u32)
    x = np.concatenate([bits, bits & ~u32(0xFFF), bits & ~u32(0x7FFF)]).view(f32)
    x = np.concatenate([x, f32([np.inf, -np.inf, 65519.99, 65520, 2**-25, -0.0])])
    types = (np.float16, jnp.bfloat16, np.float16)
    half, bfloat, toward_zero = call("Round", x, *((x.shape, dtype) for dtype in types))
    with np.errstate(all="ignore"):
        nearest = x.astype(np.float16)
        np.testing.assert_array_equal(half, nearest)
        np.testing.assert_array_equal(bfloat.astype(f32), x.astype(jnp.bfloat16).astype(f32))
        inward = np.where(abs(nearest) > abs(x), np.nextafter(nearest, np.float16(0)), nearest)
    np.testing.assert_array_equal(toward_zero, inward)


def test_every_16_bit_float_widens_exactly():
    bits = np.arange(2**16, dtype=np.uint16)
    half, bfloat = call("Widen", bits, (bits.shape, f32), (bits.shape, f32))
    np.testing.assert_array_equal(half, bits.view(np.float16).astype(f32))
    np.testing.assert_array_equal(bfloat, bits.view(jnp.bfloat16).astype(f32))


def test_half_pairs_compute_shuffle_and_add_atomically():
    x = floats(64, 2).astype(np.float16)
    y, count = call("HalfPairs", x, (x.shape, x.dtype), ((), x.dtype))
    fused = (x.astype(float) * x[np.arange(64) ^ 1] + 1).astype(np.float16)
    np.testing.assert_array_equal(y, fused - np.sqrt(abs(x)))
    assert count == (x[:, 0] > x[:, 1]).sum()


def test_vector_types_have_cudas_layout():
    x = floats(50, 4)
    q = (x[:, 0] + 1j * x[:, 1]) / (x[:, 2] + 1j * x[:, 3])
    expected = np.stack([x[:, 3], x[:, 2], q.real, q.imag], axis=1)
    np.testing.assert_allclose(call("Vectors", x), expected, rtol=1e-5, atol=1e-6)


def test_maths_functions_agree_with_scipy():
    x = np.arange(1, 256, dtype=f32) / 256
    v = x.astype(float)
    expected = [
        *(v**-0.5, v**-0.5, np.exp(v), np.log(v), np.sin(2 * v) / 2),
        *(np.sin(9 * np.pi * v), np.cos(9 * np.pi * v), special.erfinv(2 * v - 1)),
        *(special.erfcinv(v**3), special.erfcx(40 * v), special.ndtr(v), special.ndtri(v)),
        *(1 / np.cbrt(v), np.sqrt(v * v + 5), np.clip(3 * v - 1, 0, 1), v, 1 / v, np.floor(-9 * v)),
    ]
    np.testing.assert_allclose(call("Maths", x, ((18, 255), f32)), expected, rtol=1e-6, atol=1e-12)


def test_integer_intrinsics_agree_with_python():
    values = [0, 1, 2**31, 2**32 - 1, *map(int, rng.integers(0, 2**32, 20))]
    expected = [
        [
            *(v.bit_count(), 32 - v.bit_length(), (v & -v).bit_length(), int(f"{v:032b}"[::-1], 2)),
            *(v * v >> 32, int.from_bytes(v.to_bytes(4), "little"), (v << 8 | v >> 24) % 2**32),
        ]
        for v in values
    ]
    assert call("Bits", np.array(values, u32), ((24, 7), u32)).tolist() == expected


def test_data_passes_through_every_kind_of_memory_and_a_host_function():
    x = floats(1000)
    np.testing.assert_array_equal(call("Memories", x), 16 * x)


def test_2d_copies_follow_their_pitches():
    x = floats(4, 6)
    np.testing.assert_array_equal(call("Pitched", x), np.pad(x[:, 1:3], [(0, 0), (3, 1)]))


def test_launches_have_cudas_limits():
    assert list(call("Limits", ANY, ((11,), i32))) == [0, 0, 9, 9, 9, 9, 9, 9, 9, 1, 1]


def test_the_last_error_stays_until_it_is_collected():
    assert list(call("Errors", ANY, ((11,), i32))) == [2, 0, 2, 2, 0, 101, 1, 400, 1, 1, 0]


def test_a_kernels_fault_sticks_for_the_rest_of_the_call(capfd):
    with pytest.raises(FAILED, match="__trap"):
        call("Sticky", ANY)
    assert capfd.readouterr().out == "cudaErrorLaunchFailure, cudaErrorLaunchFailure\n"


def test_a_launch_that_fails_unnoticed_fails_the_call():
    with pytest.raises(FAILED, match=r"runtime\.cu:\d+: Twice .* 2000 threads"):
        call("Unchecked", ANY)


def test_queries_describe_the_device_and_xlas_stream():
    assert list(call("Queries", ANY, ((6,), i32))) == [1024, 32, 1, 1, 1, 1]


def before(sums, first=0):
    return np.concatenate([[first], sums[:-1]])


def test_cub_reduces_and_scans_a_block():
    x = rng.integers(1, 1000, 160, i32)
    own, sums, only_first = x[:80], x.cumsum(), np.arange(80) == 0
    composed = itertools.accumulate(map(int, own), lambda b, more: (3 * b + more) % 2**32)
    expected = [
        *(
            x.sum() * only_first,
            x[:41].max() * only_first,
            before(sums)[:80],
            np.full(80, sums[79]),
        ),
        *(np.minimum.accumulate(before(own, 300)), sums[0::2], sums[1::2]),
        *(7 + before(sums).reshape(2, 80)),
        np.array(list(composed), u32).view(i32),
    ]
    np.testing.assert_array_equal(call("CubBlock", x, ((10, 80), i32)), expected)


def test_cub_reduces_and_scans_warps_of_any_width():
    x = rng.integers(1, 1000, 64, i32)
    t, warps, eights = np.arange(64), x.reshape(2, 32), x.reshape(8, 8)
    expected = [
        warps[:, :20].sum(axis=1)[t // 32] * (t % 32 == 0),
        eights.cumsum(axis=1).ravel() * (t // 8 != 2),
        eights.sum(axis=1)[t // 8] * (t // 8 != 2),
        warps[:, :5].max(axis=1)[t // 32] * (t % 32 == 0),
    ]
    np.testing.assert_array_equal(call("CubWarps", x, ((4, 64), i32)), expected)


def test_cub_gives_a_blocks_total_to_its_first_thread_alone():
    x = floats(2, 128)
    y = call("CubEveryThread", x)
    np.testing.assert_allclose(y[:, 0], x.sum(axis=1), atol=1e-4)
    assert np.isnan(y[:, 1:]).all()


def test_cub_reduces_an_array_and_refuses_too_little_storage():
    x = floats(300_000) + 3
    total = x.sum(dtype=float)
    expected = [total, x.min(), x.max(), total + 5, np.finfo(f32).min, 1]
    np.testing.assert_allclose(call("CubReduces", x, ((6,), f32)), expected, rtol=3e-7)


def test_cub_scans_an_array_also_in_place():
    x = rng.integers(-9, 9, 1000).astype(f32)
    inclusive, exclusive = call("CubScans", x, *[(x.shape, f32)] * 2)
    np.testing.assert_array_equal(inclusive, np.maximum.accumulate(x).cumsum())
    np.testing.assert_array_equal(exclusive, np.minimum.accumulate(before(before(x.cumsum()), -2)))


def test_cub_selects_in_order():
    x = rng.integers(-1, 3, 200).astype(f32)
    y, rest = call("CubSelects", x, (x.shape, f32), ((12,), i32))
    positive, unique, flagged = rest[:3]
    assert list(y[:positive]) == [v for v in x[:100] if v > 0]
    assert list(y[100:][:unique]) == [v for v, _ in itertools.groupby(x[:100])]
    assert list(rest[3:].view(f32)[:flagged]) == list(x[:9][x[1:10] != 0])


def test_cub_sorts_floats_stably_with_both_zeros_alike():
    x = np.concatenate([floats(500).round(1), f32([-0.0, 0, -0.0, np.inf, -np.inf])])
    keys, order = call("CubSortsPairs", x, (x.shape, f32), (x.shape, i32))
    np.testing.assert_array_equal(order, np.argsort(-x, kind="stable"))
    np.testing.assert_array_equal(keys.view(i32), x[order].view(i32))


def test_cub_sorts_by_a_range_of_bits_or_by_a_comparison():
    x = floats(500)
    nearest, by_bits = call("CubSortsKeys", x, (x.shape, f32), (x.shape, f32))
    np.testing.assert_array_equal(nearest, sorted(x, key=abs))
    np.testing.assert_array_equal(by_bits, x[np.argsort(x.view(i32) >> 28, kind="stable")])


def test_threads_may_call_at_once():
    def polynomial_is_right(x):
        y, _ = call("Polynomial", x, (x.shape, f32), ((), u32))
        return np.allclose(y, -np.polyval([x[0, 0], 2, 1.5], x), atol=1e-4)

    def square_is_right(x):
        return np.allclose(call("MatrixSquare", x), x @ x, atol=1e-4)

    with ThreadPoolExecutor(6) as pool:
        runs = [
            pool.submit(test, floats(32, 32))
            for test in [polynomial_is_right, square_is_right] * 50
        ]
    assert all(run.result() for run in runs)


def test_portable_fibers_give_the_same_results(compiler):
    if compiler != "g++":
        pytest.skip("fibers belong to the runtime, whichever compiler built the kernels")
    code = """
        import sys, ferrule, jax, numpy as np
        ferrule.cudasim.register(sys.argv[1])
        x = np.arange(1024, dtype=np.float32).reshape(32, 32) % 7
        y = jax.ffi.ffi_call("SimMatrixSquare", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
        np.testing.assert_array_equal(y, x @ x)
    """
    run_python(code, HERE / "features.cu", env={"FERRULE_CUDASIM_PORTABLE": 1})
