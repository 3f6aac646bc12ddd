"""Ops on four devices, against `jax.numpy` on one."""

import re
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ferrule

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(Path(__file__).with_name("ops.cc"))


@pytest.fixture(params=[AUTO, EXPLICIT], ids=["auto", "explicit"])
def kind(request):
    return request.param


def mesh_of(kind, *sizes):
    names = ("a", "b")[: len(sizes)]
    return jax.make_mesh(sizes, names, (kind,) * len(sizes), devices=jax.devices("cpu")[:4])


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def indices(*shape):
    return rng.integers(5, size=shape, dtype=np.int32)


def scale(x, weight, shift=0):
    return x * weight + x.sum(-1, keepdims=True) + shift


def index_add(rows, index, table):
    return jnp.asarray(table).at[index].add(rows)


def step(state, rate):
    change = state * rate[..., None]
    return state + change, change.sum(), change.size // change.shape[-1]


def assert_close(got, expected):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def run(function, twin, mesh, *placed):
    """Checks the values, and returns them with the names of the program's collectives."""
    arrays = [jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in placed]
    with jax.set_mesh(mesh):
        compiled = jax.jit(function).lower(*arrays).compile()
        result = compiled(*arrays)
    assert_close(result, twin(*(x for x, _ in placed)))
    pattern = r" (all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\("
    return result, re.findall(pattern, compiled.as_text())


@pytest.mark.parametrize(
    ("sizes", "shape", "spec"),
    [
        ((4,), (8, 6), P("a")),
        ((4,), (4, 6), P("a")),
        ((4,), (3, 8, 6), P(None, "a")),
        ((2, 2), (8, 6), P("b")),
        ((2, 2), (8, 6), P(("b", "a"))),
        ((2, 2), (4, 2, 6), P("b", "a")),
    ],
)
def test_batch_axes_stay_sharded_beside_a_shared_argument(ops, kind, sizes, shape, spec):
    mesh = mesh_of(kind, *sizes)
    op, twin = partial(ops.scale, shift=0.5), partial(scale, shift=0.5)
    y, collectives = run(op, twin, mesh, (floats(*shape), spec), (floats(6), P()))
    assert collectives == []
    assert y.sharding.is_equivalent_to(NamedSharding(mesh, spec), len(shape))


def test_arguments_sharded_crosswise_need_no_collective(ops, kind):
    x, weight = (floats(4, 1, 6), P("a")), (floats(1, 2, 6), P(None, "b"))
    assert run(ops.scale, scale, mesh_of(kind, 2, 2), x, weight)[1] == []


def test_mapped_axes_stay_sharded(ops, kind):
    op, twin = (jax.vmap(f, (1, None)) for f in (ops.scale, scale))
    x = floats(3, 8, 6), P(None, "a")
    assert run(op, twin, mesh_of(kind, 4), x, (floats(6), P()))[1] == []


@pytest.mark.parametrize(
    ("sizes", "spec"), [((4,), P("a")), ((2, 2), P("b")), ((2, 2), P("b", "a"))]
)
def test_sum_is_one_all_reduce_and_counts_its_start_once(ops, kind, sizes, spec):
    placed = (floats(8, 2, 3), spec), (indices(8, 2), spec), (floats(5, 3), P())
    op = lambda rows, index, table: ops.index_add(rows, index, table=table)  # noqa: E731
    assert run(op, index_add, mesh_of(kind, *sizes), *placed)[1] == ["all-reduce"]


@pytest.mark.parametrize(("spec", "expected"), [(P("a"), []), (P("b", "a"), ["all-reduce"])])
def test_mapped_sums_are_added_only_within_a_member(ops, kind, spec, expected):
    op = jax.vmap(partial(ops.index_add, n=5))
    twin = jax.vmap(partial(index_add, table=np.zeros((5, 3), np.float32)))
    placed = (floats(4, 6, 3), spec), (indices(4, 6), spec)
    assert run(op, twin, mesh_of(kind, 2, 2), *placed)[1] == expected


def test_in_out_stays_sharded_and_leaves_the_callers_array(ops, kind):
    mesh, state, rate = mesh_of(kind, 4), floats(8, 6), floats(8)
    _, collectives = run(ops.step, step, mesh, (state, P("a")), (rate, P("a")))
    assert set(collectives) == {"all-reduce"}
    placed = jax.device_put(state, NamedSharding(mesh, P("a")))
    assert_close(ops.step(placed, rate), step(state, rate))
    np.testing.assert_array_equal(placed, state)


def test_sharded_dims_are_right_and_can_be_carried(ops, kind):
    mesh = mesh_of(kind, 2, 2)
    run(ops.scale, scale, mesh, (floats(4, 6), P("a", "b")), (floats(6), P("b")))

    def thrice(op, state, rate):
        return jax.lax.fori_loop(0, 3, lambda _, s: op(s, rate)[0], state)

    placed = (floats(4, 6), P("a", "b")), (floats(4), P())
    run(partial(thrice, ops.step), partial(thrice, step), mesh, *placed)


def test_batch_that_does_not_divide_runs_no_padding(ops):
    mesh = mesh_of(AUTO, 4)

    def uneven(state, rate):
        constrain = partial(jax.lax.with_sharding_constraint, shardings=NamedSharding(mesh, P("a")))
        return ops.step(constrain(state), constrain(rate))

    run(uneven, step, mesh, (floats(7, 6), P()), (floats(7), P()))


def test_older_partitioner_keeps_the_batch_sharded(ops):
    if "jax_use_shardy_partitioner" not in jax.config.values or jax.__version_info__ >= (0, 11):
        pytest.skip("this JAX has only Shardy")
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        placed = (floats(8, 6), P("a")), (floats(6), P())
        assert run(ops.scale, scale, mesh_of(AUTO, 4), *placed)[1] == []
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)


def test_shard_map_leaves_the_psum_to_the_user(ops, kind):
    mesh = mesh_of(kind, 4)
    placed = (floats(8, 3), P("a")), (indices(8), P("a"))
    twin = partial(index_add, table=np.zeros((5, 3), np.float32))
    mapped = partial(jax.shard_map, mesh=mesh, in_specs=P("a"), out_specs=P())
    total = mapped(lambda rows, index: jax.lax.psum(ops.index_add(rows, index, n=5), "a"))
    assert run(total, twin, mesh, *placed)[1] == ["all-reduce"]
    with pytest.raises(ValueError, match=r"out_specs.*replicat"):
        run(mapped(partial(ops.index_add, n=5)), twin, mesh, *placed)


def test_partly_manual_mesh_shards_the_other_axis_itself(ops, kind):
    mesh, spec = mesh_of(kind, 2, 2), P("a", "b")
    placed = (floats(4, 6, 3), spec), (indices(4, 6), spec)
    twin = partial(index_add, table=np.zeros((5, 3), np.float32))
    for manual, inner in (("a", P("a")), ("b", P(None, "b"))):
        total = jax.shard_map(
            lambda rows, index, axis=manual: jax.lax.psum(ops.index_add(rows, index, n=5), axis),
            mesh=mesh,
            in_specs=inner,
            out_specs=P(),
            axis_names={manual},
        )
        _, collectives = run(total, twin, mesh, *placed)
        # With explicit axes, `shard_map` itself gathers on the way in, whatever it wraps.
        assert kind == EXPLICIT or set(collectives) == {"all-reduce"}


def squared(function):
    return lambda *arrays: (function(*arrays) ** 2).sum()


@pytest.mark.parametrize(("sizes", "spec"), [((4,), P("a")), ((2, 2), P("b", "a"))])
def test_gradient_of_a_shared_argument_is_one_all_reduce(ops, kind, sizes, spec):
    op, twin = (jax.grad(squared(f), (0, 1)) for f in (ops.scale, scale))
    mesh = mesh_of(kind, *sizes)
    (dx, _), collectives = run(op, twin, mesh, (floats(8, 2, 6), spec), (floats(6), P()))
    assert collectives == ["all-reduce"]
    assert dx.sharding.is_equivalent_to(NamedSharding(mesh, spec), 3)


def test_gradients_for_each_mapped_member_need_no_collective(ops, kind):
    op, twin = (jax.vmap(jax.grad(squared(f), 1), (0, None)) for f in (ops.scale, scale))
    assert run(op, twin, mesh_of(kind, 4), (floats(8, 2, 6), P("a")), (floats(6), P()))[1] == []


def test_gradient_through_a_sum_gathers_nothing(ops, kind):
    op = lambda rows, index, table: ops.index_add(rows, index, table=table)  # noqa: E731
    op, twin = (jax.grad(squared(f), (0, 2)) for f in (op, index_add))
    placed = (floats(8, 3), P("a")), (indices(8), P("a")), (floats(5, 3), P())
    assert run(op, twin, mesh_of(kind, 4), *placed)[1] == ["all-reduce"]


def test_gradients_are_right_with_sharded_dims_and_in_out(ops, kind):
    op, twin = (jax.grad(squared(lambda s, r, f=f: f(s, r)[0]), (0, 1)) for f in (ops.step, step))
    run(op, twin, mesh_of(kind, 2, 2), (floats(4, 6), P("a", "b")), (floats(4), P()))


def test_gradient_of_a_shared_argument_through_shard_map(ops, kind):
    mesh = mesh_of(kind, 4)
    mapped = jax.shard_map(ops.scale, mesh=mesh, in_specs=(P("a"), P()), out_specs=P("a"))
    op, twin = (jax.grad(squared(f), (0, 1)) for f in (mapped, scale))
    assert run(op, twin, mesh, (floats(8, 6), P("a")), (floats(6), P()))[1] == ["all-reduce"]
