"""Calls an FFI handler as XLA would on CUDA, with host memory in the place of device memory.

The structs restate the parts of XLA's C API that a handler touches.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from types import SimpleNamespace

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from ferrule import _runtime

COMMAND_BUFFER_COMPATIBLE = 1

_DTYPES = {"bool": 1, "int32": 4, "int64": 5, "uint8": 6, "float32": 11, "float64": 12}
_DTYPES |= {"complex64": 15, "bfloat16": 16}
_INSTANTIATE, _EXECUTE = 0, 3
_SCALAR, _STRING, _ARRAY = 3, 4, 1
# Positions in the API's table of functions.
_ERROR_CREATE, _STREAM_GET, _STATE_SET, _STATE_GET, _DEVICE_ORDINAL_GET = 0, 4, 7, 8, 17


def _struct(*, header=True, **fields):
    head = [("struct_size", c_size_t), ("extension", c_void_p)] if header else []
    return type("Struct", (ctypes.Structure,), {"_fields_": head + list(fields.items())})


def _make(kind, *fields):
    return kind(ctypes.sizeof(kind), None, *fields)


_Version = _struct(major=c_int, minor=c_int)
_Api = _struct(version=_Version, internal=c_void_p, functions=c_void_p * 18)
_Buffer = _struct(dtype=c_int, data=c_void_p, rank=c_int64, dims=POINTER(c_int64))
_Buffers = _struct(size=c_int64, types=POINTER(c_int), items=POINTER(c_void_p))
_Attrs = _struct(
    size=c_int64, types=POINTER(c_int), names=POINTER(c_void_p), items=POINTER(c_void_p)
)
_Frame = _struct(
    api=POINTER(_Api),
    ctx=c_void_p,
    stage=c_int,
    args=_Buffers,
    rets=_Buffers,
    attrs=_Attrs,
    future=c_void_p,
)
_Span = _struct(header=False, text=c_char_p, size=c_size_t)
_Scalar = _struct(header=False, dtype=c_int, value=c_void_p)
_Array = _struct(header=False, dtype=c_int, size=c_size_t, data=c_void_p)
_Metadata = _struct(header=False, size=c_size_t, version=_Version, traits=c_uint32, state=c_int64)
_Query = _struct(header=False, size=c_size_t, type=c_int, next=c_void_p, to=POINTER(_Metadata))
_ErrorArgs = _struct(message=c_char_p)
_StreamArgs = _struct(ctx=c_void_p, stream=c_void_p)
_OrdinalArgs = _struct(ctx=c_void_p, ordinal=c_int)
_StateArgs = _struct(ctx=c_void_p, stage=c_int, type_id=c_void_p, state=c_void_p)
_Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)


class HandlerError(Exception):
    pass


def capsule_pointer(capsule, name=None):
    get = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)
    return get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def capture_registrations(monkeypatch):
    """A dict that gets, by platform, the handlers that `register_callback` would give XLA."""
    got = {}
    for platform in ("cpu", "CUDA"):
        monkeypatch.setattr(
            f"ferrule._callbacks.targets.register_for_{platform.lower()}",
            lambda name, handler, types, platform=platform: got.update({platform: handler}),
        )
    return got


def traits(handler):
    """What a handler answers when XLA asks for its metadata."""
    metadata = _Metadata()
    query = _Query(ctypes.sizeof(_Query), 1, None, ctypes.pointer(metadata))
    frame = _Frame(ctypes.sizeof(_Frame), ctypes.addressof(query))
    execute = handler["execute"] if isinstance(handler, dict) else handler
    assert not _Function(capsule_pointer(execute))(ctypes.addressof(frame))
    return metadata.traits


def call(handler, inputs, outputs, attrs=None, *, device, stream):
    """Runs `handler`, a capsule or a dict of stages, on NumPy arrays."""
    alive, errors, state = [], [], [None]

    def address(value):
        alive.append(value)
        return ctypes.addressof(value)

    def pointers(values):
        return (c_void_p * len(values))(*map(address, values))

    def buffers(arrays):
        items = [
            _make(_Buffer, _DTYPES[a.dtype.name], a.ctypes.data, a.ndim, a.ctypes.shape_as(c_int64))
            for a in arrays
        ]
        kinds = (c_int * len(items))(*[1] * len(items))
        return _make(_Buffers, len(items), kinds, pointers(items))

    def attribute(value):
        if isinstance(value, str | bytes):
            value = value.encode() if isinstance(value, str) else value
            return _STRING, _Span(value, len(value))
        alive.append(value := np.asarray(value))
        if value.ndim:
            return _ARRAY, _Array(_DTYPES[value.dtype.name], value.size, value.ctypes.data)
        return _SCALAR, _Scalar(_DTYPES[value.dtype.name], value.ctypes.data)

    api = _Api(ctypes.sizeof(_Api), None, _make(_Version, 0, 3))
    for position, kind, function in [
        (_ERROR_CREATE, _ErrorArgs, lambda args: errors.append(args.message.decode()) or 1),
        (_STREAM_GET, _StreamArgs, lambda args: setattr(args, "stream", stream)),
        (_DEVICE_ORDINAL_GET, _OrdinalArgs, lambda args: setattr(args, "ordinal", device)),
        (_STATE_SET, _StateArgs, lambda args: state.insert(0, args.state)),
        (_STATE_GET, _StateArgs, lambda args: setattr(args, "state", state[0])),
    ]:
        alive.append(_Function(lambda at, k=kind, f=function: f(k.from_address(at))))
        api.functions[position] = ctypes.cast(alive[-1], c_void_p)

    names = sorted(attrs or {})
    values = [attribute(attrs[name]) for name in names]
    table = _make(
        _Attrs,
        len(names),
        (c_int * len(names))(*(kind for kind, _ in values)),
        pointers([attribute(name)[1] for name in names]),
        pointers([value for _, value in values]),
    )
    stages = handler if isinstance(handler, dict) else {"execute": handler}
    for name, stage in [("instantiate", _INSTANTIATE), ("execute", _EXECUTE)]:
        if name in stages:
            frame = _make(
                _Frame, ctypes.pointer(api), 1, stage, buffers(inputs), buffers(outputs), table
            )
            if _Function(capsule_pointer(stages[name]))(ctypes.addressof(frame)):
                raise HandlerError(errors[-1])


def lowered_call(fn, *args, platform="cuda"):
    """The one custom call in `fn`, lowered for `platform`, and the object that keeps it alive."""
    lowered = jax.jit(fn).trace(*args).lower(lowering_platforms=(platform,))
    found = []

    def visit(op):
        if op.name == "stablehlo.custom_call":
            found.append(op)
        return ir.WalkResult.ADVANCE

    lowered.compiler_ir().operation.walk(visit)
    (op,) = found
    return op, lowered


def call_lowered(op, inputs, outputs, *, device, stream):
    attrs = {a.name: a.attr.value_bytes for a in op.attributes["mhlo.backend_config"]}
    call(_runtime.target("cuda")[0], inputs, outputs, attrs, device=device, stream=stream)


def call_op(fn, *args, device, stream, alias=True):
    """Runs the Ferrule op in `fn` through the CUDA handler. `args` must be its operands."""
    op, _lowered = lowered_call(fn, *args)
    dtypes = {"f32": np.float32, "i32": np.int32}
    inputs = [np.array(x).reshape(v.type.shape) for x, v in zip(args, op.operands, strict=True)]
    outputs = [np.full(v.type.shape, 99, dtypes[str(v.type.element_type)]) for v in op.results]
    for pair in op.attributes["output_operand_aliases"] if alias else []:
        pair = stablehlo.OutputOperandAlias(pair)
        outputs[(pair.output_tuple_indices or [0])[0]] = inputs[pair.operand_index]
    call_lowered(op, inputs, outputs, device=device, stream=stream)
    return outputs


def use_host_driver(monkeypatch):
    """Has callbacks fill host memory for CUDA's driver. Returns the streams of those fills."""
    streams = []

    def queue(work):
        def function(target, source, size, stream):
            streams.append(stream.value)
            work(target.value, source.value, size.value)

        return function

    driver = SimpleNamespace(
        cuMemsetD8Async=queue(ctypes.memset), cuMemcpyDtoDAsync_v2=queue(ctypes.memmove)
    )
    monkeypatch.setattr("ferrule._callbacks.cuda._driver", lambda: driver)
    return streams


def host_view(buffer):
    """The host memory behind a buffer that claims to be on CUDA."""
    interface = dict(buffer.__cuda_array_interface__)
    del interface["stream"]
    return np.asarray(type("Host", (), {"__array_interface__": interface})())
