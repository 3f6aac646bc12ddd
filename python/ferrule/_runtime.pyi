"""The compiled runtime: XLA's handlers, and the programs that they run."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

class Role(enum.Enum):
    IN = ...
    OUT = ...
    INOUT = ...
    SUM = ...
    SCRATCH = ...

class Stride(enum.Enum):
    """What a build assumes of the distance between consecutive batch members of an array."""

    ANY = ...
    DENSE = ...
    SHARED = ...

class Code:
    """An entry point with the C interface of `ferrule/abi.h`."""

    @staticmethod
    def open(path: bytes, symbol: str = "ferrule_entry", family: str = "") -> Code:
        """Loads a library, until the last program that uses it is gone.

        Codes that name the same family share their states.
        """

    @staticmethod
    def adopt(entry: Any, /) -> Code:
        """Copies the `FerruleEntry` in a capsule, and will call its `release`."""

class Program:
    """While this or an executable that uses it lives, XLA finds it by its key."""

def make_program(
    *,
    key: str,
    platform: str,
    code: Code,
    name: str,
    parallel: bool,
    arrays: Sequence[tuple[str, Role, str, Sequence[int], Stride]],
    extents: Sequence[tuple[str, str, int, int]],
    grid: Sequence[int],
    static_is_text: Sequence[bool],
    grain: int,
    runs_empty: bool = False,
    native_cuda: bool = False,
) -> Program:
    """The fields are those of `Layout` in `src/runtime/program.h`."""

def set_cpu_device_count(count: int, /) -> None:
    """With one device, the runtime does not ask XLA which device a call is on."""

def target(platform: str, recordable: bool = False) -> tuple[dict[str, Any], Any]:
    """The handlers and the state type to register with JAX."""

def deferring(execute: Any) -> Any | None:
    """The capsule of a handler that keeps the failure of `execute` for the end of its run."""

def run_handlers() -> tuple[Any, Any]:
    """The capsules of `run_status` and `end_run`, from src/runtime/shards.h."""

def x86_level() -> int:
    """The widest of x86-64's levels 1, 3 and 4 that the CPU and the system support."""

# The version of XLA's FFI that the runtime was compiled against.
FFI_VERSION: tuple[int, int]

def take_cuda_failure() -> str | None:
    """The message of a failure on any CUDA device that nothing has reported yet."""

# Called with a key and a platform when XLA compiles a call that no live program serves.
resolver: Callable[[bytes, str], Program]
