"""Large calls run a few steps of a loop, or a few points, together in registers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lanes.mechanisms import MODES, OLDER_MACHINES, arrays, check, compare, whole_numbers


def check_blocked(mode, op, twin, *args):
    code, passes = check(mode, op, twin, *args)
    assert "jam" in passes
    return code


@pytest.mark.parametrize("mode", MODES)
def test_a_product_of_matrices_with_every_remainder_of_rows(kernel, mode):
    matmul = kernel("matmul", setting="")
    check_blocked(mode, matmul, jnp.matmul, *arrays((65, 69), (69, 83)))
    for rows in (66, 67, 68):
        compare(mode, matmul, jnp.matmul, *arrays((rows, 69), (69, 83)))


@pytest.mark.parametrize("dtype", ["float64", "complex64", "bfloat16", "int32", "int8"])
def test_a_product_of_each_type(kernel, dtype):
    with jax.enable_x64():
        a, b = arrays((67, 69), (69, 83), dtype=jnp.dtype(dtype))
        check_blocked("value", kernel("matmul"), jnp.matmul, a, b)


@pytest.mark.parametrize("shape", [(4, 70, 301), (5, 1, 301), (7, 7, 301), (301, 70, 5)], ids=str)
@pytest.mark.parametrize("mode", ["value", "vjp"])
def test_a_product_with_short_axes(kernel, mode, shape):
    m, k, n = shape
    compare(mode, kernel("matmul"), jnp.matmul, *arrays((m, k), (k, n)))


def test_a_product_with_an_empty_inner_axis(kernel):
    compare("value", kernel("matmul", setting=""), jnp.matmul, *arrays((67, 0), (0, 83)))


@pytest.mark.parametrize("axes", [(0, None), (None, 0)], ids=str)
@pytest.mark.parametrize("mode", ["value", "vjp"])
def test_a_batch_of_products_that_share_a_factor(kernel, mode, axes):
    shapes = [(67, 69), (69, 83)]
    shapes[axes.index(0)] = (3, *shapes[axes.index(0)])
    op, twin = (jax.vmap(each, axes) for each in (kernel("matmul", setting=""), jnp.matmul))
    check_blocked(mode, op, twin, *arrays(*shapes))


@pytest.mark.parametrize("machine", OLDER_MACHINES)
@pytest.mark.parametrize("mode", ["value", "vjp"])
def test_a_product_on_older_machines(kernel, mode, machine):
    op = kernel("matmul", machine=machine)
    check_blocked(mode, op, jnp.matmul, *arrays((67, 69), (69, 83)))


@pytest.mark.parametrize("mode", MODES)
def test_blocked_points_take_their_own_branches_and_keep_starting_values(kernel, mode):
    some_rows, modes = kernel("some_rows"), np.arange(67, dtype=np.int32) % 3

    def op(a, b, c, totals):
        return tuple(some_rows(a, b, modes, c, totals=totals))

    def twin(a, b, c, totals):
        product = a @ jnp.where(b == 1, 0, b)
        return c + product * (modes > 0)[:, None], totals + product.sum(0)

    check_blocked(mode, op, twin, *arrays((67, 69), (69, 83), (67, 83), (83,)))


def test_a_require_fails_wherever_its_point_lies_in_a_block(kernel):
    a, b, c = arrays((67, 69), (69, 83), (67, 83))
    for row in (0, 1, 3, 64, 66):
        modes = -(np.arange(67) == row).astype(np.int32)
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="must not be negative"):
            jax.block_until_ready(kernel("some_rows")(a, b, modes, c))


@pytest.mark.parametrize("mode", MODES)
def test_a_convolution_is_blocked_along_its_first_axis(kernel, mode):
    def twin(image, filters):
        shifted = jnp.stack([image[..., b : b + 83] for b in range(3)])
        return jnp.einsum("ocb,bchw->ohw", filters, shifted)

    op = kernel("convolve")
    code = check_blocked(mode, op, twin, *arrays((70, 3, 85), (9, 70, 3)))
    assert mode != "vjp" or "Window<" in code


@pytest.mark.parametrize("steps", [67, 4, 5])
@pytest.mark.parametrize("mode", MODES)
def test_the_blocked_steps_of_a_team_keep_the_order_of_the_tape(kernel, mode, steps):
    def twin(a, b):
        return ((a @ b) ** 2).sum(0)

    op = kernel("energy")
    code = check_blocked(mode, op, twin, *arrays((steps, 69), (69, 403)))
    assert mode != "vjp" or "tape.push" in code


@pytest.mark.parametrize("steps", [67, 4, 5])
def test_steps_record_values_that_only_some_of_them_share_among_lanes(kernel, steps):
    def twin(a, b):
        other = jnp.where(np.arange(steps)[:, None] == 0, b.sum(0), a.sum(1)[:, None])
        return (a @ b * other).sum(0)

    op = kernel("first_differs")
    code = check_blocked("vjp", op, twin, *arrays((steps, 69), (69, 403)))
    assert "tape.push" in code


def test_the_bits_of_a_row_do_not_depend_on_its_place_in_a_block(kernel):
    a = np.tile(whole_numbers((1, 69)) / np.float32(7), (67, 1))
    c = np.asarray(kernel("matmul", setting="")(a, whole_numbers((69, 83)) / np.float32(3)))
    np.testing.assert_array_equal(c, np.tile(c[0], (67, 1)))
