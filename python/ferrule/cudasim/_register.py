"""`ferrule.cudasim.register`."""

import os
from collections.abc import Iterable, Mapping

from ferrule._build.options import BuildOptions, StrPath
from ferrule._jax.registration import register_for_cpu
from ferrule._simulator.building import job_of
from ferrule._simulator.registry import install
from ferrule._source import files
from ferrule.cudasim._lowering import adapt_lowering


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
    adapt_lowering()
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    path = os.path.abspath(os.path.expanduser(source))
    return install([job_of(path, files.read(path), options)], register_for_cpu)
