"""FERRULE_EFFECT: each call happens once, in program order, under every transformation."""

import contextlib
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ferrule


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(Path(__file__).with_name("effects.cc"))


@pytest.fixture
def journal(ops):
    """Returns the values noted since the last look: all of them, or a list for each device."""

    def read(by_device=False):
        jax.effects_barrier()
        entries, count = ops.drain()
        devices, values = np.asarray(entries)[: int(count)].T
        return [values[devices == i].tolist() for i in range(4)] if by_device else values.tolist()

    read()
    return read


@pytest.fixture(
    params=[
        {},
        {"jax_remat3": True},
        {"jax_use_direct_linearize": False},
        {"jax_custom_vjp3": True, "jax_custom_jvp3": True},
        {"jax_remat3": True, "jax_custom_vjp3": True, "jax_custom_jvp3": True},
    ],
    ids=lambda settings: "-".join(settings) or "default",
)
def any_mode(request):
    """Each of JAX's implementations of differentiation and checkpoints."""
    settings = {name: value for name, value in request.param.items() if hasattr(jax.config, name)}
    if request.param and not settings:
        pytest.skip("this JAX has no such setting")
    before = {name: getattr(jax.config, name) for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


def identity(f):
    return f


def in_scan(f):
    return lambda x: lax.scan(lambda c, _: (f(c), None), x, length=1)[0]


def in_cond(f):
    return lambda x: lax.cond(x > 0, f, identity, x)


def in_while(f):
    return lambda x: lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, f(s[1])), (0, x))[1]


def in_frozen_while(f):
    return lambda x: x * lax.stop_gradient(in_while(f)(x))


def in_vmap(f):
    return lambda x: jax.vmap(f)(x[None])[0]


def in_shard_map(f):
    mesh = jax.make_mesh((1,), ("x",), axis_types=(AxisType.Auto,))
    return jax.shard_map(f, mesh=mesh, in_specs=P(), out_specs=P())


def in_custom_vjp(f):
    g = jax.custom_vjp(f)
    g.defvjp(lambda x: (f(x), None), lambda _, cotangent: (cotangent,))
    return g


def in_custom_jvp(f):
    g = jax.custom_jvp(f)
    g.defjvp(lambda primals, tangents: (g(*primals), *tangents))
    return g


def in_jvp(f):
    return lambda x: jax.jvp(f, (x,), (x,))[1]


def in_linearize(f):
    return lambda x: jax.linearize(f, x)[1](x)


def saving_all(f):
    return jax.checkpoint(f, policy=jax.checkpoint_policies.everything_saveable)


def saving_dots(f):
    return jax.checkpoint(f, policy=jax.checkpoint_policies.dots_saveable)


def compose(f, transforms):
    for transform in reversed(transforms):
        f = transform(f)
    return f


def names(transforms):
    return "-".join(t.__name__ for t in transforms)


grad, jit, remat = jax.grad, jax.jit, jax.checkpoint


@pytest.mark.parametrize(
    "transforms",
    [
        *((t,) for t in (identity, jit, in_scan, in_cond, in_while, in_vmap, in_shard_map)),
        *((t,) for t in (grad, remat, in_jvp, jax.jacfwd, jax.jacrev, jax.hessian)),
        *((grad, t) for t in (jit, remat, in_scan, in_cond, in_vmap, in_shard_map, grad)),
        (grad, in_custom_vjp),
        (grad, in_custom_jvp),
        (grad, remat, in_custom_vjp),
        (jit, grad, remat, remat),
        (grad, remat, in_scan),
        (grad, remat, in_cond),
        (grad, in_scan, remat),
        (grad, in_scan, jit),
        (grad, in_scan, in_cond),
        (grad, remat, in_scan, jit),
        (in_vmap, grad, in_cond),
        (in_jvp, in_while),
        (in_linearize, remat),
        (in_linearize, in_while),
        (in_linearize, remat, in_while),
        (in_linearize, in_while, in_scan, jit),
        (in_linearize, in_scan, in_while, in_cond),
        (grad, in_frozen_while),
        (grad, remat, in_frozen_while),
        (jit, grad, in_scan, remat, in_frozen_while),
        (in_jvp, remat),
        (grad, saving_all),
        (grad, saving_dots, in_scan),
        (grad, grad, remat),
        (grad, remat, grad),
        (grad, remat, in_custom_jvp),
        (grad, remat, in_vmap),
        (grad, in_vmap, remat),
        (grad, remat, in_shard_map),
        (jit, grad, in_shard_map, remat, in_scan),
        (grad, remat, in_scan, in_scan),
        (grad, remat, in_scan, in_custom_vjp),
        (in_vmap, grad, remat, in_scan),
    ],
    ids=names,
)
def test_three_calls_print_three_lines_in_order(ops, capfd, any_mode, transforms):
    def f(x):
        ops.say(x * 3, word="one")
        ops.say(7.0, word="two")
        ops.say(x * 3, word="one")
        return jnp.sin(x)

    compose(f, transforms)(jnp.float32(2))
    jax.effects_barrier()
    assert capfd.readouterr().out == "one 6\ntwo 7\none 6\n"


def test_a_slow_argument_does_not_let_later_effects_pass(ops, journal):
    @jit
    def f(a):
        ops.note((a @ a @ a)[0, 0])
        for value in range(10):
            ops.mark(value=value)

    f(jnp.ones((400, 400)))
    ops.mark(value=10)
    assert journal() == [160_000, *range(11)]


@pytest.mark.parametrize(
    "outer",
    [(identity,), (grad,), (grad, remat), (jit, grad, grad), (grad, grad, remat)],
    ids=names,
)
@pytest.mark.parametrize("inner", [identity, jit, remat])
def test_an_effect_that_is_the_same_in_each_step_runs_in_each(ops, journal, any_mode, outer, inner):
    def f(x):
        def step(carry):
            ops.mark(value=9)
            ops.note(x)
            ops.note(carry)
            return carry * x * jnp.exp(x - 2)

        return lax.scan(lambda c, _: (inner(step)(c), None), x, length=3)[0]

    twin = compose(lambda x: x**4 * jnp.exp(3 * (x - 2)), outer)
    np.testing.assert_allclose(compose(f, outer)(2.0), twin(2.0), rtol=1e-5)
    assert journal() == [9, 2, 2, 9, 2, 4, 9, 2, 8]


@pytest.mark.parametrize("inner", [identity, in_scan, in_cond], ids=lambda t: t.__name__)
def test_a_checkpoint_keeps_the_result_of_an_effect(ops, any_mode, inner):
    def f(x):
        tickets = lax.while_loop(lambda s: s[0] < 1, lambda s: (1, ops.next_ticket()), (0, 0))
        return x * x * tickets[1] * ops.next_ticket()

    first = int(ops.next_ticket()) + 1
    assert grad(remat(inner(f)))(3.0) == 6 * first * (first + 1)
    assert ops.next_ticket() == first + 2


def test_a_linearized_while_loop_runs_its_effects_before_the_tangents(ops, journal):
    def f(x):
        return lax.while_loop(lambda y: y < 10, lambda y: ops.note(y) or y * x, x)

    value, slope = jax.linearize(f, 2.0)
    assert (value, journal()) == (16, [2, 4, 8])
    assert (slope(1.0), journal()) == (32, [])


def test_a_while_loop_that_would_repeat_an_effect_for_its_result_is_refused(ops):
    with pytest.raises(NotImplementedError, match=r"uses the result of an effect.*lax\.scan"):
        jax.linearize(in_while(lambda x: x * ops.next_ticket()), 2.0)


@pytest.mark.parametrize(
    "inner", [identity, in_while, in_scan, in_custom_jvp, in_custom_vjp], ids=lambda t: t.__name__
)
def test_an_effect_in_a_forward_rule_runs_once_under_a_checkpoint(ops, journal, any_mode, inner):
    sine, tap = jax.custom_vjp(lambda x: jnp.sin(x)), inner(ops.tap)
    sine.defvjp(lambda x: (jnp.sin(x), tap(x)), lambda x, cotangent: (cotangent * jnp.cos(x),))
    np.testing.assert_allclose(grad(remat(sine))(2.0), np.cos(2), rtol=1e-6)
    assert journal() == [2]


def test_a_checkpoint_with_an_effect_still_saves_memory(ops, any_mode):
    def f(x):
        ops.mark(value=1)
        return lax.scan(lambda c, _: (ops.mark(value=2) or jnp.sin(c), None), x, length=50)[0]

    kept = jax.tree.leaves(jax.eval_shape(lambda x: jax.vjp(remat(f), x)[1], jnp.ones(1000)))
    assert sum(each.size for each in kept) < 2000


def test_an_effect_in_a_backward_rule_runs_in_the_backward_pass(ops, journal):
    @jax.custom_vjp
    def f(x):
        return x

    f.defvjp(lambda x: (x, ops.note(x)), lambda _, cotangent: (ops.tap(cotangent),))
    assert jit(grad(lambda x: 5 * f(x)))(2.0) == 5
    assert journal() == [2, 5]


def test_vmap_runs_each_member_in_order_even_if_no_argument_is_mapped(ops, journal):
    def f(x):
        ops.note(x)
        ops.note(7.0)
        ops.mark(value=8)
        return ops.next_ticket()

    tickets = jax.vmap(jax.vmap(f, 1), 2)(jnp.arange(6.0).reshape(1, 3, 2))
    assert journal() == [0, 2, 4, 1, 3, 5] + [7] * 6 + [8] * 6
    np.testing.assert_array_equal(tickets - tickets[0, 0], np.arange(6).reshape(2, 3))


def test_vmap_of_a_cond_runs_only_the_branch_that_each_member_takes(ops, journal):
    def f(x):
        return lax.cond(x % 2 == 0, ops.tap, lambda x: ops.tap(-x), x)

    np.testing.assert_array_equal(jit(jax.vmap(f))(jnp.arange(1.0, 5)), [-1, 2, -3, 4])
    assert journal() == [-1, 2, -3, 4]


def test_vmap_of_a_while_loop_stops_each_member_at_its_own_end(ops, journal):
    def f(x):
        return lax.while_loop(lambda x: x > 0, lambda x: ops.tap(x) - 1, x)

    np.testing.assert_array_equal(jax.vmap(f)(jnp.array([1.0, 3, 0])), [0, 0, 0])
    assert journal() == [1, 3, 2, 1]


@pytest.mark.parametrize("transform", [identity, jit])
def test_empty_arrays_do_not_make_an_effect_vanish(ops, journal, transform):
    def f(empty):
        ops.note_length(empty)
        ops.note_batch(empty)
        ops.note_batch(jnp.ones((2, 3)))
        ops.note(empty)  # A batch of no members.

    transform(f)(jnp.zeros(0))
    assert journal() == [0, 0, 6]


def test_a_cond_can_hold_nothing_but_an_effect(ops, journal):
    f = jit(lambda x: lax.cond(x > 0, lambda: ops.note(x), lambda: None))
    f(1.0), f(-1.0), f(2.0)
    assert journal() == [1, 2]


def test_an_unused_result_does_not_make_an_effect_vanish(ops, journal):
    jit(lambda x: [ops.tap(x), ops.tap(x), None][2])(4.0)
    assert journal() == [4, 4]


def test_effects_run_without_jit(ops, journal):
    with jax.disable_jit():
        assert ops.tap(4.0, gain=2) == 8
    assert journal() == [4]


def test_the_result_of_an_effect_has_no_derivative_without_a_rule(ops):
    with pytest.raises(TypeError, match=r"tap: has no derivative.*with_derivatives"):
        grad(ops.tap)(1.0)


def test_an_eager_failure_is_raised_by_the_call(ops, journal):
    with pytest.raises(jax.errors.JaxRuntimeError, match="note: an unlucky number"):
        ops.note(jnp.array([1.0, -13, 2]))
    ops.note(3.0)
    assert journal() == [1, 3]


@pytest.mark.parametrize("size", [1, 500])
def test_a_failure_stops_later_effects_and_is_raised_once_by_the_barrier(ops, journal, size):
    @jit
    def f(a):
        ops.note(1.0)
        ops.note(-13 * (a @ a)[0, 0])
        ops.note(2.0)

    with pytest.raises(jax.errors.JaxRuntimeError, match="note: an unlucky number"):
        f(jnp.eye(size))
        jax.effects_barrier()
    jit(ops.note)(3.0)
    assert journal() == [1, 3]


def mesh_of(shape, kind=AxisType.Auto):
    return jax.make_mesh(shape, ("x", "y")[: len(shape)], axis_types=(kind,) * len(shape))


@pytest.mark.parametrize("transforms", [(identity,), (jit,), (jit, grad)], ids=names)
@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_in_shard_map_each_device_runs_its_shard_in_order(ops, journal, transforms, shape):
    mesh = mesh_of(shape)

    @partial(jax.shard_map, mesh=mesh, in_specs=P(mesh.axis_names), out_specs=P())
    def f(x):
        ops.note(x)
        ops.mark(value=9)
        ops.note(-x[0])
        return lax.psum(x.sum(), mesh.axis_names)

    compose(f, transforms)(jnp.arange(8.0))
    assert journal(by_device=True) == [[2 * i, 2 * i + 1, 9, -2 * i] for i in range(4)]


@pytest.mark.parametrize(
    ("kind", "in_context"),
    [(AxisType.Auto, False), (AxisType.Auto, True), (AxisType.Explicit, True)],
)
@pytest.mark.parametrize("transform", [identity, jit, in_scan])
def test_under_sharded_jit_an_effect_runs_once_on_the_whole_array(
    ops, journal, kind, in_context, transform
):
    mesh = mesh_of((2, 2), kind)
    values = np.arange(8, dtype=np.float32).reshape(2, 4)

    def f(x):
        ops.note_length(x)
        ops.mark(value=9)
        return ops.tap(x, gain=2) + 1

    with jax.set_mesh(mesh) if in_context else contextlib.nullcontext():
        got = transform(f)(jax.device_put(values, NamedSharding(mesh, P("x", "y"))))
    np.testing.assert_array_equal(got, 2 * values + 1)
    assert journal() == [4, 4, 9, *range(8)]


def test_an_effect_is_refused_where_only_some_axes_are_manual(ops):
    specs = {"in_specs": P("x"), "out_specs": P("x")}
    f = jax.shard_map(ops.tap, mesh=mesh_of((2, 2)), axis_names={"x"}, **specs)
    with pytest.raises(NotImplementedError, match=r"tap: .*all axes of the mesh to be manual"):
        jit(f)(jnp.arange(8.0))


def test_an_exported_program_keeps_its_effects(ops, journal):
    def f(x):
        ops.note(x)
        ops.mark(value=9)

    exported = ferrule.export(jit(f))(jax.ShapeDtypeStruct((2,), jnp.float32))
    jax.export.deserialize(exported.serialize()).call(jnp.array([1.0, 2]))
    assert journal() == [1, 2, 9]
