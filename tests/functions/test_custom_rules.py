"""`with_derivatives` and `with_transpose`, against twins in `jax.numpy`."""

import pickle
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ferrule
from ferrule import In, Out


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(Path(__file__).with_name("rules.cc"))


@pytest.fixture(scope="module")
def wave(ops):
    return ops.wave.with_derivatives(jvp=ops.wave_jvp, vjp=ops.wave_vjp)


def normal(*shape):
    return jnp.asarray(np.random.default_rng(sum(shape)).normal(size=shape), jnp.float32)


def wave_twin(x, rate, turns, gain=2):
    return gain * jnp.sin((turns * rate)[..., None] * x), (rate + 0 * turns) * x[..., 0]


def gather_twin(table, index):
    return jnp.vectorize(lambda t, i: t[i], signature="(n,d),()->(d)")(table, index)


def loss(f):
    return lambda *args: sum(jnp.sin(abs(y)).sum() for y in jax.tree.leaves(f(*args)))


def agree(transform, op, twin, *args):
    got, expected = (jax.tree.leaves(jax.jit(transform(f))(*args)) for f in (op, twin))
    for a, b in zip(got, expected, strict=True):
        assert a.dtype == b.dtype
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-5, strict=True)


def grad(f):
    return lambda *args: jax.grad(lambda args: loss(f)(*args))(args)


def jvp(f):
    return lambda *args: jax.jvp(f, args, tuple(x * x for x in args))


def linearize(f):
    return lambda *args: jax.linearize(f, *args)[1](*args)


def in_scan(f):
    return lambda *args: jax.lax.scan(
        lambda _, k: (None, f(*(k * x for x in args))), None, normal(2)
    )


def over_first(f):
    return lambda x, *rest: jax.vmap(lambda x: f(x, *rest), 1)(jnp.stack([x, 2 * x], 1))


def over_last(f):
    return lambda *args: jax.vmap(partial(f, *args[:-1]))(jnp.stack([args[-1], 2 * args[-1]]))


FIRST_ORDER = {
    "grad": grad,
    "jvp": jvp,
    "jacfwd": jax.jacfwd,
    "jacrev": jax.jacrev,
    "linearize": linearize,
    "grad of checkpoint": lambda f: grad(jax.checkpoint(f)),
    "grad of scan": lambda f: grad(in_scan(f)),
    "grad of vmap": lambda f: grad(over_first(over_last(f))),
    "vmap of grad": lambda f: over_last(over_first(grad(f))),
    "jacrev of vmap": lambda f: jax.jacrev(over_last(f)),
    "vmap of jacfwd": lambda f: over_last(jax.jacfwd(f)),
}
SECOND_ORDER = {
    "hessian": lambda f: jax.hessian(loss(f)),
    "grad of grad": lambda f: grad(grad(f)),
    "grad of jvp of vmap": lambda f: grad(jvp(over_first(f))),
}


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_native_rules_serve_every_first_derivative(wave, name):
    op, twin = (partial(f, turns=jnp.array([1, 2, 3])) for f in (wave, wave_twin))
    agree(FIRST_ORDER[name], op, twin, normal(2, 1, 4), normal(3))


@pytest.mark.parametrize(
    "shapes", [((), (), ()), ((2,), (), (3, 1)), ((), (2, 3), ()), ((0,), (), ())]
)
def test_gradients_of_broadcast_arguments_are_summed(wave, shapes):
    op, twin = (partial(f, turns=jnp.full(shapes[2], 2), gain=5) for f in (wave, wave_twin))
    agree(grad, op, twin, normal(*shapes[0], 4), normal(*shapes[1]))


def test_rules_work_eagerly_on_python_numbers(wave):
    x = normal(4)
    expected = jax.grad(lambda r: wave_twin(x, r, 1)[0].sum())(jnp.float32(0.5))
    np.testing.assert_allclose(jax.grad(lambda r: wave(x, r, 1).y.sum())(0.5), expected, rtol=1e-5)
    with jax.disable_jit():
        np.testing.assert_allclose(jax.grad(lambda r: wave(x, r, 1).y.sum())(0.5), expected, 1e-5)


@pytest.mark.parametrize("batch", [(), (3,), (2, 1)])
@pytest.mark.parametrize("name", ["grad", "jacfwd", "grad of vmap", "vmap of grad", *SECOND_ORDER])
def test_a_transpose_gives_derivatives_of_every_order(ops, name, batch):
    index = jnp.array([1, 3, 1])
    op = partial(ops.gather.with_transpose(ops.scatter), index=index)
    transform = (FIRST_ORDER | SECOND_ORDER)[name]
    agree(transform, op, partial(gather_twin, index=index), normal(*batch, 4, 2))


@pytest.mark.parametrize("transform", [grad, jvp, FIRST_ORDER["grad of vmap"]])
@pytest.mark.parametrize("kind", ["transpose", "derivatives"])
def test_the_starting_array_of_a_sum_passes_its_derivative_on(ops, transform, kind):
    index = jnp.array([1, 3, 1])
    if kind == "transpose":
        scatter = ops.scatter.with_transpose(ops.gather)
    else:
        scatter = ops.scatter.with_derivatives(vjp=lambda index, dtable: dtable[index])
    agree(
        transform,
        lambda row, table: scatter(row, index, table=table),
        lambda row, table: table.at[index].add(row),
        normal(2),
        normal(4, 2),
    )


@pytest.mark.parametrize("wrt", [0, 1])
def test_complex_transposes_follow_jax_and_two_make_a_bilinear_op(ops, wrt):
    times = ops.times.with_transpose(ops.times, linear="z")
    times = times.with_transpose(lambda g, z: g * z, linear="w")
    args = [normal(3, 1) + 1j * normal(3, 1)[::-1], normal(2) - 2j * normal(2)[::-1]]

    def transpose(f):
        def of_one(x):
            return f(x, args[1]) if wrt == 0 else f(args[0], x)

        return jax.linear_transpose(of_one, args[wrt])

    agree(transpose, times, jnp.multiply, normal(3, 2) * (1 + 2j))
    agree(grad, times, jnp.multiply, *args)


@pytest.mark.parametrize("name", ["grad", "jvp", *SECOND_ORDER])
@pytest.mark.parametrize("role", ["jvp", "vjp"])
def test_one_rule_that_is_a_templated_kernel_serves_both_modes_and_higher_orders(ops, role, name):
    cube = ops.cube.with_derivatives(**{role: ops.cube_slope})
    agree((FIRST_ORDER | SECOND_ORDER)[name], cube, lambda x: x**3, normal(3))


def test_a_rule_replaces_the_derivative_of_a_kernel(ops):
    doubled = ops.cube_slope.with_derivatives(vjp=lambda x, change, g: (2 * g, None))
    assert jax.grad(doubled, (0, 1))(5.0, 7.0) == (2, 0)
    assert jax.grad(ops.cube_slope)(5.0, 7.0) == 210


@ferrule.callback(a=In("n,n"), b=In("n"), x=Out("n"))
def solve(a, b, x, shift=(1, 2)):
    x[:] = np.linalg.solve(a + sum(shift) * np.eye(len(b)), b)


def solve_vjp(a, x, dx, n, shift):
    assert (n, a.shape) == (3, (3, 3))
    db = solve(a.T, dx, shift=shift)
    return -jnp.outer(db, x), db


@pytest.mark.parametrize("keywords", [{}, {"shift": (4, 5)}])
def test_a_plain_function_gets_one_member_the_result_and_the_keywords(keywords):
    op = pickle.loads(pickle.dumps(partial(solve.with_derivatives(vjp=solve_vjp), **keywords)))

    def twin(a, b):
        return jnp.linalg.solve(a + sum(keywords.get("shift", (3,))) * jnp.eye(3), b.T).T

    agree(grad, op, twin, normal(3, 3), normal(2, 3))


def test_an_op_with_rules_can_be_pickled(wave):
    op = partial(pickle.loads(pickle.dumps(wave)), turns=1)
    agree(grad, op, partial(wave_twin, turns=1), normal(4), normal())


@pytest.mark.parametrize("outer", [jax.grad, jax.jacfwd, lambda f: jax.grad(jax.checkpoint(f))])
@pytest.mark.parametrize("kind", ["transpose", "derivatives"])
def test_an_effect_with_a_rule_runs_once(ops, outer, kind):
    if kind == "transpose":
        tap = ops.tap.with_transpose(lambda g, gain: gain * g)
    else:
        tap = ops.tap.with_derivatives(jvp=lambda dx, gain: gain * dx)
    ops.take_taps()
    assert outer(lambda x: tap(x) ** 2)(2.0) == 36
    assert ops.take_taps() == 1


def transposed(f):
    return lambda x: jax.linear_transpose(f, x)(x)[0]


@pytest.mark.parametrize(
    "transform",
    [
        transposed,
        lambda f: jax.jit(transposed(jax.jit(f))),
        lambda f: transposed(jax.vmap(f)),
        lambda f: jax.vmap(transposed(f)),
        lambda f: transposed(transposed(f)),
        lambda f: transposed(lambda x: jax.lax.map(f, x)),
    ],
    ids=["plain", "jit", "of vmap", "in vmap", "twice", "of scan"],
)
def test_an_effect_with_a_transpose_can_be_transposed(ops, transform):
    tap, x = ops.tap.with_transpose(ops.tap), normal(4)
    ops.take_taps()
    np.testing.assert_allclose(transform(tap)(x), 3 * x)
    assert ops.take_taps() == 4


def test_the_transpose_of_an_effect_runs_only_its_rule(ops):
    tap = ops.tap.with_transpose(lambda g, gain: gain * g)
    ops.take_taps()
    assert transposed(tap)(2.0) == 6
    assert ops.take_taps() == 0
    assert transposed(transposed(tap))(2.0) == 6
    assert ops.take_taps() == 1


def test_an_effect_with_a_transpose_runs_for_each_member_even_if_none_is_mapped(ops):
    tap = ops.tap.with_transpose(ops.tap)
    ops.take_taps()
    np.testing.assert_array_equal(jax.vmap(lambda _: tap(2.0))(normal(3)), [6, 6, 6])
    assert ops.take_taps() == 3


def test_forward_mode_through_a_rule_with_an_effect_is_refused(ops):
    tap = ops.tap.with_transpose(ops.tap.with_transpose(ops.tap))
    with pytest.raises(TypeError, match=r"tap.*would run an effect on tangents.*jvp="):
        jax.jvp(tap, (1.0,), (1.0,))


def test_a_solver_takes_an_effect_with_a_transpose(ops):
    tap, b = ops.tap.with_transpose(ops.tap), jnp.arange(1.0, 5)

    def solve(b):
        return jax.scipy.sparse.linalg.gmres(tap, b)[0]

    np.testing.assert_allclose(solve(b), b / 3, rtol=1e-5)
    np.testing.assert_allclose(jax.grad(lambda b: solve(b).sum())(b), 1 / 3, rtol=1e-5)


def test_a_backward_rule_can_be_an_effect(ops):
    cube = ops.cube.with_derivatives(vjp=lambda x, g: ops.tap(x * x * g))
    ops.take_taps()
    assert jax.jit(jax.grad(cube))(2.0) == 12
    assert ops.take_taps() == 1


def test_any_op_takes_the_custom_rules_of_jax(ops):
    forward, reverse = jax.custom_jvp(ops.cube), jax.custom_vjp(ops.cube)
    forward.defjvp(lambda x, dx: (forward(*x), 3 * x[0] ** 2 * dx[0]))
    reverse.defvjp(lambda x: (ops.cube(x), x), lambda x, g: (ops.cube_slope(x, g),))
    for op in (forward, reverse):
        agree(FIRST_ORDER["grad of vmap"], op, lambda x: x**3, normal(3))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("mapped", [False, True])
def test_gradients_stay_sharded(ops, wave, kind, mapped):
    def model(gather, wave):
        def f(table, rate, index):
            return wave(gather(table, index), rate, 2)

        return jax.grad(loss(jax.vmap(f, (None, None, 0)) if mapped else f), (0, 1))

    args = normal(5, 3), normal(), jnp.arange(8) % 5
    expected = model(gather_twin, wave_twin)(*args)
    mesh = jax.make_mesh((4,), ("x",), axis_types=(kind,))
    with jax.set_mesh(mesh):
        placed = *args[:2], jax.device_put(args[2], NamedSharding(mesh, P("x")))
        compiled = (
            jax.jit(model(ops.gather.with_transpose(ops.scatter), wave)).lower(*placed).compile()
        )
        got = compiled(*placed)
    assert "all-gather" not in compiled.as_text()
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), got, expected)


@pytest.mark.parametrize("transform", [grad, jvp])
def test_in_shard_map_the_gradient_of_a_shared_argument_covers_all_shards(ops, wave, transform):
    mesh = jax.make_mesh((4,), ("x",), axis_types=(AxisType.Auto,))
    index, gather = jnp.arange(8) % 5, ops.gather.with_transpose(ops.scatter)

    @partial(jax.shard_map, mesh=mesh, in_specs=(P(), P(), P("x")), out_specs=P("x"))
    def sharded(table, rate, index):
        return wave(gather(table, index), rate, 2).y

    def twin(table, rate):
        return wave_twin(table[index], rate, 2)[0]

    agree(transform, lambda *args: sharded(*args, index), twin, normal(5, 3), normal())


@pytest.mark.parametrize(
    ("attach", "message"),
    [
        (lambda o: o.cube.with_derivatives(), "cube: .*needs a rule as jvp="),
        (
            lambda o: o.cube.with_derivatives(vjp=3),
            "cube: the vjp rule must be an op or a function",
        ),
        (lambda o: o.cube.with_derivatives(vjp=o.cube), r"takes the arrays \(x\), .*\(x, dy\)"),
        (lambda o: o.cube.with_derivatives(jvp=lambda x, t, *, k: t), "needs the keyword k"),
        (lambda o: o.cube.with_derivatives(jvp=o.tap), "the jvp rule tap takes"),
        (lambda o: o.wave.with_derivatives(jvp=o.wave_vjp), "wave: the jvp rule wave_vjp"),
        (lambda o: o.gather.with_transpose(o.cube), 'has the dims "" for y, .*"rows,d"'),
        (lambda o: o.times.with_transpose(o.times), "which of z, w .*linear='z'"),
        (lambda o: o.gather.with_transpose(o.scatter, linear="index"), r"arguments \(table\)"),
        (lambda o: o.take_taps.with_transpose(o.cube), "nothing to differentiate"),
    ],
)
def test_a_rule_that_does_not_fit_is_refused_at_once(ops, attach, message):
    with pytest.raises(TypeError, match=message):
        attach(ops)


def test_what_the_rules_cannot_give_is_an_error_and_never_a_zero(ops, wave):
    x = normal(4)
    with pytest.raises(TypeError, match="wave: forward mode needs a jvp rule"):
        jax.jacfwd(ops.wave.with_derivatives(vjp=ops.wave_vjp))(x, 1.0, 1)
    with pytest.raises(TypeError, match="wave: reverse mode needs a vjp rule"):
        jax.jacrev(ops.wave.with_derivatives(jvp=ops.wave_jvp))(x, 1.0, 1)
    with pytest.raises(TypeError, match=r"wave_vjp: has no derivative .*with_derivatives"):
        jax.hessian(lambda x: wave(x, 1.0, 1).y.sum())(x)
    with pytest.raises(TypeError, match="times: has no derivative with respect to w"):
        jax.jvp(partial(ops.times.with_transpose(ops.times, linear="z"), 1j), (1j,), (1j,))
    with pytest.raises(TypeError, match="takes no drate, which this derivative needs"):
        jax.jacfwd(ops.wave.with_derivatives(jvp=lambda dx: (dx, dx[0])), 1)(x, 1.0, 1)
    with pytest.raises(ValueError, match=r"gave the shape \(\) for one batch member's dx"):
        jax.jacrev(ops.wave.with_derivatives(vjp=lambda dy, dpeak: (dpeak, dpeak)))(x, 1.0, 1)


@pytest.mark.parametrize(
    "rule",
    [lambda x, y, dy: y * dy, lambda v, dz, dy: jnp.exp(v) * dy + 3 * dz, lambda x, dz, g: g],
)
def test_a_rule_never_gets_another_array_than_it_names(rule):
    @ferrule.callback(x=In(), y=Out(), z=Out())
    def two(x, y, z):
        y[...], z[...] = np.exp(x), 3 * x

    with pytest.raises(TypeError, match=r"must take \(x, dy, dz\)"):
        jax.grad(lambda x: two.with_derivatives(vjp=rule)(x).y)(1.0)
