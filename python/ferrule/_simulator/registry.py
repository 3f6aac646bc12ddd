"""Registers a file of plain XLA FFI handlers for CUDA on JAX's CPU device."""

import ctypes
import functools
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from jax.ffi import pycapsule

from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._simulator import building, native
from ferrule._simulator.rewriting import HANDLER_PREFIX, LEGACY

_STAGES = ("Instantiate", "Prepare", "Initialize", "Execute")

# Registers a CPU target with XLA, given its name, its handlers, and state types by their names.
Registrar = Callable[[str, Any, Mapping[str, Any]], None]


class Source(NamedTuple):
    """A target's code, as it was when it was last registered."""

    units: Sequence[jobs.Job]
    built: building.Library
    symbol: str


_lock = threading.Lock()
sources: dict[str, Source] = {}


def install(units: Sequence[jobs.Job], registrar: Registrar) -> tuple[str, ...]:
    built, path = building.build(*units), units[0].origin
    targets = [name for name, uses in built.handlers.items() if _stage(name, uses) == "Execute"]
    if not targets:
        raise CompileError(
            f"{path}: found no handler to register; define each with XLA_FFI_DEFINE_HANDLER_SYMBOL"
        )
    with _lock:
        own = [Source(units, built, symbol) for symbol in targets]
        # A name that one library paired does not pass to another's handler of the same symbol.
        symbols = {n: s.symbol for n, s in sources.items() if (n, s.symbol) not in s.built.pairs}
        new = {name: s for name in sources if (s := _meant(name, symbols.get(name, ""), own))}
        new |= {source.symbol: source for source in own}
        for name, source in new.items():
            # XLA lets nobody change that. A new name's stages are found too, for their errors.
            if bool(_stages_of(sources.get(name, source))[0]) != bool(_stages_of(source)[0]):
                raise ValueError(
                    f"{path}: {name} was registered before, and cannot gain or lose its "
                    "instantiate stage; rename it or start a new process"
                )
        for name, source in new.items():
            _bind(name, source, registrar)
    return tuple(targets)


def adopt(name: str, exported: str, registrar: Registrar) -> None:
    """Registers a package's own name for a handler. Its build for CUDA may have `exported` that."""
    with _lock:
        own = [source for symbol, source in sources.items() if symbol == source.symbol]
        if source := _meant(name, exported, own):
            _bind(name, source, registrar)


def _meant(name: str, symbol: str, candidates: list[Source]) -> Source | None:
    """The one that its source pairs with `name`, or else the one that `symbol` is or mangles."""
    paired = [each for each in candidates if (name, each.symbol) in each.built.pairs]
    spelled = "{0}|_Z.*{1}{0}E?P.*"
    same = [s for s in candidates if re.fullmatch(spelled.format(s.symbol, len(s.symbol)), symbol)]
    return next((found[0] for found in (paired, same) if len(found) == 1), None)


def _bind(name: str, source: Source, registrar: Registrar) -> None:
    stages = connect(name, source)
    if name not in sources:
        _tell_jax(name, *stages, registrar)
    sources[name] = source


def connect(name: str, source: Source) -> tuple[int, int]:
    """Points a target's proxy at `source`. Gives its instantiate (or 0) and execute stages."""
    built, symbols = source.built, _stages_of(source)
    library = ctypes.CDLL(str(built.path))
    pointers = (each and ctypes.c_void_p.in_dll(library, HANDLER_PREFIX + each) for each in symbols)
    proxy = _proxy(name, pointers, built.per_thread_stream, LEGACY in built.handlers[source.symbol])
    return proxy if symbols[0] else 0, proxy


def register_handlers(
    name: str, handlers: Mapping[str, Any], state_info: Any, registrar: Registrar
) -> None:
    """Registers CUDA handlers that exist already, given as capsules, for JAX's CPU device."""
    from ferrule import _probe  # Most programs simulate nothing, and need not load it.

    addresses = {stage: _probe.address_in(capsule) for stage, capsule in handlers.items()}
    pointers = (addresses.get(stage.lower()) for stage in _STAGES)
    proxy = _proxy(name, pointers, False, False, _probe.address_in(state_info))
    _tell_jax(name, proxy, proxy, registrar)


def _proxy(name: str, stages: Iterable[Any], per_thread: bool, legacy: bool, info: int = 0) -> int:
    table = (ctypes.c_void_p * len(_STAGES))(*stages)
    arguments = (name.encode(), table, per_thread, legacy, ctypes.c_void_p(info))
    proxy: int = native.runtime().ferrule_cudasim_proxy(*arguments)
    if not proxy:
        raise ValueError(f"{name}: the CUDA simulator has no room for more handlers")
    return proxy


def _stage(symbol: str, uses: list[str]) -> str:
    bound = (s for s in _STAGES if f"Bind{s}" in uses or (f"k{s}" in uses and "State" not in uses))
    return next(bound, "Instantiate" if symbol.lower().endswith("instantiate") else "Execute")


def _stages_of(source: Source) -> list[str | None]:
    """The target's symbol for each stage.

    `NameInstantiate` goes with `Name` or `NameExecute`. A handler that takes state and has no such
    partner gets the library's only one. Raises `CompileError` if there are several.
    """
    target, handlers = source.symbol, source.built.handlers
    stages = {symbol: _stage(symbol, uses) for symbol, uses in handlers.items()}
    stems = {s: re.sub(f"_?{stage}$", "", s, flags=re.IGNORECASE) for s, stage in stages.items()}

    def partner(stage: str) -> str | None:
        candidates = [other for other in handlers if stages[other] == stage]
        if namesakes := [other for other in candidates if stems[other] == stems[target]]:
            return namesakes[0]
        if stage != "Instantiate" or "State" not in handlers[target]:
            return None
        if len(candidates) > 1:
            raise CompileError(
                f"{source.units[0].origin}: {target} takes a state, which any of "
                f"{', '.join(candidates)} may make; name its own {stems[target]}Instantiate"
            )
        return next(iter(candidates), None)

    return [*map(partner, _STAGES[:-1]), target]


def _tell_jax(name: str, instantiate: int, execute: int, registrar: Registrar) -> None:
    handler, types = pycapsule(execute), {}
    if instantiate:
        handler = {"instantiate": pycapsule(instantiate), "execute": handler}
        types = _unregistered_types()
    registrar(name, handler, types)
    types.clear()


@functools.cache
def _unregistered_types() -> dict[str, Any]:
    """The type of every proxy's state, which XLA takes only once."""
    runtime = native.runtime()
    identity, info = runtime.ferrule_cudasim_type_id(), runtime.ferrule_cudasim_type_info()
    return {"ferrule.cudasim.state": {"type_id": pycapsule(identity), "type_info": pycapsule(info)}}
