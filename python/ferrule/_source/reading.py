"""From a file or a string to a `Source`: its ops, and the means to compile it."""

import functools
import os
import re
from dataclasses import dataclass, field, replace

from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions, StrPath, absolute, check_encodable
from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._signature.model import Kind, Signature
from ferrule._source import comments, declarations, expansion, files, shared_variables, snapshot
from ferrule._source.unit import Unit

MAX_EXPANDED_BYTES = 16 << 20


@dataclass(frozen=True)
class Source(Unit):
    """A source as it was when read. It needs none of the user's source files again."""

    signatures: tuple[Signature, ...]
    digest: str  # Of contents and options alone, so it is the same on any machine.
    expanded: str = field(repr=False, compare=False)  # The user's own text, with no macros.
    # The sources of its load, itself included, where they link static code.
    loaded_with: tuple["Source", ...] = field(default=(), repr=False, compare=False, kw_only=True)


def read_file(path: StrPath, options: BuildOptions) -> Source:
    """Raises `CompileError`. Without nvcc, CUDA source is read but not checked for errors."""
    given = os.fsdecode(path)
    if "\n" in given and not os.path.exists(given):
        raise CompileError("expected a file's path, got several lines; for text, use load_inline")
    if "\0" in given:
        raise CompileError(f"{given!r}: a path cannot hold a NUL")
    check_encodable("the path", given)
    folder, name = os.path.split(os.path.expanduser(given))
    main = os.path.join(absolute(folder), name)
    text = files.read(main)
    return _read(main, main, text, files.language_of(main), options)


def read_text(text: str, options: BuildOptions, language: str = "c++") -> Source:
    """As `read_file`, for source that errors will call `<inline>`."""
    if not isinstance(text, str):
        raise TypeError(f"expected source text as a str, got {type(text).__name__}")
    if language not in ("c++", "cuda"):
        raise ValueError(f"language must be 'c++' or 'cuda', got {language!r}")
    if re.fullmatch(r"[^\s;{}#]+\.\w+", text):
        raise CompileError(f"expected source text, got the path {text!r}; for a file, use load")
    text = files.normalised(jobs.INLINE, text)
    # As for a compiler that reads its standard input, quoted includes start at the current folder.
    # A text that has none is put nowhere, so that its builds serve every folder.
    main = os.path.abspath(jobs.INLINE) if snapshot.looks_beside(text) else os.sep + jobs.INLINE
    return _read(jobs.INLINE, main, text, language, options)


def _read(name: str, main: str, text: str, language: str, options: BuildOptions) -> Source:
    search, more = _search_folders(options), list[str]()
    while True:
        unit = Unit(name, language, snapshot.take(main, text, search, more), options)
        expanded = expansion.for_declarations(unit)
        if not (missed := [path for path in expanded.uncopied if path not in more]):
            break
        more += missed
    unit = replace(unit, uncopied=tuple(expanded.uncopied))
    if len(expanded.own) > MAX_EXPANDED_BYTES:
        raise CompileError(f"{name}: expands past the limit of {MAX_EXPANDED_BYTES >> 20} MiB")
    # The compiler explains plain C++ errors best, so it goes before the declarations are read.
    if language != "cuda" or unit.has_nvcc:
        jobs.check(unit.job("cuda" if language == "cuda" else "cpu"))
    elif "error" in expanded.log:
        raise expanded.job.error(expanded.log)
    texts = {name if path == main else path: content for path, content in unit.snapshot.texts}
    docs = functools.cache(lambda file: comments.documentation(texts.get(file, "")))
    signatures = declarations.read_signatures(expanded, lambda file, line: docs(file).get(line, ""))
    builds = {
        op.kind is Kind.KERNEL or (op.name if op.written_template else "") for op in signatures
    }
    if len(builds) > 1:  # Neither are all kernels, nor are all built together.
        shared_variables.check(unit)
    digest = unit.fingerprint()
    return Source(**vars(unit), signatures=signatures, digest=digest, expanded=expanded.own)


def _search_folders(options: BuildOptions) -> list[str]:
    """The folders whose headers are the user's own."""
    system = (*toolchain.host_compiler(options.cxx_flags).include_dirs, str(include_dir()))
    others = {os.path.realpath(folder) for folder in system}
    folders = (*options.include_dirs, *toolchain.search_path("CPATH"))
    return [folder for folder in folders if os.path.realpath(folder) not in others]
