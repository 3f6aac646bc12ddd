"""Each kind of parameter does what its declaration says."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_close, assert_equal, floats, numpy_index_add, whole


def test_kepler_solves_its_equation(examples):
    mean, ecc = np.linspace(0, 6, 50, dtype=np.float32), np.float32([[0], [0.3], [0.7]])
    anomaly = np.asarray(examples.kepler(mean, ecc), np.float64)
    assert_close(anomaly - ecc * np.sin(anomaly), np.broadcast_to(mean, (3, 50)))


def test_rms_norm_matches_numpy(examples):
    x, weight = floats(3, 70), floats(70)
    expected = x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.5) * weight
    assert_close(examples.rms_norm(x, weight, eps=0.5), expected)


@pytest.mark.simulated
def test_index_runs_once_for_each_point_of_each_member(ops, examples):
    a, b = whole(2, 1, 5, 7), whole(3, 7, 4)
    assert_equal(ops.matmul(a, b), a @ b)
    assert_equal(examples.slope(a), np.diff(a))


def test_index_with_one_axis_is_an_integer_and_dims_round_down(ops):
    for n in (0, 1, 6, 7):
        assert_equal(ops.evens(whole(2, n)), whole(2, n)[:, ::2])


def test_op_without_arguments_takes_its_dims_and_type_as_keywords(ops):
    code = ops.coordinates(a=2, b=3, c=4, T=jnp.int32)
    assert code.dtype == jnp.int32
    assert_equal(code, np.tensordot([100, 10, 1], np.indices((2, 3, 4)), 1))


def test_sum_starts_at_zero_or_at_the_given_array(ops):
    rows, index, table = whole(4, 9, 3), whole(9, low=0, high=5, dtype=np.int32), whole(5, 3)
    assert_equal(ops.index_add(rows, index, n=5), numpy_index_add(rows, index, 0 * table))
    assert_equal(ops.index_add(rows, index, table=table), numpy_index_add(rows, index, table))


def test_sum_over_an_empty_batch_is_its_start(ops):
    rows, index = np.zeros((0, 3), np.float32), np.zeros(0, np.int32)
    assert_equal(ops.index_add(rows, index, n=2), np.zeros((2, 3)))
    assert_equal(ops.index_add(rows, index, table=whole(2, 3)), whole(2, 3))


@pytest.mark.parametrize("shape", [(), (1,), (63,), (5, 131)])
def test_scalar_sum_adds_and_subtracts(ops, shape):
    credit = whole(*shape)
    assert_equal(ops.balance(credit, 2.0, total=7.0), 7 + (credit - 2).sum())


def test_sums_gather_from_every_point_of_a_grid(ops):
    x = whole(3, 4, 70)
    assert_equal(ops.grid_sums(x), (x.sum(), x.sum((0, 1))))


def test_sum_of_16_bit_floats_rounds_once(ops):
    ones = jnp.ones(3000, jnp.bfloat16)
    assert ops.balance(ones, 0) == jnp.bfloat16(3000)


def test_in_out_is_returned_and_the_callers_arrays_keep_their_values(ops):
    state, count, push = jnp.asarray(whole(3, 5)), jnp.arange(3), whole(3, 5, seed=1)
    result = ops.advance(state, count, push)
    assert result._fields == ("state", "count")
    assert_equal(result, (whole(3, 5) + push[:, ::-1], np.arange(3) + 1))
    assert_equal((state, count), (whole(3, 5), np.arange(3)))


def test_in_out_that_lacks_batch_axes_is_copied_to_the_whole_batch(ops):
    push = whole(2, 3, 5)
    assert_equal(ops.advance(whole(5), 4, push), (whole(5) + push[..., ::-1], np.full((2, 3), 5)))


def test_one_array_as_in_and_in_out_is_read_as_it_was(ops):
    twice = jax.jit(lambda x: ops.advance(x, 0, x).state, donate_argnums=0)
    assert_equal(twice(jnp.array(whole(9))), whole(9) + whole(9)[::-1])


def test_scratch_is_private_to_an_invocation(ops):
    assert_equal(ops.median(floats(300, 9)), np.median(floats(300, 9), axis=-1))


@pytest.mark.parametrize("n", [1, 4, 5, 31, 32, 33, 64, 1000])
@pytest.mark.simulated
def test_team_reductions_cover_every_element(ops, n):
    x = whole(3, n)
    assert_equal(ops.summary(x), (x.sum(-1), x.max(-1), x.min(-1), (x > 0).sum(-1)))


def test_team_reductions_of_nothing_are_their_identities(ops):
    assert_equal(ops.summary(np.zeros(0, np.float32)), (0, -np.inf, np.inf, 0))


def test_team_max_and_min_propagate_nan(ops):
    x = np.where(np.eye(70, dtype=bool), np.float32("nan"), floats(70, 70))
    summary = ops.summary(x)
    assert np.isnan(summary.high).all()
    assert np.isnan(summary.low).all()


def test_team_shares_its_tiles_and_scratch(ops):
    x = floats(3, 80)
    assert_equal(ops.shuffle(x), x.reshape(3, 5, 16)[:, ::-1].reshape(3, 80))


def test_team_adds_to_one_element_from_many_iterations(ops):
    bins = whole(2, 500, low=0, high=3, dtype=np.int32)
    assert_equal(ops.histogram(bins, n=3, T=jnp.float32), np.bincount(bins.ravel()))
    assert_equal(ops.histogram(bins, counts=np.ones(3, np.float32)), np.bincount(bins.ravel()) + 1)


def test_static_values_arrive_exactly(ops):
    assert_equal(ops.statics(lambda_=0.5), (np.array([0.5, 1, -3, 2195]), np.array([0, 1])))
    seen, halves = ops.statics(lambda_=2, flag=False, small=-128, large=2**64 - 2, text="é\0")
    assert_equal(seen, np.array([2, 0, -128, 3000 + 0xC3 + 0xA9]))
    assert_equal(halves, np.array([2**32 - 1, 2**32 - 2]))


def test_static_values_that_compare_equal_stay_apart(ops):
    both = jax.jit(lambda: [ops.statics(lambda_=zero).seen[0] for zero in (0.0, -0.0)])()
    assert np.signbit(both).tolist() == [False, True]


def test_template_values_and_defaults_that_depend_on_them(ops):
    assert ops.power(3.0) == 29
    assert ops.power(3.0, Power=3, Negate=True) == 3
    assert ops.power(3.0, floor=50) == 50


def test_template_value_follows_from_the_dim_that_names_it(ops):
    assert_equal(ops.last(whole(4, 3)), whole(4, 3)[:, -1])
    with pytest.raises(ValueError, match="axis -1 of x must be 2, but is 3"):
        ops.last(whole(4, 3), N=2)


def test_calls_that_pass_their_requirements_run(ops):
    table, index = floats(6), whole(4, 50, low=0, high=6, dtype=np.int32)
    assert_equal(ops.lookup(table, index), table[index])
    assert_close(ops.lookup_sum(table, index), table[index].sum(-1))
