"""A source as Ferrule's Clang preprocesses it, on one line, so that a column names each place."""

import bisect
import functools
import json
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ferrule._build import clang, jobs, toolchain
from ferrule._build.flags import matching
from ferrule._paths import include_dir
from ferrule._simulator.tokens import stretches
from ferrule._source import device_code
from ferrule._source.tree import Node
from ferrule._source.unit import Unit

MARKER = re.compile(rb'annotate\("FERRULE_(\w+)"\)')

_VERSION = 6  # Of what `_keep` returns, which is cached.
_MARKERS = "".join(
    f'#undef {name}\n#define {name} __attribute__((annotate("{name}"))) inline\n'
    for name in ("FERRULE_KERNEL", "FERRULE_FUNCTION", "FERRULE_EFFECT", "FERRULE_OBJECT")
)
# CUDA source is read as nvcc's pass for the host sees it, since ops are called from there.
_AS_HOST = "#undef __CUDA_ARCH__\n"
_AS_CUDA = f"{device_code.INTERLUDE}{_AS_HOST}#define __shared__\n"
_OF_GCC = ("GNUG", "GNUC", "GNUC_MINOR", "GNUC_PATCHLEVEL")
_NAMES_COMPILER = re.compile(rf"\b__({'|'.join(_OF_GCC)}|clang\w*|llvm)__\b")
_NOT_CXX = re.compile(rb'\n#(?: \d+ "|pragma|ident).*|<<<(?<!operator<<<)[^;]*?>>>(?=\s*\()')
# Clang's tree spells out each alias that a type went through, which in Thrust takes gigabytes.
_IN_THRUST = re.compile(rb'\n# \d+ ".*/thrust/.*(?:\n(?!# \d).*)*')
_ALIAS = re.compile(rb"([;{}:]\s*using \w+\s*=)([^;{}#]*<[^;{}#]*)(?=;)")
_PLAINLY = rb"\1 typename ::std::type_identity<\2>::type"


@dataclass(frozen=True)
class Expansion:
    job: jobs.Job  # What compiles it, but for the text.
    text: bytes  # With its line ends and line markers.
    files: list[tuple[int, str, int]]  # Where each stretch starts, with its file and line.
    own: str  # What is left of the user's own files.
    uncopied: list[str]  # The user's headers that were read from outside the snapshot.
    log: str
    own_files: set[str]

    def place(self, offset: int) -> tuple[str, int]:
        start, file, line = self.files[bisect.bisect(self.files, offset, key=lambda f: f[0]) - 1]
        return file, line + self.text.count(b"\n", start, offset)

    def where(self, offset: int) -> str:
        return "{}:{}".format(*self.place(offset))

    def is_own(self, node: Node) -> bool:
        return self.place(node.span[0])[0] in self.own_files

    def code(self) -> bytes:
        return _NOT_CXX.sub(lambda match: b" " * len(match[0]), self.text)

    def one_line(self) -> bytes:
        return self.code().replace(b"\n", b" ")


def _expand(unit: Unit, prologue: str) -> Expansion:
    """The source as ordinary C++, with its markers as annotations. Errors are only in the log."""
    is_cuda = unit.language == "cuda"
    job = unit.job("clang", prologue=prologue, interlude=_AS_CUDA * is_cuda + _MARKERS)
    job = device_code.with_headers(job, unit) if is_cuda else job
    return _expanded(unit, job.plus("-DFERRULE_READING"))


def for_declarations(unit: Unit) -> Expansion:
    """Where the user's files ask which compiler reads them, the answer is the host's."""
    prologue, texts = "#define FERRULE_DECLARING\n", unit.snapshot.texts
    host = toolchain.host_compiler(unit.options.cxx_flags)
    if gcc := re.search(r"gcc version (\d+)\.(\d+)\.(\d+)", host.version):
        values = zip(_OF_GCC, (gcc[1], *gcc.groups()), strict=True)
        prologue += "".join(f"#define HOST__{name}__ {value}\n" for name, value in values)
        texts = tuple((path, _NAMES_COMPILER.sub(r"HOST\g<0>", text)) for path, text in texts)
    return _expand(replace(unit, snapshot=replace(unit.snapshot, texts=texts)), prologue)


def passes(unit: Unit, is_portable: bool = False) -> Iterator[list[Expansion]]:
    """For reading bodies: the host's pass over the source, and then each that differs for a GPU.

    Each may have two expansions, as in `device_code.in_full`.
    """
    is_cuda, seen = unit.language == "cuda", set()
    if not is_cuda:
        yield [_expand(unit, "")]
    devices = device_code.architectures(unit) if is_cuda or is_portable else []
    for macro in [""] * is_cuda + [f"#define __CUDA_ARCH__ {number}\n" for number in devices]:
        jobs_ = device_code.in_full(unit, _AS_HOST + macro + _MARKERS)
        if (sides := [_expanded(unit, job) for job in jobs_])[0].own not in seen:
            seen.add(sides[0].own)
            yield sides


def _expanded(unit: Unit, job: jobs.Job) -> Expansion:
    job = job.plus("-w", "-ferror-limit=0", *clang.READING)
    job = job.with_options(cxx_flags=matching(job.options.cxx_flags, clang.MEANING), libraries=())
    # The real folders come after the copies, for includes that the snapshot could not follow.
    beside = (f"-iquote{folder}" for folder in unit.snapshot.folders_with_computed_includes())
    searching = job.plus(*beside).with_options(include_dirs=unit.snapshot.search)
    product = jobs.printed(searching, ["-E"], _keep, _VERSION)
    found, _, text = zlib.decompress(product.path.read_bytes()).partition(b"\n")
    bare = job.preprocessed().plus("-fno-caret-diagnostics")
    files, own, uncopied = json.loads(found)
    paths = {unit.name, *(path for path, _ in unit.snapshot.texts)}
    return Expansion(bare, text, files, own, uncopied, product.log, paths)


def _keep(output: bytes) -> bytes:
    output = _IN_THRUST.sub(lambda found: _ALIAS.sub(_PLAINLY, found[0]), b"\n" + output)
    ours = os.path.join(include_dir(), "")
    is_own, files, own, uncopied = [False], [], [], []
    for part in stretches(output.decode("latin-1")):
        name, shown = _named(part.file)
        if "1" in part.flags:
            is_outside = "3" not in part.flags and os.path.isabs(name) and not name.startswith(ours)
            is_own.append(is_outside or name.removeprefix("./").startswith(jobs.MIRROR))
            uncopied += [name] * is_outside
        elif "2" in part.flags and len(is_own) > 1:
            is_own.pop()
        if (text := output[part.start : part.end]).strip():
            files.append((part.start, shown, part.line))
            own += [text.decode(errors="replace")] * bool(is_own[-1] or MARKER.search(text))
    found = json.dumps([files, "".join(own), list(dict.fromkeys(uncopied))])
    return zlib.compress(found.encode() + b"\n" + output, 1)


@functools.lru_cache(4096)
def _named(spelled: str) -> tuple[str, str]:
    """A file's name to the compiler, and to the user."""
    name = os.fsdecode(spelled.encode("latin-1").decode("unicode_escape").encode("latin-1"))
    return name, os.path.normpath(jobs.unmirrored(name))
