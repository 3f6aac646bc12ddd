"""Registers a file of plain XLA FFI handlers for CUDA on JAX's CPU device."""

import ctypes
import difflib
import functools
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax

from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._simulator import building, native

_STAGES = ("Instantiate", "Prepare", "Initialize", "Execute")

# Registers a CPU target with XLA, given its name, its handlers, and state types by their names.
Registrar = Callable[[str, Any, Mapping[str, Any]], None]

_lock = threading.Lock()
# Each target's source, as it was when it was last registered.
sources: dict[str, Sequence[jobs.Job]] = {}
# Those that have an instantiate stage, which XLA lets nobody change.
_stateful: set[str] = set()


def install(units: Sequence[jobs.Job], registrar: Registrar) -> tuple[str, ...]:
    built, path = building.build(*units), units[0].origin
    targets = [name for name, uses in built.handlers.items() if _stage(name, uses) == "Execute"]
    if not targets:
        raise CompileError(
            f"{path}: found no handler to register; define each with XLA_FFI_DEFINE_HANDLER_SYMBOL"
        )
    with _lock:
        for name in sources.keys() & targets:
            if (name in _stateful) != bool(_stages_of(name, built.handlers)[0]):
                raise ValueError(
                    f"{path}: {name} was registered before, and cannot gain or lose its "
                    "instantiate stage; rename it or start a new process"
                )
        for name in targets:
            instantiate, execute = connect(built, name)
            if name not in sources:
                _tell_jax(name, instantiate, execute, registrar)
            if instantiate:
                _stateful.add(name)
            sources[name] = units
    return tuple(targets)


def connect(built: building.Library, name: str) -> tuple[int, int]:
    """Points a target's proxy at `built`. Gives its instantiate (or 0) and execute stages."""
    library = ctypes.CDLL(str(built.path))
    symbols = _stages_of(name, built.handlers)
    exports = (symbol and building.HANDLER_PREFIX + symbol for symbol in symbols)
    pointers = (each and ctypes.c_void_p.in_dll(library, each) for each in exports)
    proxy = _proxy(name, pointers, built.per_thread_stream)
    return proxy if symbols[0] else 0, proxy


def register_handlers(
    name: str, handlers: Mapping[str, Any], state_info: Any, registrar: Registrar
) -> None:
    """Registers CUDA handlers that exist already, given as capsules, for JAX's CPU device."""
    from ferrule import _probe  # Most programs simulate nothing, and need not load it.

    addresses = {stage: _probe.address_in(capsule) for stage, capsule in handlers.items()}
    pointers = (addresses.get(stage.lower()) for stage in _STAGES)
    proxy = _proxy(name, pointers, False, _probe.address_in(state_info))
    _tell_jax(name, proxy, proxy, registrar)


def _proxy(name: str, stages: Iterable[Any], per_thread: bool, state_info: int = 0) -> int:
    table = (ctypes.c_void_p * len(_STAGES))(*stages)
    info = ctypes.c_void_p(state_info)
    proxy: int = native.runtime().ferrule_cudasim_proxy(name.encode(), table, per_thread, info)
    if not proxy:
        raise ValueError(f"{name}: the CUDA simulator has no room for more handlers")
    return proxy


def _stage(symbol: str, uses: list[str]) -> str:
    bound = (s for s in _STAGES if f"Bind{s}" in uses or (f"k{s}" in uses and "State" not in uses))
    return next(bound, "Instantiate" if symbol.lower().endswith("instantiate") else "Execute")


def _stages_of(target: str, handlers: dict[str, list[str]]) -> list[str | None]:
    """The target's symbol for each stage.

    `NameInstantiate` goes with `Name` or `NameExecute`. A handler that takes state and has no such
    partner gets the one whose name is most like its own.
    """
    stages = {symbol: _stage(symbol, uses) for symbol, uses in handlers.items()}
    stems = {s: re.sub(f"_?{stage}$", "", s, flags=re.IGNORECASE) for s, stage in stages.items()}

    def partner(stage: str) -> str | None:
        candidates = [other for other in handlers if stages[other] == stage]
        for other in candidates:
            if stems[other] == stems[target]:
                return other
        if stage != "Instantiate" or "State" not in handlers[target]:
            return None
        return next(iter(difflib.get_close_matches(target, candidates, cutoff=0)), None)

    return [*map(partner, _STAGES[:-1]), target]


def _tell_jax(name: str, instantiate: int, execute: int, registrar: Registrar) -> None:
    handler, types = _capsule(execute), {}
    if instantiate:
        handler = {"instantiate": _capsule(instantiate), "execute": handler}
        types = _unregistered_types()
    registrar(name, handler, types)
    types.clear()


def _capsule(address: int) -> Any:
    return jax.ffi.pycapsule(ctypes.c_void_p(address))


@functools.cache
def _unregistered_types() -> dict[str, Any]:
    """The type of every proxy's state, which XLA takes only once."""
    runtime = native.runtime()
    parts = {}
    for part in ("type_id", "type_info"):
        function = getattr(runtime, f"ferrule_cudasim_state_{part}")
        function.restype = ctypes.c_void_p
        parts[part] = _capsule(function())
    return {"ferrule.cudasim.state": parts}
