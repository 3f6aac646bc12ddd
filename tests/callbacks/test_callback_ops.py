"""`@ferrule.callback` on the CPU."""

import dataclasses
import gc
import inspect
import pickle
import weakref
from fractions import Fraction
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError

import ferrule
from compilations import counted_compilations
from ferrule import In, InOut, Out, Sum

ROWS = np.arange(24, dtype=np.float32).reshape(2, 3, 4) ** 2


@ferrule.callback(x=In("n"), weight=In("n"), y=Out("n-1"), total=Out())
def differences(x, weight, y, total, scale=1.0):
    """Weighted differences."""
    y[...] = scale * np.diff(x * weight)
    total[...] = x.sum()


@ferrule.callback(row=In("d"), index=In(dtype=jnp.int32), table=Sum("n,d"))
def index_add(row, index, table):
    table[index] += row


def test_batch_axes_broadcast_and_results_have_names():
    weight = np.arange(8, dtype=np.float32).reshape(2, 1, 4)
    for call in (differences, jax.jit(differences, static_argnames="scale")):
        y, total = result = call(ROWS, weight, scale=0.5)
        np.testing.assert_allclose(y, 0.5 * np.diff(ROWS * weight))
        np.testing.assert_allclose(total, ROWS.sum(-1))
        assert result._fields == ("y", "total")


def test_under_vmap_members_see_the_arrays_own_memory_in_order():
    addresses = []

    @ferrule.callback(x=In("n"), shared=In("n"), y=Out("n"))
    def add(x, shared, y):
        addresses.append([array.ctypes.data for array in (x, shared, y)])
        np.add(x, shared, out=y)

    x, shared = jnp.asarray(ROWS[0]), jnp.ones(4)
    y = jax.jit(jax.vmap(add, (0, None)))(x, shared).block_until_ready()
    at = [array.unsafe_buffer_pointer() for array in (x, shared, y)]
    assert addresses == [[at[0] + 16 * i, at[1], at[2] + 16 * i] for i in range(3)]
    np.testing.assert_array_equal(y, ROWS[0] + 1)


def test_dims_that_start_with_an_ellipsis_take_the_batch_in_one_call():
    shapes = []

    @ferrule.callback(x=In("...,n"), shift=In("..."), weight=In("n"), y=Out("...,n"))
    def affine(x, shift, weight, y):
        shapes.append((x.shape, shift.shape, weight.shape, y.shape))
        y[...] = x * weight + shift[:, None]

    weight, shift = np.arange(4, dtype=np.float32), np.float32([[1], [2]])
    want = ROWS * weight + shift[..., None]
    np.testing.assert_array_equal(affine(ROWS, shift, weight), want)
    np.testing.assert_array_equal(jax.vmap(affine, (0, 0, None))(ROWS, shift, weight), want)
    np.testing.assert_array_equal(affine(ROWS[0, 0], 1.0, weight), want[0, 0])
    assert shapes == [((n, 4), (n,), (4,), (n, 4)) for n in (6, 6, 1)]
    # A batch in an array without `...` cannot be one call, but is still right.
    got = jax.vmap(affine, (0, None, 0))(ROWS, 0.0, ROWS[:, 0])
    np.testing.assert_array_equal(got, ROWS * ROWS[:, :1])


def test_a_sum_starts_at_zero_or_at_the_array_passed_and_vmap_gives_each_member_its_own():
    index = np.int32([[0, 2, 0], [1, 1, 1]])
    want = np.zeros((2, 3, 4), np.float32)
    np.add.at(want, (np.arange(2)[:, None], index), ROWS)
    np.testing.assert_array_equal(index_add(ROWS, index, n=3), want.sum(0))
    np.testing.assert_array_equal(index_add(ROWS, index, table=jnp.ones((3, 4))), want.sum(0) + 1)
    np.testing.assert_array_equal(jax.vmap(partial(index_add, n=3))(ROWS, index), want)


def test_a_sum_of_16_bit_floats_is_rounded_once():
    total = index_add(jnp.ones((600, 1), jnp.bfloat16), 0, n=1)
    assert (total.dtype, total.item()) == (jnp.bfloat16, 600)


def test_in_out_leaves_the_callers_array_and_reuses_a_donated_one():
    @ferrule.callback(x=InOut("n"))
    def sort(x):
        x.sort()

    x = jnp.array([3.0, 1.0, 2.0])
    assert (sort(x).tolist(), x.tolist()) == ([1, 2, 3], [3, 1, 2])
    donated = x + 0
    address = donated.unsafe_buffer_pointer()
    assert jax.jit(sort, donate_argnums=0)(donated).unsafe_buffer_pointer() == address


def test_arrays_take_the_promoted_type_unless_they_name_one():
    seen = []

    @ferrule.callback(a=In("T"), b=In(), like=Out(), flag=Out(dtype=bool))
    def types(a, b, like, flag, ctx, /):
        seen.append((a.dtype, b.dtype, like.dtype, flag.dtype, ctx.platform, ctx.stream))
        like[...], flag[...] = b, True

    assert types(np.ones(2, np.int8), np.float16(2)) == (2, True)
    assert seen == [(np.float16, np.float16, np.float16, np.bool_, "cpu", None)]


@dataclasses.dataclass(frozen=True)
class Options:
    rate: float


def test_static_values_that_compare_equal_stay_distinct():
    seen = []

    @ferrule.callback(y=Out(dtype=jnp.int32))
    def number(y, value):
        y[...] = len(seen)
        seen.append(value)

    values = [1, 1.0, True, np.float32(1), Fraction(1), "1", 0.0, -0.0, 0j, None, (1,), (1.0,)]
    values += [Options(0.0), Options(-0.0), frozenset([1]), frozenset([True]), "é" * 99]
    values += [object(), object(), np.sin, lambda: 0, lambda: 0, jnp.float32, 2**100]
    together = jax.jit(lambda: [number(value=value) for value in values])()
    apart = [number(value=value) for value in values]
    for numbers in (together, apart):
        assert all(seen[n] is value for n, value in zip(numbers, values, strict=True))


def test_a_repeated_call_compiles_once_even_with_a_nan():
    with counted_compilations() as compilations:
        for _ in range(3):
            differences(ROWS[0, 0], ROWS[0, 0], scale=float("nan"))
    assert len(compilations) == 1


def test_closures_of_one_function_stay_apart():
    def make(table):
        return ferrule.callback(y=Out(dtype=jnp.int32))(lambda y: y.fill(table[0]))

    first, second = make([1]), make([2])
    assert jax.jit(lambda: (first(), second()))() == (1, 2)


def test_a_program_outlives_its_op_and_then_frees_the_function():
    def seven(y):
        y.fill(7)

    declare = ferrule.callback(y=Out(dtype=jnp.int32))
    compiled = jax.jit(declare(seven)).lower().compile()
    alive = weakref.ref(seven)
    del seven
    gc.collect()
    assert compiled() == 7
    del compiled
    jax.clear_caches()
    gc.collect()
    assert declare(lambda y: y.fill(8))() == 8
    gc.collect()
    assert alive() is None


def test_it_runs_in_control_flow_and_takes_a_derivative_rule():
    sine = ferrule.callback(x=In("..."), y=Out("..."))(lambda x, y: np.sin(x, out=y))
    smooth = jax.custom_jvp(sine)
    smooth.defjvp(lambda xs, ts: (smooth(*xs), jnp.cos(*xs) * ts[0]))

    def loss(f, x):
        step = jax.checkpoint(lambda x, i: (jax.lax.cond(i > 0, f, jnp.tanh, x), None))
        return jax.lax.scan(step, x, jnp.arange(3))[0].sum()

    x = jnp.linspace(0, 1, 5)
    got, want = (jax.grad(partial(loss, f))(x) for f in (smooth, jnp.sin))
    np.testing.assert_allclose(got, want, rtol=1e-5)


def test_it_has_a_signature_and_help_and_can_be_pickled():
    assert str(inspect.signature(differences)) == "(x, weight, *, scale=1.0)"
    assert differences.__doc__.startswith("Weighted differences.")
    assert "scale: static" in differences.__doc__
    assert pickle.loads(pickle.dumps(differences)) is differences
    unnamed = ferrule.callback(x=In("n"), y=Out("n"))(reverse)
    assert pickle.loads(pickle.dumps(unnamed))(jnp.arange(3)).tolist() == [2, 1, 0]


def reverse(x, y):
    y[...] = x[::-1]


kept = []


def rebinds(x, y):
    y = 2 * x  # noqa: F841


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (rebinds, r"rebinds: y was not written.*y\[...\] = value"),
        (lambda x, y: 2 * x, "returned a value of type ndarray"),
        (lambda x, y: kept.append(y[1:]), "kept a view of y "),
        (lambda x, y: x.fill(0), "(?s)read-only.*Traceback.*in <lambda>"),
        (lambda x, y: jnp.sum(x), "cannot compute with JAX"),
    ],
)
def test_a_faulty_function_fails_its_call(function, message):
    with pytest.raises(JaxRuntimeError, match=message):
        ferrule.callback(x=In("n"), y=Out("n"))(function)(ROWS).block_until_ready()


@pytest.mark.parametrize(
    ("arrays", "function", "message"),
    [
        ({"x": In(), "z": Out()}, reverse, "reverse: z is declared, but the parameters are x, y"),
        ({"x": In("n"), "y": "n"}, reverse, "y must be declared as In, Out"),
        ({"x": In("n+"), "y": Out()}, reverse, 'x has the dims "n[+]"'),
        ({"x": In(dtype="text"), "y": Out()}, reverse, "reverse: x must be one of the dtypes"),
        ({"x": In("y"), "y": Out()}, reverse, "share one namespace"),
        ({"x": In(), "y": In()}, reverse, "effect=True"),
        ({"y": Out()}, lambda y, **rest: None, r"there is \*\*rest"),
        ({"y": Out()}, lambda y, sizes=[]: None, "sizes is a static value and must be hashable"),
    ],
)
def test_a_bad_declaration_says_what_is_wrong(arrays, function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ferrule.callback(**arrays)(function)


def test_a_bad_call_says_what_is_wrong():
    with pytest.raises(TypeError, match="declare the arrays by keyword"):
        ferrule.callback(reverse)
    with pytest.raises(ValueError, match="differences: weight has n=3, but x has n=4"):
        differences(ROWS, jnp.ones(3))
    with pytest.raises(TypeError, match="scale is a static value and must be hashable, got a list"):
        differences(ROWS, ROWS, scale=[1])
    with pytest.raises(TypeError, match="static_argnames"):
        jax.jit(differences)(ROWS, ROWS, scale=1.0)
