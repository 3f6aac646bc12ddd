"""`ferrule.warp` on the CPU."""

import threading
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import warp_kernels as kernels
from compilations import counted_compilations
from processes import run_python
from warp_kernels import wp

# isort: split
# After `warp_kernels`, which skips these tests where Warp is not installed.
from ferrule.warp import GraphMode, jax_callable, jax_kernel, register_ffi_callback

X = np.arange(5, dtype=np.float32)
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)
INDEX = np.int32([[0, 4, 4, 1], [2, 2, 2, 2], [3, 0, 1, 0]])


def scatter_function(index: wp.array[int], values: wp.array[float], bins: wp.array[float]):
    wp.launch(kernels.scatter, dim=index.shape, inputs=[index, values, bins])


SCATTERS = [
    partial(jax_kernel, kernels.scatter, in_out_argnames=["bins"]),
    partial(jax_callable, scatter_function, in_out_argnames=["bins"]),
]


@pytest.fixture
def another_default_device(monkeypatch):
    """Makes Warp's default device one that cannot run anything."""
    cpu = wp.get_device("cpu")
    other = mock.NonCallableMock(spec=[], name="another device")
    monkeypatch.setattr(cpu.runtime, "default_device", other)
    return other


def test_the_module_is_loaded_for_the_device_of_the_call(another_default_device, monkeypatch):
    module, loads = kernels.scale.module, []
    load = module.load
    gpu = mock.Mock(is_cpu=False, alias="cuda:0")

    def record(device, block_dim):
        loads.append((device, block_dim))
        return object() if device is gpu else load(device, block_dim)

    monkeypatch.setattr(module, "load", record)
    monkeypatch.setattr(wp, "device_from_jax", lambda default: gpu)
    (y,) = jax_kernel(kernels.scale, block_dim=32)(X, 3.0)
    np.testing.assert_array_equal(y, 3 * X)
    assert loads[0] == (gpu, 32)
    assert {(device.alias, block_dim) for device, block_dim in loads[1:]} == {("cpu", 1)}


def test_a_tile_of_explicit_shape_is_stored_whole_by_a_block_of_one():
    dims = {"y": kernels.TILE, "block": 1}
    y, block = jax_kernel(kernels.count_up, 2, launch_dims=1, output_dims=dims, block_dim=64)()
    np.testing.assert_array_equal(y, np.arange(kernels.TILE))
    assert block == 1


def test_a_launch_with_no_device_runs_on_the_calls_and_other_threads_keep_their_default(
    another_default_device,
):
    seen = []

    def function(x: wp.array[float], y: wp.array[float]):
        other_thread = threading.Thread(target=lambda: seen.append(wp.get_device()))
        other_thread.start()
        other_thread.join()
        seen.extend([wp.get_device(), x.device, y.device])
        kernels.scale_twice(x, 2.0, y)

    np.testing.assert_array_equal(jax_callable(function)(X)[0], 4 * X)
    assert seen == [another_default_device, *3 * [wp.get_device("cpu")]]
    assert wp.get_device() is another_default_device


def test_a_generic_callbacks_buffers_go_straight_into_a_launch(another_default_device):
    seen = []

    def callback(inputs, outputs, attrs, ctx):
        (x,), (y,) = inputs, outputs
        wp.launch(kernels.scale, dim=x.shape, inputs=[x, attrs["by"]], outputs=[y], device="cpu")
        seen.extend(
            [wp.get_device().alias, ctx.stream, y.data, hasattr(y, "__cuda_array_interface__")]
        )

    register_ffi_callback("test_warp_scale", callback)
    y = jax.ffi.ffi_call("test_warp_scale", X)(X, by=np.float32(3))
    np.testing.assert_array_equal(y, 3 * X)
    assert seen == ["cpu", None, y.unsafe_buffer_pointer(), False]


@pytest.mark.parametrize("mode", GraphMode)
def test_graph_modes_are_harmless(mode, monkeypatch):
    monkeypatch.setattr(wp, "capture_begin", None)
    twice = jax_callable(kernels.scale_twice, graph_mode=mode, stage_in_argnames=["by"])
    for x in (X, -X):
        np.testing.assert_array_equal(twice(x, 3.0)[0], 9 * x)
    assert twice.graph_cache_size == 0


@pytest.mark.parametrize("wrap", SCATTERS)
def test_an_in_out_argument_leaves_the_callers_array_as_it_was(wrap):
    bins = jnp.asarray(X)
    for call in (wrap(), jax.jit(wrap())):
        assert call(INDEX[0], VALUES[0], bins)[0].tolist() == [0, 4, 2, 3, 7]
        np.testing.assert_array_equal(bins, X)


@pytest.mark.parametrize("wrap", SCATTERS)
def test_an_output_starts_at_zero(wrap):
    scatter = wrap(in_out_argnames=None, output_dims=5)
    twice = jax.jit(lambda x: scatter(INDEX[0], scatter(INDEX[1], x + 1)[0][:4] + 1)[0])
    assert twice(VALUES[0]).tolist() == [1, 1, 0, 0, 12]


@pytest.mark.parametrize("wrap", SCATTERS)
def test_by_default_vmap_gives_each_member_its_own_scatter(wrap):
    mapped = jax.vmap(jax.vmap(wrap(), (None, 0, None)), (0, None, None))
    want = [[X + np.bincount(index, values, 5) for values in VALUES] for index in INDEX]
    np.testing.assert_array_equal(mapped(INDEX, VALUES, X)[0], want)


@pytest.mark.parametrize(("method", "seen"), [(None, 4), ("sequential", 4), ("broadcast_all", 12)])
def test_only_broadcast_all_merges_the_batch_into_one_launch(method, seen):
    for options in ({}, {"launch_dims": 4}):
        (y,) = jax.vmap(jax_kernel(kernels.length, vmap_method=method, **options))(VALUES)
        np.testing.assert_array_equal(y, np.full((3, 4), seen))


def test_broadcast_all_repeats_a_shared_array_for_its_one_launch():
    squares = jax_kernel(kernels.gather_squares, vmap_method="broadcast_all")
    np.testing.assert_array_equal(jax.vmap(squares, (0, None))(INDEX, X)[0], X[INDEX] ** 2)


def test_gradients_of_a_gather_under_vmap_equal_jaxs_and_leave_the_cotangent_alone():
    squares = jax_kernel(kernels.gather_squares, enable_backward=True)
    cotangent = jnp.asarray(VALUES)
    results = []
    for f in (
        lambda index, table: squares(index, table)[0],
        lambda index, table: table[index] ** 2,
    ):
        y, pull = jax.vjp(partial(jax.vmap(f, (0, None)), INDEX), jnp.asarray(X))
        results.append((y, *pull(cotangent)))
    jax.tree.map(np.testing.assert_array_equal, *results)
    np.testing.assert_array_equal(cotangent, VALUES)


@pytest.mark.parametrize(
    ("kernel", "twin", "shape", "options"),
    [
        (kernels.halve_layers, lambda x: x / 2, (4, 4, 4), {}),
        (kernels.halve_layers, lambda x: x / 2, (2, 3, 4), {"launch_dims": (3, 4, 5)}),
        (kernels.square_all, jnp.square, (5,), {}),
        (kernels.triple_rows, lambda x: 3 * x, (2, kernels.TILE), {"block_dim": kernels.TILE}),
    ],
)
def test_threads_that_tid_cannot_tell_apart_count_once_in_a_gradient(kernel, twin, shape, options):
    call = jax_kernel(kernel, enable_backward=True, **options)
    x = jnp.arange(np.prod(shape), dtype=jnp.float32).reshape(shape)
    got, expected = (
        jax.value_and_grad(lambda x, f=f: (f(x) ** 2).sum())(x)
        for f in (lambda x: call(x)[0], twin)
    )
    jax.tree.map(np.testing.assert_array_equal, got, expected)


def test_a_gradient_passes_through_views_of_arrays():
    square = jax_kernel(kernels.square_by_views, enable_backward=True)
    np.testing.assert_array_equal(jax.grad(lambda x: square(x)[0].sum())(VALUES), 2 * VALUES)


def test_the_gradient_of_a_kernel_with_tiles_needs_whole_blocks(monkeypatch):
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)
    x = jnp.ones((2, kernels.TILE))

    def gradient(threads):
        options = {"launch_dims": (2, threads), "block_dim": 4, "enable_backward": True}
        return jax.grad(lambda x: jax_kernel(kernels.triple_rows, **options)(x)[0].sum())(x)

    np.testing.assert_array_equal([gradient(4), gradient(12)], np.full((2, *x.shape), 3))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"set launch_dims to \(2, 4\)"):
        gradient(6).block_until_ready()


def test_in_shard_map_the_gradient_of_a_shared_array_adds_up_over_the_shards():
    code = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import jax, numpy as np
        jax.config.update("jax_num_cpu_devices", 2)
        from ferrule.warp import jax_kernel
        from warp_kernels import gather_squares

        squares = jax_kernel(gather_squares, enable_backward=True)
        mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))
        specs = {"in_specs": (jax.P("i"), jax.P()), "out_specs": [jax.P("i")]}
        sharded, index = jax.shard_map(squares, mesh=mesh, **specs), np.int32([0, 2, 2, 1])
        print(jax.grad(lambda table: sharded(index, table)[0].sum())(np.float32([1, 2, 3])))
    """
    done = run_python(code, Path(kernels.__file__).parent)
    assert done.stdout.splitlines()[-1] == "[ 2.  4. 12.]"


def test_vectors_and_matrices_are_trailing_axes():
    m, v = np.arange(18, dtype=np.float32).reshape(2, 3, 3), VALUES[:2, :3]
    (y,) = jax_kernel(kernels.transform)(m, v, True)
    np.testing.assert_array_equal(y, -np.einsum("nij,nj->ni", m, v))


def test_constants_that_compare_equal_stay_distinct():
    scale = jax_kernel(kernels.scale)
    plus, minus = jax.jit(lambda x: (scale(x, 0.0)[0], scale(x, -0.0)[0]))(X + 1)
    assert (np.signbit(plus).any(), np.signbit(minus).all()) == (False, True)


@pytest.mark.parametrize(
    "wrap",
    [
        partial(jax_kernel, kernels.scale),
        partial(jax_kernel, kernels.scale, enable_backward=True),
        partial(jax_callable, kernels.scale_twice),
    ],
)
def test_a_hundred_eager_calls_compile_once(wrap):
    x = jnp.asarray(np.ones(7, np.float32)).block_until_ready()
    with counted_compilations() as compilations:
        for _ in range(100):
            (x,) = wrap()(x, -1.0)
    assert (x.tolist(), len(compilations)) == ([1] * 7, 1)


def test_a_side_effect_runs_in_order_though_its_results_are_unused():
    seen = []

    def note(x: wp.array[float], y: wp.array[float]):
        seen.append(x.numpy()[0])

    call = jax_callable(note, has_side_effect=True)
    jax.jit(lambda x: [call(x + step) for step in (2, 1, 1)].clear())(X)
    jax.effects_barrier()
    assert seen == [2, 1, 1]


def test_empty_arrays_launch_nothing():
    assert jax_kernel(kernels.scale)(X[:0], 2.0)[0].shape == (0,)


def test_an_exception_in_a_callable_arrives_with_its_traceback():
    def broken(x: wp.array[float], y: wp.array[float]):
        raise KeyError("absent")

    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)broken: KeyError.*in broken"):
        jax_callable(broken)(X)[0].block_until_ready()


def fill_count(count: wp.int8, is_negated: bool, y: wp.array[int]):
    y.fill_(-int(count) if is_negated else int(count))


@pytest.mark.parametrize("count", [3, 3.0, np.int64(3), wp.int8(3), jnp.int32(3)])
def test_an_integer_scalar_takes_any_whole_number(count):
    fill = jax_callable(fill_count, output_dims=2)
    assert jax.jit(lambda: fill(count, 1))()[0].tolist() == [-3, -3]


@pytest.mark.parametrize("scalars", [(0.5, True), (300, True), (np.inf, True), (1, 0.5), (1, "no")])
def test_a_scalar_that_its_type_would_change_is_refused(scalars):
    with pytest.raises(TypeError, match=r"'(count|is_negated)' must be a value that (int8|bool)"):
        jax_callable(fill_count, output_dims=2)(*scalars)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda f: f(X), r"scale: expected 2 inputs \(x, by\), but got 1"),
        (lambda f: f(INDEX[0], 1.0), r"'x' must be an array float32\[_\], got int32\[4\]"),
        (lambda f: f(VALUES, 1.0), "use jax.vmap for extra axes"),
        (lambda f: jax.jit(f)(X, 1.0), "'by' must be a static value"),
        (lambda f: f(X, 1.0, output_dims={"z": 5}), "missing output dimensions for argument 'y'"),
        (lambda f: f(X, 1.0, output_dims=(5, 1)), "invalid output dimensions for argument 'y'"),
        (lambda f: f(X, 1.0, vmap_method="all"), "vmap_method must be one of"),
        (lambda f: jax_kernel(kernels.scale, 2), "'by' must be a wp.array"),
        (lambda f: jax_kernel(kernels.scale, 0), "must be from 1 to 3, got 0"),
        (lambda f: jax_kernel(kernels.scale_twice), "jax_callable takes a function"),
        (lambda f: jax_callable(lambda x, y: None), "annotate x, y"),
    ],
)
def test_misuse_says_what_is_wrong(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(jax_kernel(kernels.scale))
