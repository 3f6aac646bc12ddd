"""Integers that wrap, and memory that is taken as another type, against NumPy and Python."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule


@pytest.fixture(scope="module")
def ops():
    with jax.enable_x64():
        yield ferrule.load(Path(__file__).with_name("bits_and_bytes.cc"), cxx_flags=["-O0"])


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def test_the_low_bits_of_a_long_give_its_sign(ops):
    x = [(7 << 32) + 5, 2**32 - 1, 2**48 - 1, 2**40 + 5, -3]
    expected = [[4 * signed(v, 32), signed(v, 48), signed(v, 40), signed(v, 16) << 24] for v in x]
    assert ops.low_bits(np.int64(x)).tolist() == expected


def test_a_long_that_is_cut_to_an_int_indexes_by_that(ops):
    assert ops.by_low_word(np.int64((7 << 32) + 1), np.float32([1, 2, 3])) == 2


def test_a_switch_sees_all_of_128_bits(ops):
    assert ops.wide_switch(np.int64([2**32, 1, 0]), np.int64([2**32, 5, 9])).tolist() == [-1, 1, 10]


def test_a_loop_ends_where_its_rising_limit_wraps(ops):
    def total(p, q, sum=0):
        return total(p + 3, (q + 1) % 2**32, (sum * 3 + p) % 2**32) if p < q else sum

    p, q = [2**32 - 101, 5], [2**32 - 6, 50]
    assert ops.chase(np.uint32(p), np.uint32(q)).tolist() == list(map(total, p, q))


def test_a_quotient_and_a_mask_of_a_negative_number_do_not_keep_points_apart(ops):
    k, expected = np.arange(-32, 32), np.zeros((34, 2), np.int32)
    for each in k:
        at = int(each / 2) + 17, each & 1
        expected[at] = 3 * expected[at] + each
    np.testing.assert_array_equal(ops.halved(np.int32(k), 0 * expected), expected)


def test_a_copy_between_plain_and_mixed_elements_keeps_each_field(ops):
    x = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(ops.parsed(x, np.arange(32)), x.view(np.uint32)[::2])
    assert ops.packed(np.ones(3, np.float32)).tolist() == [1, 1, 1, 2] * 3


def test_a_union_gives_the_float_that_it_was_given(ops):
    assert ops.registers(np.float32(5), np.arange(3)).tolist() == [6, 11, 1]
    assert jax.grad(ops.registers)(np.float32(5), 1) == 2


def test_structs_shift_within_a_struct(ops):
    assert ops.dropped(np.float32([1, 2, 3, 4]), np.arange(3)).tolist() == [3, 3, 2]


def test_a_wrapper_of_an_array_keeps_its_own_comparison(ops):
    assert ops.padded(np.float32([3, 1, 2, 4]), np.arange(5), 3).tolist() == [3, 1, 2, 4, 0]


def test_a_float_keeps_its_derivative_beside_a_pointer_and_byte_by_byte(ops):
    assert jax.grad(ops.beside_a_pointer)(np.float32(2), 2) == 4 * 2**3
    assert jax.grad(ops.swapped_bytewise)(np.float32([3, 1, 2, 4])).tolist() == [4, 3, 2, 1]


def test_no_kind_of_comparison_puts_its_constant_for_the_argument(ops):
    assert jax.jacfwd(ops.compared)(np.float32(2)) == (2 * 4, 4)
