"""`load` and `load_inline`: from source to callable ops."""

from collections.abc import Iterable, Mapping, Sequence

from ferrule._build.options import BuildOptions, StrPath
from ferrule._native.checked import with_checks
from ferrule._native.definition import NativeDefinition
from ferrule._native.joined import join
from ferrule._ops.library import Library
from ferrule._ops.op import Op
from ferrule._source import Source, read_file, read_text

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
    checked: bool | None = None,
) -> Library:
    """Reads the ops that source files declare, and returns them as attributes of one object.

    Each op is compiled when it is first called, for the types of that call, and the build is
    cached on disk. The ops keep the text as it is now: after an edit, load again.

    Args:
      path: A C++ or CUDA file. Each further file is compiled apart from it. A function or an
        effect with one name in a C++ file and in a CUDA file becomes one op, for both platforms.
      include_dirs: Folders to search for headers.
      libraries: Libraries to link, by name (`"fftw3"`) or path.
      library_dirs: Folders to search for them, when linking and when running.
      defines: Macros, as `{"N": 4}` or `["N=4"]`.
      cxx_flags: More flags for the host compiler, one to an item.
      nvcc_flags: More flags for nvcc.
      checked: Whether the ops check every access, which is slow. By default they do only if the
        environment has `FERRULE_CHECK=1`.

    Raises:
      CompileError: A file cannot be read or compiled.
    """
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    options = with_checks(options, checked)
    return _library([read_file(each, options) for each in (path, *more_paths)])


def load_inline(
    source: str,
    *,
    include_dirs: Iterable[StrPath] = (),
    libraries: Iterable[StrPath] = (),
    library_dirs: Iterable[StrPath] = (),
    defines: Defines = None,
    cxx_flags: Iterable[str] = (),
    nvcc_flags: Iterable[str] = (),
    checked: bool | None = None,
) -> Library:
    """As `load`, for C++ source in a string."""
    options = BuildOptions.create(
        include_dirs, libraries, library_dirs, defines, cxx_flags, nvcc_flags
    )
    options = with_checks(options, checked)
    return _library([read_text(source, options)])


def _library(sources: Sequence[Source]) -> Library:
    named: dict[str, list[NativeDefinition]] = {}
    for source in sources:
        for signature in source.signatures:
            named.setdefault(signature.name, []).append(NativeDefinition(source, signature))
    ops = [Op(join(definitions)) for definitions in named.values()]
    return Library(", ".join(source.name for source in sources), ops)
