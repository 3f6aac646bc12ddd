"""Has a program for several CPU devices raise an op's failure at its end, and on all of them.

This is a pass over XLA's module, as only there is the whole program known: stored programs are
inlined by then, and the collectives are placed. src/runtime/shards.h has the handlers.
"""

import enum
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from ferrule import _runtime
from ferrule._jax import compat
from ferrule._jax.sharding.protos import Message, Value, encode

_STATUS, _END = "ferrule_run_status", "ferrule_end_run"

# The numbers of fields and constants in XLA's hlo.proto and xla_data.proto.
_COMPUTATIONS, _ENTRY_ID, _DEVICE_ASSIGNMENT = 3, 6, 15
_PARTITIONS, _DEVICE_IDS = 3, 1
_ELEMENT_TYPE, _TUPLE_SHAPES, _LAYOUT = 2, 4, 5
_S32, _TUPLE, _TYPED_FFI = 4, 13, 4


class _Computation(enum.IntEnum):
    NAME = 1
    INSTRUCTIONS = 2
    ID = 5
    ROOT_ID = 6


class _Instruction(enum.IntEnum):
    NAME = 1
    OPCODE = 2
    SHAPE = 3
    PARAMETER_NUMBER = 9
    CHANNEL_ID = 26
    TARGET = 28
    ID = 35
    OPERAND_IDS = 36
    CALLED_IDS = 38
    CONFIG = 43
    HAS_SIDE_EFFECT = 65
    API_VERSION = 77


_NOTHING = encode((_ELEMENT_TYPE, _TUPLE))
_FLAG = encode((_ELEMENT_TYPE, _S32), (_LAYOUT, b""))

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
    module = Message(data)
    devices = [
        device
        for assignment in module.messages(_DEVICE_ASSIGNMENT)
        for partition in assignment.messages(_PARTITIONS)
        for device in partition.numbers(_DEVICE_IDS)
    ]
    if len(devices) < 2:
        return None
    before = module.messages(_COMPUTATIONS)
    after = list(map(_with_deferring_calls, before))
    if all(new is old for new, old in zip(after, before, strict=True)):
        return None
    entry = next(each for each in after if each.number(_Computation.ID) == module.number(_ENTRY_ID))
    others = (each.data for each in after if each is not entry)
    return module.replacing(_COMPUTATIONS, *others, *_with_end(entry, after, devices))


def _with_deferring_calls(computation: Message) -> Message:
    if not any(target in computation.data for target in tuple(_deferring)):
        return computation
    before = computation.messages(_Computation.INSTRUCTIONS)
    after = [
        each.replacing(_Instruction.TARGET, target)
        if (target := _deferring.get(each.text(_Instruction.TARGET)))
        else each.data
        for each in before
    ]
    if after == [each.data for each in before]:
        return computation
    return Message(computation.replacing(_Computation.INSTRUCTIONS, *after))


def _with_end(entry: Message, all_of: Sequence[Message], devices: Sequence[int]) -> list[bytes]:
    """The entry computation, after any new one that it calls."""
    instructions = entry.messages(_Computation.INSTRUCTIONS)
    free = max(each.number(_Instruction.ID) for each in instructions) + 1
    last = sorted({entry.number(_Computation.ROOT_ID), *_last_values(instructions)})
    local = len({device.id for device in jax.local_devices(backend="cpu")} & set(devices))
    if local == len(devices):
        called, added = [], [_call(_END, free, _NOTHING, last, f'devices = "{local}"')]
    else:
        reducer = max(each.number(_Computation.ID) for each in all_of) + 1
        everything = (i for each in all_of for i in each.messages(_Computation.INSTRUCTIONS))
        channel = max(each.number(_Instruction.CHANNEL_ID) for each in everything) + 1
        reducing = (_Instruction.CALLED_IDS, reducer), (_Instruction.CHANNEL_ID, channel)
        called = [_maximum(reducer)]
        added = [
            _call(_STATUS, free, _FLAG, last, ""),
            _instruction("all-reduce", free + 1, _FLAG, [free], *reducing),
            _call(_END, free + 2, _NOTHING, [free + 1], f'agreed = "", devices = "{local}"'),
        ]
    return [*called, entry.data + encode(*((_Computation.INSTRUCTIONS, each) for each in added))]


def _last_values(instructions: Sequence[Message]) -> Iterator[int]:
    """Those that nothing uses. XLA orders work by its buffers alone, so the end must read these."""
    used = {operand for each in instructions for operand in each.numbers(_Instruction.OPERAND_IDS)}
    for each in instructions:
        if each.number(_Instruction.ID) in used or each.text(_Instruction.OPCODE) == b"parameter":
            continue
        yield each.number(_Instruction.ID)
        shape = Message(each.text(_Instruction.SHAPE))
        if shape.number(_ELEMENT_TYPE) == _TUPLE and not shape.parts(_TUPLE_SHAPES):
            yield from each.numbers(_Instruction.OPERAND_IDS)


def _instruction(
    opcode: str, number: int, shape: bytes, operands: Sequence[int], *more: tuple[int, Value]
) -> bytes:
    return encode(
        (_Instruction.NAME, f"ferrule_end_{number}".encode()),
        (_Instruction.OPCODE, opcode.encode()),
        (_Instruction.SHAPE, shape),
        (_Instruction.ID, number),
        *((_Instruction.OPERAND_IDS, operand) for operand in operands),
        *more,
    )


def _call(target: str, number: int, shape: bytes, operands: Sequence[int], config: str) -> bytes:
    fields: list[tuple[int, Value]] = [
        (_Instruction.TARGET, target.encode()),
        (_Instruction.CONFIG, f"{{{config}}}".encode()),
        (_Instruction.HAS_SIDE_EFFECT, 1),
        (_Instruction.API_VERSION, _TYPED_FFI),
    ]
    return _instruction("custom-call", number, shape, operands, *fields)


def _maximum(number: int) -> bytes:
    """The computation of an all-reduce."""
    first = number << 32  # An instruction's number starts with its computation's.
    instructions = (
        _instruction("parameter", first, _FLAG, []),
        _instruction("parameter", first + 1, _FLAG, [], (_Instruction.PARAMETER_NUMBER, 1)),
        _instruction("maximum", first + 2, _FLAG, [first, first + 1]),
    )
    return encode(
        (_Computation.NAME, b"ferrule_any_failed"),
        *((_Computation.INSTRUCTIONS, each) for each in instructions),
        (_Computation.ID, number),
        (_Computation.ROOT_ID, first + 2),
    )
