"""Registers a file of plain XLA FFI handlers for CUDA on JAX's CPU device."""

import ctypes
import difflib
import functools
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax

from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._errors import CompileError
from ferrule._simulator import building, native

_STAGES = ("Instantiate", "Prepare", "Initialize", "Execute")

# Registers a CPU target with XLA, given its name, its handlers, and state types by their names.
Registrar = Callable[[str, Any, Mapping[str, Any]], None]


@dataclass(frozen=True)
class Registration:
    """A source as it was when it was registered."""

    path: str
    text: str
    options: BuildOptions


@dataclass(frozen=True)
class _Target:
    source: Registration
    has_state: bool  # Whether it has an instantiate stage, which XLA lets nobody change.


_lock = threading.Lock()
# The latest registration of a name wins, and comes last.
_targets_by_name: dict[str, _Target] = {}


def registered() -> dict[str, Registration]:
    """The source of each target."""
    return {name: target.source for name, target in _targets_by_name.copy().items()}


def install(item: Registration, registrar: Registrar) -> tuple[str, ...]:
    built = build(item)
    targets = _targets(built.handlers)
    if not targets:
        raise CompileError(
            f"{item.path}: found no handler to register; define each with "
            "XLA_FFI_DEFINE_HANDLER_SYMBOL"
        )
    with _lock:
        for name, stages in targets.items():
            if name in _targets_by_name and _targets_by_name[name].has_state != bool(stages[0]):
                raise ValueError(
                    f"{item.path}: {name} was registered before, and cannot gain or lose its "
                    "instantiate stage; rename it or start a new process"
                )
        for name, (instantiate, execute) in connect(built).items():
            if _targets_by_name.pop(name, None) is None:
                _tell_jax(name, instantiate, execute, registrar)
            _targets_by_name[name] = _Target(item, bool(instantiate))
    return tuple(targets)


def build(item: Registration, *, instrumented: bool = False) -> building.Library:
    return building.build(_job(item), instrumented=instrumented)


def connect(built: building.Library, only: str | None = None) -> dict[str, tuple[int, int]]:
    """Points each target's proxy at `built`. Gives its instantiate (or 0) and execute stages."""
    library = ctypes.CDLL(str(built.path))
    proxies = {}
    for name, symbols in _targets(built.handlers).items():
        if only not in (None, name):
            continue
        pointers = (
            ctypes.c_void_p.in_dll(library, building.HANDLER_PREFIX + symbol)
            if symbol
            else ctypes.c_void_p()
            for symbol in symbols
        )
        proxy = _proxy(name, pointers, built.call_flags)
        proxies[name] = (proxy if symbols[0] else 0, proxy)
    return proxies


def register_handlers(
    name: str, handlers: Mapping[str, Any], state_info: Any, registrar: Registrar
) -> None:
    """Registers CUDA handlers that exist already, given as capsules, for JAX's CPU device."""
    pointers = (_address(handlers.get(stage.lower())) for stage in _STAGES)
    proxy = _proxy(name, pointers, 0, _address(state_info))
    _tell_jax(name, proxy, proxy, registrar)


def _proxy(name: str, stages: Iterable[Any], flags: int, state_info: int | None = None) -> int:
    table = (ctypes.c_void_p * len(_STAGES))(*stages)
    proxy: int = native.runtime().ferrule_cudasim_proxy(name.encode(), table, flags, state_info)
    if not proxy:
        raise ValueError(f"{name}: the CUDA simulator has no room for more handlers")
    return proxy


def _address(capsule: Any) -> int | None:
    api, item = ctypes.pythonapi, ctypes.py_object
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, item)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, item, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return None if capsule is None else pointer(capsule, name(capsule))


def _job(item: Registration) -> jobs.Job:
    literal = re.sub(r'["\\\n\r]', lambda c: f"\\{ord(c[0]):03o}", item.path)
    return jobs.Job(
        f'#line 1 "{literal}"\n{item.text}\n',
        os.path.basename(item.path),
        item.options,
        flags=[f"-I{jax.ffi.include_dir()}", "-iquote", os.path.dirname(item.path)],
        origin=item.path,
    )


def _stage(symbol: str, uses: list[str]) -> str:
    bound = (s for s in _STAGES if f"Bind{s}" in uses or (f"k{s}" in uses and "State" not in uses))
    return next(bound, "Instantiate" if symbol.lower().endswith("instantiate") else "Execute")


def _targets(handlers: dict[str, list[str]]) -> dict[str, list[str | None]]:
    """Each target's symbol for each stage.

    `NameInstantiate` goes with `Name` or `NameExecute`. A handler that takes state and has no such
    partner gets the one whose name is most like its own.
    """
    stages = {symbol: _stage(symbol, uses) for symbol, uses in handlers.items()}
    stems = {s: re.sub(f"_?{stage}$", "", s, flags=re.IGNORECASE) for s, stage in stages.items()}

    def partner(symbol: str, stage: str) -> str | None:
        candidates = [other for other in handlers if stages[other] == stage]
        for other in candidates:
            if stems[other] == stems[symbol]:
                return other
        if stage != "Instantiate" or "State" not in handlers[symbol]:
            return None
        return next(iter(difflib.get_close_matches(symbol, candidates, cutoff=0)), None)

    return {
        symbol: [*(partner(symbol, stage) for stage in _STAGES[:-1]), symbol]
        for symbol in handlers
        if stages[symbol] == "Execute"
    }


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
