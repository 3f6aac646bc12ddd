"""Reads the files of one load, and ties those that have ops to all that they link."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from ferrule._build import cache, inputs, jobs, toolchain
from ferrule._build.flags import matching
from ferrule._build.options import BuildOptions, absolute
from ferrule._errors import CompileError
from ferrule._native import linked_code
from ferrule._programs import namesakes
from ferrule._source import Source, files, read_file, shared_variables, snapshot
from ferrule._source.reading import _search_folders
from ferrule._source.unit import Unit

_MARKER = r"(?m)^(?![ \t]*(//|/?\*)).*\bFERRULE_(KERNEL|FUNCTION|EFFECT|OBJECT)\b"
_EXTERN = re.compile(r"\bextern\b[^;(){}]*;")

_first_libraries: dict[str, list[str]] = {}  # Of the first source that had each digest.
_first_loads: dict[str, list[str]] = {}  # Likewise, the digests of all that was loaded with it.
_first_places: dict[str, list[str]] = {}  # Likewise, its `_places`.


def read_files(paths: Sequence[str], options: BuildOptions) -> list[Source]:
    in_c = {path: _c(path, options) for path in paths if len(paths) > 1}
    return together([in_c.get(path) or read_file(path, options) for path in paths])


def together(units: Sequence[Unit]) -> list[Source]:
    """Those that have ops. Raises `CompileError`."""
    sources = [unit for unit in units if isinstance(unit, Source) and unit.signatures]
    if not sources:
        raise CompileError(
            f"{units[0].name}: declares no ops; mark a function with FERRULE_KERNEL, "
            "FERRULE_FUNCTION or FERRULE_EFFECT, and see that no #if leaves it out"
        )
    if plain := [unit for unit in units if unit not in sources]:
        options = replace(sources[0].options, linked=tuple(map(_job, plain)))
        for job in (job for job in options.linked if job.target == "cpu"):
            jobs.build_object(job)  # Its errors are due now.
        contents = [unit.fingerprint() for unit in plain]
        sources = [_renamed(replace(source, options=options), contents) for source in sources]
    sources = [_with_places(_with_shared_libraries(source)) for source in sources]
    options = sources[0].options
    if not (plain or options.library_files(".a", ".o")):
        return sources
    # Any header may be a static library's.
    linked = units if options.library_files(".a", ".o") else plain
    seen = {path for unit in linked for path, _ in unit.snapshot.texts[1:]}
    externs = (_EXTERN.findall(text) for unit in plain for _, text in unit.snapshot.texts)
    seen.update(re.findall(r"\w+", " ".join(map(" ".join, externs))))
    return [_sharing(source, sources, seen) for source in sources]


def _sharing(source: Source, sources: list[Source], seen: set[str]) -> Source:
    """`source`, tied to the `sources` of its load, whose linked code has `seen` these."""
    source = replace(source, loaded_with=tuple(sources))
    if seen and any(linked_code.keeper(source, platform) for platform in ("cpu", "cuda")):
        shared_variables.check(source, seen)
    digests = [each.digest for each in sources]
    is_first = _first_loads.setdefault(source.digest, digests) == digests
    return source if is_first else _renamed(source, digests)


def _renamed(source: Source, contents: list[str]) -> Source:
    return replace(source, digest=cache.digest_of(source.digest, contents))


def _with_shared_libraries(source: Source) -> Source:
    """`source`, with a digest of its own if this process has had it with other libraries.

    Their contents cannot be part of every op's identity: a stored program could then not run where
    a library was built or upgraded separately.
    """
    paths = [os.path.realpath(path) for path in source.options.library_files(".so")]
    for path in filter(namesakes.is_stale, paths):
        raise CompileError(
            f"{source.name}: {path} has changed since this process loaded it, and a process "
            "cannot load it twice; start a new process, or link a static library"
        )
    if paths == (first := _first_libraries.setdefault(source.digest, paths)):
        return source
    contents, before = (list(map(inputs.hash_of, each)) for each in (paths, first))
    return source if contents == before else _renamed(source, contents)


def _with_places(source: Source) -> Source:
    """`source`, with a digest of its own if this process has had it with other `_places`.

    That digest has the way to them from the first's, which is the same wherever a checkout lies.
    """
    places = _places(source.options)
    if places == (first := _first_places.setdefault(source.digest, places)):
        return source
    start = first[0] if first else os.sep
    return _renamed(source, [os.path.relpath(place, start) for place in places])


def _places(options: BuildOptions) -> list[str]:
    """The paths from which a build may read what no digest covers, such as `-isystem` folders."""
    flags = (*options.cxx_flags, *options.nvcc_flags)
    paths = [*filter(os.path.isabs, flags)]
    if any(re.search(r"(^|[,=])(-l(?!ineinfo)|--library\b)", flag) for flag in flags):
        paths += options.library_dirs
    paths += toolchain.search_path("CPLUS_INCLUDE_PATH") + toolchain.search_path("LIBRARY_PATH")
    return paths


def _c(path: str, options: BuildOptions) -> Unit | None:
    """Only its text can tell whether it has ops, as C need not compile as C++."""
    if not path.endswith(".c") or not os.path.isfile(main := absolute(path)):
        return None
    unit = Unit(main, "c", snapshot.take(main, files.read(main), _search_folders(options)), options)
    return None if unit.mentions(_MARKER) else unit


def _job(unit: Unit) -> jobs.Job:
    """The file alone, without Ferrule's header."""
    target = "cuda" if unit.language == "cuda" else "cpu"
    if target == "cuda" and unit.options.simulate_cuda:
        raise CompileError(f"{unit.name}: the simulator links no CUDA file; #include it instead")
    job = unit.job(target, flags=["-xc"] * (unit.language == "c"))
    job = replace(job, text=f'#include "{jobs.mirrored(unit.snapshot.main)}"\n')
    flags = matching(job.options.cxx_flags, "(?!-flto)")  # Its symbols could not be exported.
    return job.with_options(defines=unit.options.defines, cxx_flags=flags)
