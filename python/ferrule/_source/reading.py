"""From a file or a string to a `Source`: its ops, and the means to compile it."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ferrule._build import cache, jobs, toolchain
from ferrule._build.options import BuildOptions, StrPath
from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._signature.model import Signature
from ferrule._source import comments, declarations, expansion, files, probe, snapshot, tokens
from ferrule._source.snapshot import Snapshot

MAX_EXPANDED_BYTES = 32 << 20

_DIGEST_VERSION = 1


@dataclass(frozen=True)
class Source:
    """A source as it was when read. It needs none of the user's source files again."""

    name: str
    language: str  # "c++" or "cuda".
    options: BuildOptions
    signatures: tuple[Signature, ...]
    digest: str  # Of contents and options alone, so it is the same on any machine.
    expanded: str = field(repr=False, compare=False)  # The op markers are left unexpanded.
    snapshot: Snapshot = field(repr=False)

    def job(
        self,
        *,
        prologue: str = "",
        epilogue: str = "",
        label: str,
        target: str = "cpu",
        flags: Sequence[str] = (),
    ) -> jobs.Job:
        """`prologue`, Ferrule's header, the source and `epilogue`, for a function of `jobs`."""
        job = _job(self.snapshot, self.options, self.name, target, prologue, "", epilogue)
        return replace(job, label=label, flags=(*job.flags, *flags))

    def compile(
        self,
        *,
        prologue: str,
        epilogue: str,
        label: str,
        target: str = "cpu",
        flags: Sequence[str] = (),
    ) -> Path:
        """The shared library. `jobs.build_library(self.job(...))` gives its warnings too."""
        job = self.job(
            prologue=prologue, epilogue=epilogue, label=label, target=target, flags=flags
        )
        return jobs.build_library(job).path


def read_file(path: StrPath, options: BuildOptions) -> Source:
    given = os.fsdecode(path)
    if "\n" in given and not os.path.exists(given):
        raise CompileError("expected a file's path, got several lines; for text, use load_inline")
    if "\0" in given:
        raise CompileError(f"{given!r}: a path cannot hold a NUL")
    folder, name = os.path.split(os.path.expanduser(given))
    folder = os.path.realpath(folder) if ".." in given.split(os.sep) else os.path.abspath(folder)
    main = os.path.join(folder, name)
    text = files.read(main)
    return _read(main, main, text, files.language_of(main), options)


def read_text(text: str, options: BuildOptions, language: str = "c++") -> Source:
    if not isinstance(text, str):
        raise TypeError(f"expected source text as a str, got {type(text).__name__}")
    if language not in ("c++", "cuda"):
        raise ValueError(f"language must be 'c++' or 'cuda', got {language!r}")
    text = files.normalised(jobs.INLINE, text)
    # As for a compiler that reads its standard input, quoted includes start at the current folder.
    # A text that has none is put nowhere, so that its builds serve every folder.
    main = os.path.abspath(jobs.INLINE) if snapshot.looks_beside(text) else os.sep + jobs.INLINE
    return _read(jobs.INLINE, main, text, language, options)


def _job(
    copy: Snapshot,
    options: BuildOptions,
    name: str,
    target: str,
    prologue: str = "",
    interlude: str = "",
    epilogue: str = "",
) -> jobs.Job:
    include = f'#include "{jobs.mirrored(copy.main)}"'
    parts = (prologue, "#include <ferrule/ferrule.h>", interlude, include, epilogue)
    # The copies stand in for the user's folders.
    return jobs.Job(
        "\n".join(filter(None, parts)) + "\n",
        os.path.basename(name),
        replace(options, include_dirs=()),
        target,
        copy.job_flags(),
        copy.job_files(),
        name,
    )


def _read(name: str, main: str, text: str, language: str, options: BuildOptions) -> Source:
    has_compiler = language == "c++" or toolchain.find_nvcc() is not None
    target = "cuda" if language == "cuda" and has_compiler else "cpu"
    search = _search_folders(options)
    copy, more = snapshot.take(main, text, search), list[str]()
    while True:
        job = _job(
            copy, options, name, target, interlude=expansion.KEEP_MARKERS + expansion.AS_HOST
        )
        expanded = _expand(job if has_compiler else _without_cuda(job, copy), copy)
        missed = [path for path in dict.fromkeys(expanded.uncopied) if path not in more]
        if not missed:
            break
        more += missed
        copy = snapshot.take(main, text, search, more)
    body = "\n".join(piece.text for piece in expanded.pieces)
    if len(body) > MAX_EXPANDED_BYTES:
        raise CompileError(f"{name}: expands past the limit of {MAX_EXPANDED_BYTES >> 20} MiB")
    lexed = tokens.tokenise(expanded.pieces)
    if has_compiler:
        jobs.check(_job(copy, options, name, target))

    def run_probe(program: str) -> bytes:
        job = _job(copy, options, name, target, "#define main ferrule_main", epilogue=program)
        job = replace(
            job, files={**(job.files or {}), probe.HEADER.name: probe.HEADER.read_bytes()}
        )
        return jobs.program_output(job if has_compiler else _without_cuda(job, copy))

    texts = {name if path == main else path: content for path, content in copy.texts}
    docs = functools.cache(lambda file: comments.documentation(texts.get(file, "")))
    signatures = declarations.read_signatures(
        lexed, probe.Oracle(run_probe), lambda token: docs(token.file).get(token.line, "")
    )
    if not signatures:
        raise CompileError(
            f"{name}: declares no ops; mark a function with FERRULE_KERNEL, FERRULE_FUNCTION or "
            "FERRULE_EFFECT, and see that no #if leaves it out"
        )
    return Source(name, language, options, signatures, _digest(copy, language, options), body, copy)


def _search_folders(options: BuildOptions) -> list[str]:
    """The folders whose headers are the user's own."""
    system = (*toolchain.host_compiler(options.cxx_flags).include_dirs, include_dir())
    from_environment = toolchain.search_path("CPATH")
    others = set(map(os.path.realpath, system)) - set(map(os.path.realpath, from_environment))
    folders = (*options.include_dirs, *from_environment)
    return [folder for folder in folders if os.path.realpath(folder) not in others]


def _expand(job: jobs.Job, copy: Snapshot) -> expansion.Expansion:
    # The real folders come last, for includes that the snapshot could not follow.
    real = (*copy.folders_with_computed_includes(), *copy.search)
    job = replace(job, options=replace(job.options, include_dirs=real))
    toolkit = toolchain.cuda_compiler().include_dirs if job.target == "cuda" else ()
    keep = functools.partial(expansion.keep, toolkit=toolkit)
    return expansion.load(jobs.preprocess(job, keep, expansion.VERSION))


def _without_cuda(job: jobs.Job, copy: Snapshot) -> jobs.Job:
    """Lets the host's preprocessor read CUDA source: a header that it lacks is empty."""
    names = (
        name for name in copy.angled_includes() if not name.startswith("/") and ".." not in name
    )
    stand_ins = {f"absent/{name}": b"" for name in names}
    include = f'#include "{jobs.mirrored(copy.main)}"'
    return replace(
        job,
        text=job.text.replace(include, f"#define __CUDACC__ 1\n{include}"),
        files={**(job.files or {}), **stand_ins},
        flags=(*job.flags, "-idirafter", "absent"),
    )


def _digest(copy: Snapshot, language: str, options: BuildOptions) -> str:
    def placeless(words: Sequence[str]) -> list[str]:
        return [os.path.basename(word) if os.path.isabs(word) else word for word in words]

    return cache.digest_of(
        _DIGEST_VERSION,
        language,
        [text for _, text in copy.texts],
        options.defines,
        *map(placeless, (options.libraries, options.cxx_flags, options.nvcc_flags)),
    )
