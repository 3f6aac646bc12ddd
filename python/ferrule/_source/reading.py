"""From a file or a string to a `Source`: its ops, and the means to compile it."""

import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions, StrPath, absolute, check_encodable
from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._signature.model import Signature
from ferrule._source import (
    comments,
    declarations,
    expansion,
    files,
    outline,
    probe,
    shared_variables,
    snapshot,
)
from ferrule._source.tokens import tokenise
from ferrule._source.unit import Unit

MAX_EXPANDED_BYTES = 16 << 20

# In place of a target: CUDA source that only the host's compiler will see.
_NO_NVCC = "no nvcc"


@dataclass(frozen=True)
class Source(Unit):
    """A source as it was when read. It needs none of the user's source files again."""

    signatures: tuple[Signature, ...]
    digest: str  # Of contents and options alone, so it is the same on any machine.
    expanded: str = field(repr=False, compare=False)  # The op markers are left unexpanded.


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
    target = "cpu"
    if language == "cuda":
        target = "cuda" if not options.simulate_cuda and toolchain.find_nvcc() else _NO_NVCC
    search, more = _search_folders(options), list[str]()
    while True:
        unit = Unit(name, language, snapshot.take(main, text, search, more), options)
        pieces, uncopied = _expand(unit, target)
        if not (missed := [path for path in uncopied if path not in more]):
            break
        more += missed
    unit = replace(unit, uncopied=tuple(uncopied))
    expanded = "\n".join(piece.text for piece in pieces)
    if len(expanded) > MAX_EXPANDED_BYTES:
        raise CompileError(f"{name}: expands past the limit of {MAX_EXPANDED_BYTES >> 20} MiB")
    tokens = tokenise(pieces)
    # The compiler explains plain C++ errors best, so it goes before the declarations are read.
    if target != _NO_NVCC:
        jobs.check(unit.job(target))
    statements = outline.statements_in(tokens)
    texts = {name if path == main else path: content for path, content in unit.snapshot.texts}
    docs = functools.cache(lambda file: comments.documentation(texts.get(file, "")))
    signatures = declarations.read_signatures(
        statements,
        probe.Oracle(functools.partial(_run_probe, unit, target, statements)),
        lambda token: docs(token.file).get(token.line, ""),
    )
    shared_variables.check(statements)
    return Source(**vars(unit), signatures=signatures, digest=unit.fingerprint(), expanded=expanded)


def _search_folders(options: BuildOptions) -> list[str]:
    """The folders whose headers are the user's own."""
    system = (*toolchain.host_compiler(options.cxx_flags).include_dirs, str(include_dir()))
    others = {os.path.realpath(folder) for folder in system}
    folders = (*options.include_dirs, *toolchain.search_path("CPATH"))
    return [folder for folder in folders if os.path.realpath(folder) not in others]


def _expand(unit: Unit, target: str) -> tuple[list[expansion.Piece], list[str]]:
    interlude = expansion.KEEP_MARKERS + expansion.AS_HOST
    if target == _NO_NVCC:
        job = unit.job("cpu", interlude=f"{interlude}#define __CUDACC__ 1")
        job = unit.with_absent_headers(job)
    else:
        job = unit.job(target, interlude=interlude)
    # The real folders come after the copies, for includes that the snapshot could not follow.
    flag = "-I" if target == "cuda" else "-iquote"
    beside = (f"{flag}{folder}" for folder in unit.snapshot.folders_with_computed_includes())
    job = job.plus(*beside).with_options(include_dirs=unit.snapshot.search)
    toolkit = toolchain.cuda_compiler().include_dirs if target == "cuda" else ()
    keep = functools.partial(expansion.keep, toolkit=toolkit)
    pieces, uncopied = json.loads(jobs.preprocess(job, keep, expansion.VERSION))
    return [expansion.Piece(*piece) for piece in pieces], uncopied


def _run_probe(
    unit: Unit,
    target: str,
    statements: Sequence[outline.Statement],
    questions: Sequence[probe.Question],
) -> bytes:
    program = probe.program(questions)
    if target == _NO_NVCC:
        text = probe.excerpt(statements, questions, unit.snapshot.included_names()) + program
        job = replace(unit.job("cpu"), text=text).with_options(libraries=())
    else:
        job = unit.job(target, interlude="#define main ferrule_main", epilogue=program)
    return jobs.program_output(job.plus(files={probe.HEADER.name: probe.HEADER.read_bytes()}))
