"""The CUDA side of `ferrule.warp`. No GPU takes part.

A stand-in for XLA calls the CUDA handler on host memory, and Warp's CPU device plays the GPU: it
can capture and replay graphs too. Only its streams are made up.
"""

import contextlib
import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import ferrule
import warp_kernels as kernels
import xla_stand_in
from warp_kernels import wp
from xla_stand_in import HandlerError, lowered_call

# isort: split
# After `warp_kernels`, which skips these tests where Warp is not installed.
from ferrule.warp import (
    GraphMode,
    clear_jax_callable_graph_cache,
    jax_callable,
    jax_kernel,
    register_ffi_callback,
)

X = np.arange(5, dtype=np.float32)
DEVICE = 2
_streams = itertools.count(0x1000, 0x10)


@pytest.fixture
def gpu(monkeypatch):
    """Records, for each launch, the device's ordinal and the stream that it would use."""
    gpu = SimpleNamespace(stream=next(_streams), launches=[], current=[], capturing=False)
    cpu, launch, asked = wp.get_device("cpu"), wp.launch, []

    class Stream:
        is_capturing = property(lambda self: gpu.capturing)

        def __init__(self, device, cuda_stream):
            self.place = asked[-1], cuda_stream

    @contextlib.contextmanager
    def scoped_stream(stream, sync_enter):
        assert not sync_enter
        gpu.current.append(stream)
        yield
        gpu.current.pop()

    def record(*args, stream=None, **options):
        gpu.launches.append((stream or gpu.current[-1]).place)
        launch(*args, **options)

    xla_stand_in.use_host_driver(monkeypatch)
    monkeypatch.setattr(wp, "is_cuda_available", lambda: True)
    monkeypatch.setattr(wp, "get_cuda_device", lambda ordinal: asked.append(ordinal) or cpu)
    monkeypatch.setattr(wp, "Stream", Stream)
    monkeypatch.setattr(wp, "ScopedStream", scoped_stream)
    monkeypatch.setattr(wp, "launch", record)
    gpu.call = lambda fn, *args: xla_stand_in.call_op(fn, *args, device=DEVICE, stream=gpu.stream)
    return gpu


def test_a_kernel_is_launched_on_the_calls_device_and_xlas_stream(gpu):
    (y,) = gpu.call(lambda x: jax_kernel(kernels.scale)(x, 3.0), X)
    np.testing.assert_array_equal(y, 3 * X)
    assert gpu.launches == [(DEVICE, gpu.stream)]


@pytest.mark.parametrize("mode", GraphMode)
def test_a_launch_with_no_device_in_a_callable_is_on_xlas_stream(gpu, mode):
    (y,) = gpu.call(lambda x: jax_callable(kernels.scale_twice, graph_mode=mode)(x, 3.0), X)
    np.testing.assert_array_equal(y, 9 * X)
    assert (gpu.launches, gpu.current) == (2 * [(DEVICE, gpu.stream)], [])


def test_a_generic_callback_has_xlas_stream_and_the_trait_on_cuda_alone(gpu, monkeypatch):
    def callback(inputs, outputs, attrs, ctx):
        x, y = map(xla_stand_in.host_view, inputs + outputs)
        wp.launch(kernels.scale, dim=inputs[0].shape, inputs=[x, 2.0, y])

    handlers = xla_stand_in.capture_registrations(monkeypatch)
    register_ffi_callback("test_warp_on_cuda", callback)
    y = np.zeros_like(X)
    xla_stand_in.call(handlers["CUDA"], [X], [y], device=DEVICE, stream=gpu.stream)
    np.testing.assert_array_equal(y, 2 * X)
    assert gpu.launches == [(DEVICE, gpu.stream)]
    assert [xla_stand_in.traits(handlers[p]) for p in ("cpu", "CUDA")] == [0, 1]


@pytest.mark.parametrize("mode", [None, *GraphMode])
def test_xla_may_record_kernels_and_the_jax_mode_on_cuda_alone(mode):
    wrapper = (
        jax_kernel(kernels.scale) if mode is None else jax_callable(kernels.scale_twice, 1, mode)
    )
    for platform in ("cpu", "cuda"):
        op, _lowered = lowered_call(lambda x: wrapper(x, 1.0), X, platform=platform)
        recordable = op.attributes["call_target_name"].value == "ferrule_recordable"
        assert recordable == (platform == "cuda" and mode in (None, GraphMode.JAX))
        assert xla_stand_in.traits(ferrule._runtime.target(platform, recordable)[0]) == recordable


def test_a_callable_joins_the_capture_that_xla_has_begun(gpu, monkeypatch):
    captures = []

    def capture(**options):
        captures.append(options)
        return contextlib.nullcontext(SimpleNamespace(graph=None))

    monkeypatch.setattr(wp, "ScopedCapture", capture)
    gpu.capturing = True
    gpu.call(lambda x: jax_callable(kernels.scale_twice)(x, 3.0), X)
    assert (captures, len(gpu.launches)) == ([{"external": True}], 2)


def test_the_warp_mode_replays_a_graph_for_addresses_that_it_has_seen(gpu):
    twice = jax_callable(kernels.scale_twice, graph_mode=GraphMode.WARP, graph_cache_max=2)
    clear_jax_callable_graph_cache()
    op, _lowered = lowered_call(lambda x: twice(x, 2.0), X)
    buffers, captured = [(X.copy(), X.copy()) for _ in range(3)], []
    for step, choice in enumerate([0, 0, 1, 0, 2, 0, 1]):
        x, y = buffers[choice]
        x[...] = step
        gpu.launches.clear()
        xla_stand_in.call_lowered(op, [x], [y], device=DEVICE, stream=gpu.stream)
        assert (y == 4 * step).all()
        captured.append(bool(gpu.launches))
    assert captured == [True, False, True, False, True, False, True]
    assert twice.graph_cache_size == 2
    clear_jax_callable_graph_cache(twice)
    assert twice.graph_cache_size == 0


@pytest.mark.parametrize("mode", [GraphMode.WARP_STAGED, GraphMode.WARP_STAGED_EX])
@pytest.mark.parametrize("staged", [None, ["values", "bins"]])
def test_staged_modes_capture_once_and_copy_the_arrays_named(gpu, mode, staged):
    def add(index: wp.array[int], values: wp.array[float], bins: wp.array[float]):
        wp.launch(kernels.scatter, dim=index.shape, inputs=[index, values, bins])

    call = jax_callable(add, 1, mode, in_out_argnames=["bins"], stage_in_argnames=staged)
    first = np.int32([0, 1, 2, 3, 4])
    for index, values in [(first, X), (first[::-1], 10 * X)]:
        (bins,) = gpu.call(call, index, values, X)
        np.testing.assert_array_equal(bins, X + np.bincount(first if staged else index, values))
    assert len(gpu.launches) == 1


@pytest.mark.parametrize("mode", GraphMode)
def test_an_output_starts_at_zero_in_each_call(gpu, mode):
    def add(index: wp.array[int], values: wp.array[float], bins: wp.array[float]):
        wp.launch(kernels.scatter, dim=index.shape, inputs=[index, values, bins])

    call, index = jax_callable(add, 1, mode), np.int32([1, 1, 3, 3, 3])
    for _ in range(2):
        assert gpu.call(call, index, X)[0].tolist() == [0, 1, 0, 9, 0]


def look_up(index: wp.array[int], table: wp.array[float], y: wp.array[float]):
    wp.launch(kernels.gather_squares, dim=index.shape, inputs=[index, table, y])


INDEX = np.int32([4, 0, 2])


@pytest.fixture
def keeps_table():
    return jax_callable(look_up, 1, GraphMode.WARP_STAGED, stage_in_argnames=["index"])


def test_each_traced_call_keeps_its_own_unstaged_arguments(gpu, keeps_table):
    programs = {by: lambda index, table: keeps_table(index, table) for by in (2, 3)}
    for index in (INDEX, INDEX[::-1]):
        for by, program in programs.items():
            np.testing.assert_array_equal(gpu.call(program, index, by * X), [(by * X[index]) ** 2])
    assert len(gpu.launches) == 2


def test_each_mapped_member_keeps_its_own_unstaged_arguments(gpu, keeps_table):
    mapped, tables = jax.vmap(keeps_table), np.stack([X, 2 * X])
    for index in (INDEX, INDEX[::-1]):
        (y,) = gpu.call(mapped, np.stack([index, index]), tables)
        np.testing.assert_array_equal(y, tables[:, index] ** 2)
    assert len(gpu.launches) == 2


def test_calls_on_concrete_arrays_share_a_graph_and_copy_every_argument(gpu, keeps_table):
    op, _lowered = lowered_call(lambda: keeps_table(INDEX, X))
    y = np.zeros(3, np.float32)
    for table in (X, 2 * X):
        xla_stand_in.call_lowered(op, [INDEX, table], [y], device=DEVICE, stream=gpu.stream)
        np.testing.assert_array_equal(y, table[INDEX] ** 2)
    assert len(gpu.launches) == 1


def test_a_warp_without_cuda_fails_the_call_clearly(monkeypatch):
    xla_stand_in.use_host_driver(monkeypatch)
    monkeypatch.setattr(wp, "is_cuda_available", lambda: False)
    with pytest.raises(HandlerError, match="does not include CUDA support"):
        xla_stand_in.call_op(lambda x: jax_kernel(kernels.scale)(x, 3.0), X, device=0, stream=1)
