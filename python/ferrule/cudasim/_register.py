"""Registers a file of plain XLA FFI handlers for CUDA on JAX's CPU device."""

import ctypes
import difflib
import functools
import os
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from ferrule._build import jobs
from ferrule._build.options import BuildOptions, StrPath
from ferrule._errors import CompileError
from ferrule.cudasim import _library, _native

_STAGES = ("Instantiate", "Prepare", "Initialize", "Execute")


@dataclass(frozen=True)
class Registration:
    """A source as it was when it was registered."""

    path: str
    text: str
    options: BuildOptions


_lock = threading.Lock()
_registered: dict[Registration, None] = {}
# Whether each target has an instantiate stage, which XLA lets nobody change.
_has_state: dict[str, bool] = {}


def register(
    source: StrPath,
    *,
    include_dirs: Iterable[StrPath] = (),
    libraries: Iterable[StrPath] = (),
    library_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | Iterable[str] | None = None,
    cxx_flags: Iterable[str] = (),
    nvcc_flags: Iterable[str] = (),
) -> tuple[str, ...]:
    """Builds a `.cu` file of XLA FFI handlers for the simulator, and registers them for the CPU.

    Each handler becomes the target of `jax.ffi.ffi_call` that its symbol names. Returns those
    names. The options are those of `ferrule.load`. Raises `CompileError` if the source cannot be
    built or needs something that the simulator lacks.
    """
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"cudasim.register: source must be the path of a .cu file, got {source!r}")
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    path = os.path.abspath(source)
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise CompileError(f"{path}: cannot read the source: {error.strerror}") from None
    return install(Registration(path, text, options))


def registered() -> list[Registration]:
    with _lock:
        return list(_registered)


def install(item: Registration) -> tuple[str, ...]:
    built = _library.build(_job(item))
    targets = _targets(built.handlers)
    if not targets:
        raise CompileError(
            f"{item.path}: found no handler to register; define each with "
            "XLA_FFI_DEFINE_HANDLER_SYMBOL"
        )
    library = ctypes.CDLL(str(built.path))
    with _lock:
        for name, stages in targets.items():
            if _has_state.get(name, bool(stages[0])) != bool(stages[0]):
                raise ValueError(
                    f"{item.path}: {name} was registered before, and cannot gain or lose its "
                    "instantiate stage; rename it or start a new process"
                )
        for name, stages in targets.items():
            pointers = (
                symbol and ctypes.c_void_p.in_dll(library, _library.HANDLER_PREFIX + symbol)
                for symbol in stages
            )
            _register_target(name, (ctypes.c_void_p * 4)(*pointers), built.call_flags)
        # The latest registration of a name wins, here and in a replay.
        for old in [
            old for old in _registered if (old.path, old.options) == (item.path, item.options)
        ]:
            del _registered[old]
        _registered[item] = None
    return tuple(targets)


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


def _register_target(name: str, stages: Any, flags: int) -> None:
    proxy = _native.runtime().ferrule_cudasim_proxy(name.encode(), stages, flags)
    if not proxy:
        raise ValueError(
            f"{name}: the CUDA simulator has no room for more handlers in this process"
        )
    if name in _has_state:
        return
    handler = jax.ffi.pycapsule(ctypes.c_void_p(proxy))
    if stages[0]:
        _register_state_type()
        handler = {"instantiate": handler, "execute": handler}
    jax.ffi.register_ffi_target(name, handler, platform="cpu")
    _has_state[name] = bool(stages[0])


@functools.cache
def _register_state_type() -> None:
    runtime = _native.runtime()
    parts = {}
    for part in ("type_id", "type_info"):
        function = getattr(runtime, f"ferrule_cudasim_state_{part}")
        function.restype = ctypes.c_void_p
        parts[part] = jax.ffi.pycapsule(ctypes.c_void_p(function()))
    registration: Any = parts
    jax.ffi.register_ffi_type("ferrule.cudasim.state", registration, platform="cpu")
