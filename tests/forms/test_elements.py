"""Vectors, matrices, structs and rows, against the same in jax.numpy."""

import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

pytestmark = pytest.mark.simulated


def normal(*shape, seed=0):
    return jnp.asarray(np.random.default_rng([seed, *shape]).normal(size=shape), jnp.float32)


def assert_same(op, reference, *args):
    """In value, and in the gradient of a weighted sum."""

    def run(function):
        def loss(*args):
            results = jax.tree.leaves(function(*args))
            return sum((normal(*x.shape, seed=9) * x).sum() for x in results), results

        return jax.jit(jax.grad(loss, range(len(args)), has_aux=True, allow_int=True))(*args)

    for got, expected in zip(*map(jax.tree.leaves, (run(op), run(reference))), strict=True):
        if got.dtype != jax.dtypes.float0:
            np.testing.assert_allclose(got, expected, rtol=2e-4, atol=2e-4)


def test_vectors_and_matrices_compute_as_numpy_does(ops):
    def reference(m, a, b):
        y = m @ jnp.cross(a, b) / jnp.linalg.norm(a) - 0.5 * a @ b
        y += jnp.array([b[0], b[1] * b[2]]) * (m @ a)
        gram = m @ m.T + jnp.array([[b[0], 1], [0, b[2]]])
        return y, gram @ jnp.array([[1, 2], [3, b[1]]])

    assert_same(
        ops.algebra,
        jax.vmap(reference, (None, 0, 0)),
        normal(2, 3),
        normal(40, 3),
        normal(40, 3, seed=1),
    )


def test_an_array_of_vectors_takes_its_length_from_the_shape(ops):
    def reference(x):
        return ((x[None] - x[:, None]) / (1 + (x * x).sum(-1))[None, :, None]).sum(1)

    assert_same(ops.pairs, reference, normal(37, 3))
    assert ops.pairs.explain(normal(4000, 3)).vectorised


def test_each_index_into_an_element_is_checked(ops, finish):
    table = normal(4, 2, 3)
    assert ops.pick(table, jnp.array([3, 1, 2])) == table[3, 1, 2]
    for at in ([4, 0, 0], [0, 2, 0], [3, 1, 3], [0, 0, -1]):
        with pytest.raises(jax.errors.JaxRuntimeError, match="out of range"):
            finish(ops.pick(table, jnp.array(at)))
    with pytest.raises(ValueError, match="axis -1 of table must be 3, but is 2"):
        ops.pick(normal(4, 2, 2), jnp.array([0, 0, 0]))


def test_vectors_add_into_a_sum(ops):
    bins = jnp.arange(50) % 3

    def reference(v):
        return jnp.zeros((3, 2)).at[bins].add(v).at[0, 1].add(-50), v.T @ v

    assert_same(lambda v: ops.splat(v, bins, bins=3), reference, normal(50, 2))


Motion = collections.namedtuple("Motion", "place speed")
Body = collections.namedtuple("Body", "motion fixed mass hits")


def bodies(*shape):
    fixed = normal(*shape, seed=3) > 0.5
    motion = Motion(normal(*shape, 2), normal(*shape, 2, seed=1))
    return Body(motion, fixed, 1 + normal(*shape) ** 2, jnp.ones(shape, jnp.int32))


def advanced(body, dt):
    speed = body.motion.speed.at[..., 1].add(-dt / body.mass)
    place = body.motion.place + dt * speed
    motion = jax.tree.map(
        lambda a, b: jnp.where(body.fixed[..., None], a, b), body.motion, Motion(place, speed)
    )
    return body._replace(motion=motion, hits=body.hits + (~body.fixed & (place[..., 1] < 0)))


@pytest.mark.parametrize("name", ["step_one", "step_all", "step_copies"])
def test_a_struct_is_an_array_for_each_field(ops, name):
    assert_same(getattr(ops, name), advanced, bodies(2, 35), jnp.float32(0.25))


def test_a_function_takes_structs_too(ops):
    with jax.default_device("cpu"):
        got = ops.step_on_host(bodies(2, 5), dt=0.25)
    np.testing.assert_allclose(got.motion.place, advanced(bodies(2, 5), 0.25).motion.place, 1e-6)
    assert got._fields == Body._fields


def test_fields_match_by_name_and_broadcast(ops):
    @dataclasses.dataclass
    class Moving:
        speed: object
        place: object

    motion = Moving(jnp.ones(2), jnp.zeros((3, 2)))
    got = ops.step_one({"hits": 0, "mass": 1, "fixed": False, "motion": motion}, 0.5)
    assert got.motion.place.tolist() == [[0.5, 0.25]] * 3
    with pytest.raises(
        TypeError, match=r"body.motion must be .* place, speed, got the fields plac"
    ):
        ops.step_one(bodies(1)._replace(motion={"plac": 1}), 0.5)
    with pytest.raises(TypeError, match="body must be a dict, a named tuple or a dataclass"):
        ops.step_one(jnp.ones(7), 0.5)


def test_an_index_does_not_run_from_one_field_into_the_next(ops, finish):
    motion = bodies(3).motion
    assert ops.part_of(motion, 2, 1) == motion.place[2, 1]
    for i, k in ((3, 0), (0, 2)):
        with pytest.raises(jax.errors.JaxRuntimeError, match="out of range"):
            finish(ops.part_of(motion, i, k))


def test_a_row_is_a_view_that_is_checked_like_any(ops, finish):
    x = 1 + normal(20, 5) ** 2

    def reference(x):
        return x / x.sum(1, keepdims=True), jnp.zeros((20, 2)).at[:, 1].set(5)

    assert_same(lambda x: ops.rows(x, 4), reference, x)
    assert "one thread" not in str(ops.rows.explain(x, 4))
    with pytest.raises(jax.errors.JaxRuntimeError, match="index 5 is out of range"):
        finish(ops.rows(x[:2], 5))


def test_extremes_and_sums_of_vectors_go_element_by_element(ops):
    x = np.float32([[1, 5, -3], [2, 0, 0], [0, 4, 1]])
    y, one = ops.bounds(x)
    assert (y.tolist(), one.item()) == ([[1, 0, -3], [1, 4, 0], [3, 9, -2]], 6)


def test_a_type_that_is_computed_from_a_template_parameter_is_refused(ops):
    with pytest.raises(ferrule.CompileError, match="cannot be computed from a template"):
        ops.computed_field({"wide": jnp.float16(3), "own": jnp.float16(1)})
    with pytest.raises(ferrule.CompileError, match="cannot be computed from a template"):
        ops.computed_value(1, k=2.0, T=jnp.int32)


def test_threads_never_share_a_copy_of_a_struct(ops):
    with pytest.raises(ferrule.CompileError, match=r"cannot take all whole, because .*assembly"):
        ops.assembly(bodies(3).motion)


def test_a_loop_carries_a_struct_from_one_op_to_another(ops):
    start = ops.step_one(bodies(4), 0.5)
    end = jax.lax.fori_loop(0, 1, lambda _, body: ops.step_all(body, 0.5), start)
    np.testing.assert_allclose(
        end.motion.place, advanced(advanced(bodies(4), 0.5), 0.5).motion.place, 1e-5
    )


def test_a_field_may_be_a_16_bit_float(load, tmp_path):
    (source := tmp_path / "short.cc").write_text("""using namespace ferrule;
        struct Mixed { half a; float b; bfloat16 c; };
        FERRULE_KERNEL void scale(Index<"n"> i, In<Mixed, "n"> x, Out<Mixed, "n"> y) {
          y(i) = x(i);
          y(i).b *= x(i).a + x(i).c;
        }""")
    x = jnp.arange(20.0) / 4
    mixed = {"a": x.astype(jnp.float16), "b": x, "c": -x.astype(jnp.bfloat16) / 2}
    scale = load(source).scale
    for got, expected in zip(scale(mixed), (x, x * x / 2, -x / 2), strict=True):
        np.testing.assert_array_equal(got.astype(jnp.float32), expected)
    np.testing.assert_array_equal(jax.grad(lambda m: scale(m).b.sum())(mixed)["a"], mixed["a"])


def test_a_helper_with_a_rule_takes_no_view():
    with pytest.raises(ferrule.CompileError, match="with_derivative takes no view"):
        ferrule.load_inline("""#include <ferrule/derivative.h>
            FERRULE_KERNEL void f(ferrule::In<float, "3"> x, ferrule::Out<float> y) {
              y = ferrule::with_derivative([](auto x) { return x(0); },
                                           [](auto, float, auto dx) { return dx(0); }, x);
            }""")


def test_a_field_may_have_the_name_of_a_derivative(ops):
    def fields(a, b):
        return tuple(ops.named_as_derivatives({"gradient": a, "cotangent": b}))

    for jacobian in (jax.jacfwd, jax.jacrev):
        assert jacobian(fields, (0, 1))(3.0, 2.0) == ((12, 9), (0, 3))


def test_a_vector_of_integers_loses_no_fraction_and_does_not_wrap(ops):
    centre, size = ops.of_integers(np.uint8([150, 200]))
    assert (centre.tolist(), size) == ([150.5, 200.5], 250)


def test_a_gradient_has_the_type_of_a_narrower_argument(ops):
    slope = jax.grad(ops.of_wide)(jnp.bfloat16(3))
    assert (slope, slope.dtype) == (6, jnp.bfloat16)
