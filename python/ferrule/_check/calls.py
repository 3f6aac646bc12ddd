"""One call of a handler as plain data, and what came of it. These cross between processes."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np

from ferrule import _probe
from ferrule._check.advice import ADVICE
from ferrule._check.report import Finding, Unchecked
from ferrule._simulator.observing import Observation

Values: TypeAlias = np.ndarray[Any, Any]
# Each is (name, XLA's attribute type, dtype code, bytes or members).
Attributes: TypeAlias = tuple[tuple[str, int, int, Any], ...]

# XLA packs these types, which are treated as plain bytes.
_NARROW_BITS = {30: 1, 31: 1, 26: 2, 27: 2, 21: 4, 22: 4, 32: 4}


@dataclass(frozen=True)
class Buffer:
    """An operand or result. The bytes are in the order of the call's layout."""

    code: int
    shape: tuple[int, ...]
    data: bytes = field(default=b"", repr=False)

    @property
    def is_token(self) -> bool:
        return _probe.DTYPES.get(self.code) == "token"

    @property
    def dtype(self) -> np.dtype[Any]:
        return jnp.dtype("uint8" if self.is_token else _probe.DTYPES.get(self.code, "uint8"))

    @property
    def size(self) -> int:
        """In bytes."""
        bits = 0 if self.is_token else _NARROW_BITS.get(self.code, 8 * self.dtype.itemsize)
        return (math.prod(self.shape) * bits + 7) // 8

    @property
    def values(self) -> Values:
        """Flat and read-only."""
        return np.frombuffer(self.data, self.dtype)

    @property
    def blank(self) -> "Buffer":
        return Buffer(self.code, self.shape)

    def holding(self, values: Values) -> "Buffer":
        return replace(self, data=np.asarray(values, self.dtype).tobytes())

    def __str__(self) -> str:
        return f"{_probe.DTYPES.get(self.code, 'packed')}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Handler:
    """A registered target's code. Forked processes find it at the same addresses."""

    execute: int
    instantiate: int
    library: str
    base: int
    origin: str  # "jaxlib", "ferrule", "simulator" or "user"
    legacy: int = 0  # the version of the custom call API, if it is not the typed FFI


@dataclass(frozen=True)
class Site:
    """A custom call in a program."""

    target: str
    name: str
    handler: Handler | None
    pure: bool
    where: str = ""
    row_major: bool = True
    vmap_method: str | None = None
    under_vmap: bool = False
    op_key: bytes = b""  # what names the code of a Ferrule op
    operand_names: tuple[str, ...] = ()
    result_names: tuple[str, ...] = ()

    @property
    def origin(self) -> str | None:
        return self.handler.origin if self.handler else None

    def finding(self, kind: str, seen: str, fix: str = "") -> Finding:
        why, usual = ADVICE[kind]
        message = f"{seen}\nWhy it matters: {why}\nFix: {fix or usual}"
        return Finding(kind, self.name, message, self.where)

    def unchecked(self, reason: str) -> Unchecked:
        return Unchecked(self.name, reason, self.where)


@dataclass(frozen=True)
class Call:
    """Everything that XLA passes to a handler, and conditions that it may bring about."""

    site: Site
    attributes: Attributes
    operands: tuple[Buffer, ...]
    results: tuple[Buffer, ...]  # blank
    aliases: tuple[tuple[int, int], ...] = ()  # (operand, result)
    device: int = 0
    fill: int = 0  # the garbage pattern in the results
    flush_end: bool = False  # Buffers end at a guard rather than start at one.
    slack: int = 0xA5  # the bytes between a buffer's end and its guard
    recompiled: bool = False  # The call comes from a new program, and the old one is gone.
    stalled: bool = False
    held: bool = False
    dirty_heap: bool = False

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for calls that differ in their data alone."""
        site, shapes = self.site, tuple(operand.blank for operand in self.operands)
        claims = (site.pure, site.vmap_method, self.aliases)
        return (site.target, self.attributes, shapes, self.results, claims)

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in self.operands + self.results)

    def buffer(self, label: int) -> Buffer:
        """Operand `i` has the label `i`, and result `j` the label `~j`."""
        return self.operands[label] if label >= 0 else self.results[~label]

    def describe(self, label: int) -> str:
        role, index, names = ("operand", label, self.site.operand_names)
        if label < 0:
            role, index, names = ("result", ~label, self.site.result_names)
        name = f"{names[index]}: " if index < len(names) else ""
        return f"{role} {index} ({name}{self.buffer(label)})"

    def element(self, label: int, position: int) -> str:
        buffer = self.buffer(label)
        if not self.site.row_major or buffer.code in _NARROW_BITS:
            return f"element {position} in memory order"
        if not buffer.shape:
            return "its value"
        return f"element [{', '.join(map(str, np.unravel_index(position, buffer.shape)))}]"


class Fault(NamedTuple):
    """An access that the guards caught."""

    label: int
    offset: int  # in bytes
    write: bool
    outside: bool
    retired: bool  # The buffer belongs to a call that has returned.
    code: int  # The address of the instruction, or 0.


@dataclass(frozen=True)
class Death:
    """How a process ended in the middle of a call."""

    cause: str  # "crash", "hang", or "unsupported" if the checker is to blame
    text: str

    @property
    def is_sure(self) -> bool:
        """A crash or a deadlock. A call that ran out of time may just have met a busy machine."""
        return self.cause == "crash" or self.text.startswith("never")


@dataclass(frozen=True)
class Outcome:
    """What one call did."""

    results: tuple[Buffer, ...] = ()
    error: str | None = None
    death: Death | None = None
    faults: tuple[Fault, ...] = ()
    changed: frozenset[int] = frozenset()  # the operands that were left with other bytes
    threaded: bool = False
    seconds: float = 0.0
    simulated: tuple[Observation, ...] = ()
    hints: tuple[Observation, ...] = ()  # what the simulator saw that may be harmless

    @property
    def returned(self) -> bool:
        return self.error is None and self.death is None

    @property
    def clean(self) -> bool:
        return self.returned and not self.faults and not self.simulated
