"""The CUDA handlers of callbacks, driven by a stand-in for XLA. No GPU takes part."""

import contextlib
import ctypes
import itertools
import re
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
import xla_stand_in
from ferrule import In, InOut, Out, Sum
from xla_stand_in import HandlerError, call_op, capsule_pointer, host_view, lowered_call

STREAM, DEVICE = 0xABC0, 3
X = np.arange(6, dtype=np.float32).reshape(2, 3)
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def streams(monkeypatch):
    return xla_stand_in.use_host_driver(monkeypatch)


@pytest.fixture
def handlers(monkeypatch):
    """Registers a callback, and gives the handler that XLA would get for each platform."""

    def register(fn, **options):
        got = xla_stand_in.capture_registrations(monkeypatch)
        ferrule.register_callback(f"test_cuda_{next(_numbers)}", fn, **options)
        return got

    return register


@pytest.fixture
def on_cuda(handlers):
    def run(fn, x=X, **attrs):
        y = np.zeros_like(x)
        xla_stand_in.call(handlers(fn)["CUDA"], [x], [y], attrs, device=DEVICE, stream=STREAM)
        return y

    return run


def test_the_callback_gets_xlas_stream_and_device_buffers(on_cuda):
    def scale(inputs, outputs, attrs, ctx):
        assert (ctx.platform, ctx.device, ctx.stream) == ("cuda", DEVICE, STREAM)
        assert ctx.__cuda_stream__() == (0, STREAM)
        assert inputs[0].__cuda_array_interface__ == {
            "version": 3,
            "shape": (2, 3),
            "typestr": "<f4",
            "strides": None,
            "data": (X.ctypes.data, True),
            "stream": STREAM,
        }
        assert not any(hasattr(view, "__array_interface__") for view in inputs + outputs)
        host_view(outputs[0])[...] = attrs["by"] * host_view(inputs[0])

    np.testing.assert_array_equal(on_cuda(scale, by=np.float32(3)), 3 * X)


def test_numpy_on_device_memory_is_an_error(on_cuda):
    with pytest.raises(HandlerError, match=r"NumPy cannot read <float32\[2,3\] on cuda:3>"):
        on_cuda(lambda inputs, outputs, attrs, ctx: np.sin(inputs[0]))


class OnHost:
    """Relabels a DLPack capsule as host memory, so that NumPy can judge the rest of it."""

    def __init__(self, array, versioned):
        version = (1, 0) if versioned else None
        self.capsule = array.__dlpack__(stream=STREAM, max_version=version)
        name, offset = (b"dltensor_versioned", 40) if versioned else (b"dltensor", 8)
        device = (ctypes.c_int32 * 2).from_address(capsule_pointer(self.capsule, name) + offset)
        assert tuple(device) == array.__dlpack_device__() == (2, DEVICE)
        device[:] = 1, 0

    def __dlpack__(self, **options):
        return self.capsule


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "bool", "complex64"])
def test_dlpack_describes_the_buffer(on_cuda, versioned, dtype):
    x = X.astype(dtype)

    def look(inputs, outputs, attrs, ctx):
        view = np.from_dlpack(OnHost(inputs[0], versioned))
        np.testing.assert_array_equal(view, x, strict=True)
        assert view.ctypes.data == x.ctypes.data
        assert not view.flags.writeable
        assert np.from_dlpack(OnHost(outputs[0], True)).flags.writeable
        # A capsule that nobody takes must let go of the buffer.
        outputs[0].__dlpack__(stream=STREAM)

    on_cuda(look, x)


@pytest.mark.parametrize("named", [{}, *({"stream": s} for s in (None, 0, 1, 2, STREAM + 16))])
def test_dlpack_refuses_a_consumer_that_names_another_stream_or_none(on_cuda, named):
    with pytest.raises(HandlerError, match=r"BufferError.*make ctx\.stream the current stream"):
        on_cuda(lambda inputs, outputs, attrs, ctx: inputs[0].__dlpack__(**named))


@pytest.mark.parametrize(("xlas", "named"), [(STREAM, -1), (0, None), (0, 1)])
def test_dlpack_serves_a_consumer_that_orders_itself_or_shares_the_null_stream(
    handlers, xlas, named
):
    addresses = []

    def look(inputs, outputs, attrs, ctx):
        capsule = inputs[0].__dlpack__(stream=named)
        addresses.append(ctypes.c_void_p.from_address(capsule_pointer(capsule, b"dltensor")).value)

    xla_stand_in.call(handlers(look)["CUDA"], [X], [X.copy()], device=DEVICE, stream=xlas)
    assert addresses == [X.ctypes.data]


def test_a_kept_buffer_is_reported_and_gives_no_address_afterwards(on_cuda):
    kept = []

    def keep(inputs, outputs, attrs, ctx):
        kept.extend([inputs[0], outputs[0].__dlpack__(stream=ctx.stream)])

    with pytest.raises(HandlerError, match=r"kept a view of inputs\[0\], outputs\[0\]"):
        on_cuda(keep)
    with pytest.raises(RuntimeError, match="kept after its callback returned"):
        kept[0].__cuda_array_interface__  # noqa: B018


@pytest.mark.parametrize("version", [13, 14])
def test_cupy_is_given_xlas_device_and_stream(on_cuda, monkeypatch, version):
    current, seen = [], []

    @contextlib.contextmanager
    def scope(*setting):
        current.append(setting)
        yield
        current.pop()

    cuda = SimpleNamespace(Device=lambda ordinal: scope("device", ordinal), Stream=object)
    if version == 13:
        cuda.ExternalStream = lambda pointer, device: scope("stream", pointer)
    else:
        cuda.Stream = SimpleNamespace(
            from_external=lambda s: scope("stream", s.__cuda_stream__()[1])
        )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    on_cuda(lambda *args: seen.extend(current))
    assert (seen, current) == ([("device", DEVICE), ("stream", STREAM)], [])


@pytest.mark.parametrize("compatible", [False, True])
def test_only_cuda_has_the_command_buffer_trait_and_only_on_request(handlers, compatible):
    got = handlers(print, graph_compatible=compatible)
    assert xla_stand_in.traits(got["cpu"]) == 0
    assert xla_stand_in.traits(got["CUDA"]) == compatible * xla_stand_in.COMMAND_BUFFER_COMPATIBLE


def test_the_program_lowered_for_cuda_calls_the_target_and_holds_no_address():
    ferrule.register_callback("test_lowered", print)
    traced = jax.jit(jax.ffi.ffi_call("test_lowered", X)).trace(jnp.asarray(X))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    for_cpu = traced.lower(lowering_platforms=("cpu",)).as_text()
    attributes = [re.findall(r"custom_call @test_lowered\(%\w+\) (.*)", t) for t in (text, for_cpu)]
    assert len(attributes[0]) == 1 and attributes[0] == attributes[1]
    assert [t.count("optimization_barrier") for t in (text, for_cpu)] == [2, 0]


def test_a_declared_callback_runs_for_each_member_on_xlas_stream():
    seen = []

    @ferrule.callback(x=In("n"), shift=In(), y=Out("n"))
    def add(x, shift, y, ctx, sign):
        seen.append((ctx.platform, ctx.device, ctx.stream, x.shape, x.writable, y.writable))
        host_view(y)[...] = host_view(x) + sign * host_view(shift)

    x, shift = np.stack([X, -X]), np.float32([10, 20])
    mapped = jax.vmap(lambda x, shift: add(x, shift, sign=-1))
    (y,) = call_op(mapped, x, shift, device=DEVICE, stream=STREAM)
    np.testing.assert_array_equal(y, x - shift[:, None, None])
    assert seen == 4 * [("cuda", DEVICE, STREAM, (3,), False, True)]


@pytest.mark.parametrize(
    ("batch", "shifts", "expected"),
    [((2, 4), (1, 1), [(8, 3)]), ((2, 4), (2, 1), [(4, 3)] * 2), ((2, 4), (1, 4), [(1, 3)] * 8)],
)
def test_a_run_takes_the_members_that_share_the_other_arrays(batch, shifts, expected):
    seen = []

    @ferrule.callback(x=In("...,n"), shift=In(), y=Out("...,n"))
    def add(x, shift, y):
        seen.append(x.shape)
        host_view(y)[...] = host_view(x) + host_view(shift)

    x = np.arange(24, dtype=np.float32).reshape(*batch, 3)
    shift = 100 * np.arange(1, 1 + np.prod(shifts), dtype=np.float32).reshape(shifts)
    (y,) = call_op(add, x, shift, device=0, stream=STREAM)
    np.testing.assert_array_equal(y, x + shift[..., None])
    assert seen == expected


@pytest.mark.parametrize("effect", [False, True])
def test_only_an_effect_is_told_of_an_empty_batch(effect):
    seen = []

    @ferrule.callback(x=In("...,n"), total=Sum("n"), effect=effect)
    def note(x, total):
        seen.append(x.shape)

    x = np.zeros((0, 3), np.float32)
    op, _lowered = lowered_call(note, x)
    xla_stand_in.call_lowered(op, [x], [np.ones(3, np.float32)], device=0, stream=STREAM)
    assert seen == [(0, 3)] * effect


def test_starting_values_are_set_on_xlas_stream(streams):
    @ferrule.callback(x=InOut("n"), total=Sum("n"))
    def accumulate(x, total):
        host_view(total)[...] += host_view(x)
        host_view(x)[...] *= 2

    x = np.stack([X, X + 1])
    doubled, total = call_op(jax.vmap(accumulate), x, device=0, stream=STREAM, alias=False)
    np.testing.assert_array_equal(doubled, 2 * x)
    np.testing.assert_array_equal(total, x.sum(1, keepdims=True))
    assert streams == [STREAM, STREAM]


def test_an_out_starts_at_zero(streams):
    @ferrule.callback(x=In("n"), y=Out("n"))
    def middle(x, y):
        host_view(y)[1] += host_view(x)[1]

    (y,) = call_op(middle, X, device=0, stream=STREAM)
    assert (y.tolist(), streams) == ([[0, 1, 0], [0, 4, 0]], [STREAM])


def test_a_targets_output_starts_at_zero_unless_it_is_an_input(handlers, streams):
    x, y = X.copy(), X.copy()
    xla_stand_in.call(handlers(lambda *_: None)["CUDA"], [x], [x, y], device=0, stream=STREAM)
    assert (x.tolist(), y.any(), streams) == (X.tolist(), False, [STREAM])


def test_xla_may_not_record_a_declared_callback_into_a_graph():
    copy = ferrule.callback(x=In(), y=Out())(lambda x, y: None)
    op, _lowered = lowered_call(copy, X)
    assert op.attributes["call_target_name"].value == "ferrule"
    assert xla_stand_in.traits(ferrule._runtime.target("cuda")[0]) == 0
