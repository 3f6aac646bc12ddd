"""`ferrule.cudasim.register`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ferrule._build.options import BuildOptions, StrPath
from ferrule._errors import CompileError
from ferrule._simulator.registry import Registration, install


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
