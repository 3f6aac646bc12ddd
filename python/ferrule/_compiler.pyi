"""The kernel compiler. `src/compiler/pipeline.h` documents the fields."""

import enum
from collections.abc import Sequence

class Refusal(Exception):
    """Its `args` are the cause, and the user's "file:line" or nothing."""

class Type(enum.Enum):
    void = ...
    i8 = ...
    i16 = ...
    i32 = ...
    i64 = ...
    f16 = ...
    bf16 = ...
    f32 = ...
    f64 = ...

class Role(enum.Enum):
    IN = ...
    OUT = ...
    INOUT = ...
    SUM = ...
    SCRATCH = ...

class Stride(enum.Enum):
    ANY = ...
    DENSE = ...
    SHARED = ...

class Lanes(enum.Enum):
    NEVER = ...
    CHOSEN = ...
    ALWAYS = ...

class Slot:
    def __init__(
        self, number: int = ..., stored: Type = ..., role: Role = ..., stride: Stride = ..., /
    ) -> None: ...

class Array:
    def __init__(
        self,
        name: str,
        role: Role,
        type: Type,
        unit: int,
        dims: Sequence[int],
        is_active: bool,
        value: Slot,
        cotangent: Slot,
        gradient: Slot,
        /,
    ) -> None: ...

class Extent:
    def __init__(self, op: str, left: int, right: int, /) -> None: ...

class Request:
    arrays: Sequence[Array]
    extents: Sequence[Extent]
    grid: Sequence[int]
    statics: Sequence[Type]
    directions: int
    reverse: bool
    safe: bool
    checked: bool
    catches: bool
    fuses: bool
    traced: bool
    register_bytes: int
    lanes: Lanes
    large: bool
    members: int
    lengths: list[int]
    params: Sequence[str]
    tape: int
    single: bool

class Output:
    code: str
    lanes: int
    grain: int
    self_cleared: str
    grid: list[int]
    idle: list[int]
    tape_bytes: list[tuple[list[str], float]]
    is_open: bool
    is_general: bool
    is_long: bool
    notes: list[str]
    trace: list[tuple[str, str]]

class Races:
    among_points: str
    in_team: bool
    team_place: str

def survey(llvm: bytes, request: Request, /) -> Races: ...
def with_probes(llvm: bytes, /) -> bytes: ...
def prepare(llvm: bytes, /) -> bytes:
    """Rewrites what Clang emitted, so that LLVM's optimiser keeps its derivatives."""

def compile(llvm: bytes, request: Request, /) -> Output:
    """Raises `Refusal`, or `AssertionError` for a fault of its own."""
