"""Element types, and how a call's types follow from its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_close, assert_equal, floats, numpy_index_add, whole

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_number_type_is_read_and_summed(ops, dtype):
    rows, index = whole(40, 3, low=0, high=4, dtype=jnp.dtype(dtype)), np.arange(40, dtype="i4") % 2
    rows = rows * (1 + 2j) if "complex" in dtype else rows
    with jax.enable_x64(True):
        table = ops.index_add(rows, index, table=rows[:2])
    assert table.dtype == dtype
    np.testing.assert_array_equal(table, numpy_index_add(rows, index, rows[:2]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex128"])
def test_elements_of_every_width_broadcast(ops, dtype):
    first, a, b = whole(7, 1) > 0, whole(7, 5, dtype=dtype), whole(5, dtype=dtype)
    with jax.enable_x64(True):
        chosen = ops.choose(first, a, b)
    assert chosen.dtype == dtype
    np.testing.assert_array_equal(chosen, np.where(first, a, b))


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_16_bit_floats_compute_in_float_and_round_when_stored(ops, dtype):
    a, b, c = (floats(500, seed=seed).astype(dtype) for seed in range(3))
    expected = (a.astype(np.float32) * b.astype(np.float32) + c.astype(np.float32)).astype(dtype)
    np.testing.assert_array_equal(ops.madd(a, b, c), expected)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        (1.5, 2, True),
        (np.float16(2), 2.5, 1),
        (np.ones(2, np.int32), np.ones(2, np.float16), 1.0),
        (np.ones(2, np.float16), np.ones(2, jnp.bfloat16), 1),
        (np.ones(2), np.float32(3), 1),
        (np.ones(2, np.int8), 3, 4),
    ],
    ids=str,
)
def test_type_parameter_takes_jaxs_promotion(ops, arguments, x64):
    with jax.enable_x64(x64):
        a, b, c = map(jnp.asarray, arguments)
        assert ops.madd(*arguments).dtype == jnp.result_type(a, b, c)
        assert jax.eval_shape(ops.madd, a, b, c).dtype == jnp.result_type(a, b, c)
        assert_equal(ops.madd(*arguments).astype(float), (a * b + c).astype(float))


def test_complex_of_a_type_parameter_takes_real_arguments_too(ops):
    z, angle = floats(9) + 1j * floats(9, seed=1), floats(9, seed=2)
    assert_close(ops.rotate(z, angle), (z * np.exp(1j * angle), np.abs(z)))
    assert_close(ops.rotate(2, angle).turned, 2 * np.exp(1j * angle))


def test_complex_of_a_type_parameter_needs_no_promotion(ops):
    with jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(ops.rotate, floats(9), floats(9)).turned.dtype == "complex64"


def test_float_maths_promotes_an_integer_type(examples):
    assert_equal(examples.kepler(1, 0), examples.kepler(1.0, 0.0))


def test_float_maths_on_a_size_does_not_stop_an_integer_op(ops):
    assert ops.mean_step(np.arange(9) * 3) == 8


def test_concrete_type_takes_weak_values_and_arrays_that_widen(ops):
    table = np.float16([1, 2, 3])
    assert_equal(ops.lookup(table, np.uint8([2, 0])), np.array([3, 1]))
    assert ops.lookup(table, 1) == 2
    assert_equal(ops.widened(np.int32([-5, 7]), np.float32(0.5)), np.array([-4.5, 7.5]))


@pytest.mark.parametrize(
    ("table", "index", "message"),
    [
        (floats(3), np.uint32(1), "index must be int32, got uint32"),
        (floats(3), 1.0, "index must be int32, got a weakly typed float32"),
        (np.arange(3, dtype=np.int32), 1, "table must be float32, got int32"),
        (floats(3) * 1j, 1, "table must be float32, got complex64"),
    ],
)
def test_concrete_type_refuses_a_conversion_that_loses(ops, table, index, message):
    with pytest.raises(TypeError, match=f"lookup: {message}"):
        ops.lookup(table, index)


def test_python_integer_must_fit_its_type(ops):
    assert ops.madd(np.uint32(1), 4_000_000_000, 0) == np.uint32(4_000_000_000)
    assert ops.madd(np.float32(1), 2**40, 0) == 2.0**40
    with pytest.raises(ValueError, match=r"madd: b must fit int8 \(-128 to 127\), got 300"):
        ops.madd(np.int8(1), 300, 0)


def test_64_bit_result_needs_x64(ops):
    with pytest.raises(TypeError, match=r"code is int64.*jax_enable_x64"):
        ops.coordinates(a=1, b=1, c=1, T=jnp.int64)


def test_long_long_and_references_are_taken_as_written(ops):
    with jax.enable_x64(True):
        total = ops.spellings(np.arange(4) << 40, offset=5)
        assert (total.dtype, int(total)) == ("uint64", (6 << 40) + 5)
