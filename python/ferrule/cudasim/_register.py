"""`ferrule.cudasim.register`, which also leads calls that are meant for CUDA to its targets."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from jaxlib.mlir import ir

from ferrule._build.options import BuildOptions, StrPath
from ferrule._jax import compat, legacy
from ferrule._jax.registration import register_for_cpu
from ferrule._simulator.building import job_of
from ferrule._simulator.registry import adopt, install, sources
from ferrule._source import files


@functools.cache
def _adapt_lowering() -> None:
    compat.lower_for_cpu_as_for_cuda(lambda module: module.operation.walk(_adapt))


def _adapt(op: Any) -> Any:
    if op.name == "stablehlo.custom_call":
        name = op.attributes["call_target_name"].value
        if name not in sources and name not in compat.registered_ffi_targets("Host"):
            adopt(name, _exported(name), register_for_cpu)
        if name in sources:
            with op.context:
                legacy.make_typed(op, legacy.typed_config(op))
    return ir.WalkResult.ADVANCE


def _exported(name: str) -> str:
    """The symbol behind a registration for CUDA, if its library tells."""
    from ferrule import _probe  # Most programs simulate nothing, and need not load it.

    waiting = compat.waiting_ffi_targets("CUDA") + compat.waiting_ffi_targets("cuda")
    handler = next((entry[1] for entry in waiting if entry[0] == name), None)
    capsule = handler.get("execute") if isinstance(handler, dict) else handler
    return _probe.library_at(_probe.address_in(capsule))[2] if capsule else ""


def register(
    source: StrPath,
    *more_sources: StrPath,
    include_dirs: Iterable[StrPath] = (),
    libraries: Iterable[StrPath] = (),
    library_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | Iterable[str] | None = None,
    cxx_flags: Iterable[str] = (),
    nvcc_flags: Iterable[str] = (),
) -> tuple[str, ...]:
    """Builds the files of a library for the simulator, and registers its handlers for the CPU.

    Each handler becomes the target of `jax.ffi.ffi_call` that its symbol names. Returns those
    names. The options are those of `ferrule.load`. Raises `CompileError` if the source cannot be
    built or needs something that the simulator lacks.
    """
    for each in (source, *more_sources):
        if not isinstance(each, str | os.PathLike):
            raise TypeError(f"cudasim.register: each source must be a file's path, got {each!r}")
    _adapt_lowering()
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    paths = (os.path.abspath(os.path.expanduser(each)) for each in (source, *more_sources))
    return install([job_of(path, files.read(path), options) for path in paths], register_for_cpu)
