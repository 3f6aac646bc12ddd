"""`ferrule.cudasim.register`."""

import os
from collections.abc import Iterable, Mapping

from ferrule._build.options import BuildOptions, StrPath
from ferrule._jax.registration import register_for_cpu
from ferrule._simulator.building import job_of
from ferrule._simulator.registry import install
from ferrule._source import files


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
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    paths = (os.path.abspath(os.path.expanduser(each)) for each in (source, *more_sources))
    return install([job_of(path, files.read(path), options) for path in paths], register_for_cpu)
