"""Functions and effects of a `.cu` file."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_equal, floats

pytestmark = [
    pytest.mark.simulated,
    pytest.mark.parametrize("platform", ["simulator", "gpu"], indirect=True),
]

FAILED = jax.errors.JaxRuntimeError


def test_a_plan_with_a_temporary_buffer_serves_ten_calls(functions):
    transfer = np.exp(1j * floats(10, 14))
    propagate = jax.jit(functions.propagate)
    fields = [np.complex64(floats(2, 5, 7) * 1j**call + call) for call in range(10)]
    before = functions.count_plans()
    results = [propagate(field, transfer) for field in fields]
    assert functions.count_plans() - before == 1
    for result, field in zip(results, fields, strict=True):
        expected = np.fft.ifft2(np.fft.fft2(field, (10, 14)) * transfer)[..., :5, :7]
        np.testing.assert_allclose(result, expected, atol=2e-4)


def test_the_whole_batch_is_cut_only_where_another_argument_changes(functions):
    x = np.arange(2 * 3 * 4 * 5, dtype=np.float32).reshape(2, 3, 4, 5)
    assert_equal(functions.scale(x, 2.0), 2 * x + 24)
    factors = np.float32([2, 3])[:, None, None]
    assert_equal(functions.scale(x, factors), factors[..., None] * x + 12)
    assert functions.scale(x[:0], 2.0).shape == (0, 3, 4, 5)


def test_a_kernel_of_ones_own_adds_to_a_sum(functions):
    x = np.random.default_rng(0).integers(2, size=(9, 1000), dtype=np.int32)
    assert_equal(functions.histogram(x, bins=3), np.float16(np.bincount(x.ravel(), minlength=3)))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([0, 13], "13 is unlucky"),
        ([0] * 13, "13 values are too many"),
        ([0, -70], "index -70 is out of range for axis 0 of counts, which has length 3"),
        ([0] * 2000, r"a launch .* failed: invalid \w+.* \(cudaErrorInvalid"),
    ],
)
def test_a_failure_names_the_op_and_leaves_the_device_usable(functions, finish, x, message):
    with pytest.raises(FAILED, match=f"histogram: {message}"):
        finish(functions.histogram(np.int32(x), bins=3))
    assert_equal(finish(functions.histogram(np.int32([2, 2]), bins=3)), np.float16([0, 0, 2]))


def test_effects_run_in_order_and_are_not_dropped(functions):
    @jax.jit
    def write(digits):
        functions.append(digits[0], first=True)
        jax.vmap(functions.append)(digits[1:3])
        return functions.append(digits[3])

    assert write(jnp.arange(1.0, 5.0)[:, None]) == 1234


def test_a_state_made_from_an_address_in_the_calls_memory_is_never_stale(functions):
    values = jnp.array([1.0, 2.0, 4.0])
    sums = jax.lax.map(lambda value: functions.add_by_address(value[None], 10 * value), values)
    assert_equal(sums, 12 * values)
