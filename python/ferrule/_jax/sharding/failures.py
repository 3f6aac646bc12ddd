"""Has a program for several CPU devices raise an op's failure at its end, and on all of them.

This is a pass over XLA's module, as only there is the whole program known: stored programs are
inlined by then, and the collectives are placed. src/runtime/shards.h has the handlers.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from ferrule import _runtime
from ferrule._jax import compat
from ferrule._jax.sharding.protos import Computation, Instruction, Module, Shape

_STATUS, _END = "ferrule_run_status", "ferrule_end_run"

# Constants of XLA's hlo.proto and xla_data.proto.
_S32, _TUPLE, _TYPED_FFI = 4, 13, 4

_NOTHING, _FLAG = Shape(element_type=_TUPLE), Shape(element_type=_S32, layout=b"")

# For each target, the one that keeps its failure for the end.
_deferring: dict[bytes, bytes] = {}


def defer_failures_of(target: str, handlers: Any) -> None:
    """For a target on the CPU, with its handler or a dict of them by stage."""
    stages = handlers if isinstance(handlers, dict) else {"execute": handlers}
    if execute := _runtime.deferring(stages["execute"]):
        _register()
        name = f"{target}.deferring"
        compat.register_ffi_target_now(name, {**stages, "execute": execute})
        _deferring[target.encode()] = name.encode()


@functools.cache
def _register() -> None:
    status, end = _runtime.run_handlers()
    compat.register_ffi_target_now(_STATUS, status)
    compat.register_ffi_target_now(_END, end)
    compat.transform_modules_for_several_cpus("ferrule-failures", _transform)


def _transform(data: bytes) -> bytes | None:
    module = Module.FromString(data)
    devices = [each for part in module.assignment.partitions for each in part.device_ids]
    if len(devices) < 2:
        return None
    calls = [each for each in _instructions(module) if each.target in _deferring]
    for each in calls:
        each.target = _deferring[each.target]
    if calls:
        _add_end(module, devices)
    return module.SerializeToString() if calls else None


def _instructions(module: Any) -> Iterator[Any]:
    return (each for computation in module.computations for each in computation.instructions)


def _add_end(module: Any, devices: Sequence[int]) -> None:
    place = [each.id for each in module.computations].index(module.entry_id)
    entry = module.computations[place]
    free = max(each.id for each in entry.instructions) + 1
    last = sorted({entry.root_id, *_last_values(entry.instructions)})
    local = len({device.id for device in jax.local_devices(backend="cpu")} & set(devices))
    config = f'agreed = "%s", devices = "{local}"'
    if local == len(devices):
        entry.instructions.append(_call(_END, free, _NOTHING, last, config % "no"))
        return
    reducer = max(each.id for each in module.computations) + 1
    channel = max(each.channel_id for each in _instructions(module)) + 1
    added = (
        _call(_STATUS, free, _FLAG, last, ""),
        _instruction("all-reduce", free + 1, [free], called_ids=[reducer], channel_id=channel),
        _call(_END, free + 2, _NOTHING, [free + 1], config % "yes"),
    )
    entry.instructions.extend(added)
    module.computations.insert(place, _maximum(reducer))


def _last_values(instructions: Sequence[Any]) -> Iterator[int]:
    """Those that nothing uses. XLA orders work by its buffers alone, so the end must read these."""
    used = {operand for each in instructions for operand in each.operand_ids}
    for each in instructions:
        if each.id in used or each.opcode == b"parameter":
            continue
        yield each.id
        if each.shape.element_type == _TUPLE and not each.shape.tuple_shapes:
            yield from each.operand_ids


def _instruction(
    opcode: str, number: int, operands: Sequence[int], shape: Any = _FLAG, **more: Any
) -> Any:
    name = f"ferrule_end_{number}".encode()
    return Instruction(
        name=name, opcode=opcode.encode(), shape=shape, id=number, operand_ids=operands, **more
    )


def _call(target: str, number: int, shape: Any, operands: Sequence[int], config: str) -> Any:
    call = _instruction("custom-call", number, operands, shape, has_side_effect=True)
    call.target, call.config = target.encode(), f"{{{config}}}".encode()
    call.api_version = _TYPED_FFI
    return call


def _maximum(number: int) -> Any:
    """The computation of an all-reduce."""
    first = number << 32  # An instruction's number starts with its computation's.
    instructions = (
        _instruction("parameter", first, []),
        _instruction("parameter", first + 1, [], parameter_number=1),
        _instruction("maximum", first + 2, [first, first + 1]),
    )
    return Computation(
        name=b"ferrule_any_failed", instructions=instructions, id=number, root_id=first + 2
    )
