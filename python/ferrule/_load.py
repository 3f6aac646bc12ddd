"""`load` and `load_inline`: from source to callable ops."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ferrule._build.options import BuildOptions, StrPath
from ferrule._bundles.definition import open_bundle
from ferrule._jax.targets import register_simulated_targets
from ferrule._native import loading
from ferrule._native.checked import with_checks
from ferrule._native.definition import NativeDefinition
from ferrule._native.joined import join
from ferrule._ops.library import Library
from ferrule._ops.op import Op
from ferrule._source import Source, read_text

Defines = Mapping[str, object] | Iterable[str] | None


def load(
    path: StrPath,
    *more_paths: StrPath,
    include_dirs: Iterable[StrPath] = (),
    libraries: Iterable[StrPath] = (),
    library_dirs: Iterable[StrPath] = (),
    defines: Defines = None,
    cxx_flags: Iterable[str] = (),
    nvcc_flags: Iterable[str] = (),
    safe: bool = True,
    checked: bool | None = None,
    simulate_cuda: bool = False,
) -> Library:
    """Reads the ops that source files declare, and returns them as attributes of one object.

    Each op is compiled when it is first called, for the types of that call, and the build is
    cached on disk. The ops keep the text as it is now: after an edit, load again.

    Args:
      path: A C++ or CUDA file. Each further file is compiled apart from it. A function or an
        effect with one name in a C++ file and in a CUDA file becomes one op, for both platforms.
        A file with no ops is linked to the others, and is C if its name ends in `.c`.
        Or the folder of a bundle that `ferrule build` made, which needs no compiler.
      include_dirs: Folders to search for headers.
      libraries: Libraries to link, by name (`"fftw3"`) or path.
      library_dirs: Folders to search for them, when linking and when running.
      defines: Macros, as `{"N": 4}` or `["N=4"]`.
      cxx_flags: More flags for the host compiler, one to an item.
      nvcc_flags: More flags for nvcc.
      safe: False turns off the checks of indices and divisions, the clearing of `Out` and
        `Scratch`, and the care for races. A mistake then gives garbage, or ends the process.
      checked: Whether each call on a GPU waits, so that the failing call raises, and functions
        check a `std::vector`'s subscripts. By default, only with `FERRULE_CHECK=1`.
      simulate_cuda: Whether calls on JAX's CPU device run the ops' CUDA code, on a simulator that
        needs neither a GPU nor nvcc. It is for tests.

    Raises:
      CompileError: A file cannot be read or compiled, or a bundle is damaged or too new.
    """
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    paths = [_path(each) for each in (path, *more_paths)]
    if folder := next(filter(os.path.isdir, paths), None):
        if more_paths or not safe or checked or simulate_cuda or options != BuildOptions():
            raise ValueError(
                f"{folder}: a bundle is already built, so it is loaded alone and with no options; "
                "pass them to `ferrule build`, or load the source"
            )
        return open_bundle(Path(folder).absolute())
    options = _completed(options, safe, checked, simulate_cuda)
    return _library(loading.read_files(paths, options))


def load_inline(
    source: str,
    *,
    language: str = "c++",
    include_dirs: Iterable[StrPath] = (),
    libraries: Iterable[StrPath] = (),
    library_dirs: Iterable[StrPath] = (),
    defines: Defines = None,
    cxx_flags: Iterable[str] = (),
    nvcc_flags: Iterable[str] = (),
    safe: bool = True,
    checked: bool | None = None,
    simulate_cuda: bool = False,
) -> Library:
    """As `load`, for source in a string. `language="cuda"` reads it as a `.cu` file."""
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    options = _completed(options, safe, checked, simulate_cuda)
    return _library(loading.together([read_text(source, options, language)]))


def _path(given: object) -> str:
    if not isinstance(given, str | bytes | os.PathLike):
        remedy = "; write load(*paths)" if isinstance(given, list | tuple) else ""
        raise TypeError(f"load takes paths, got {type(given).__name__}{remedy}")
    return os.path.expanduser(os.fsdecode(given))


def _completed(
    options: BuildOptions, safe: bool, checked: bool | None, simulate_cuda: bool
) -> BuildOptions:
    if simulate_cuda not in (True, False):
        raise TypeError(f"simulate_cuda must be True or False, got {simulate_cuda!r}")
    if simulate_cuda:
        register_simulated_targets()  # A stored program may run before any op is lowered.
    return replace(with_checks(options, safe, checked), simulate_cuda=bool(simulate_cuda))


def _library(sources: Sequence[Source]) -> Library:
    named: dict[str, list[NativeDefinition]] = {}
    for source in sources:
        for signature in source.signatures:
            named.setdefault(signature.name, []).append(NativeDefinition(source, signature))
    ops = [Op(join(definitions)) for definitions in named.values()]
    return Library(", ".join(source.name for source in sources), ops)
