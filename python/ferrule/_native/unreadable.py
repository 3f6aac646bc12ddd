"""Takes out of a CUDA source what Clang finds errors in, so that it can read the kernels beside it.

A function loses its body to a mark, and a kernel that reaches a mark is refused with that error.
Any other declaration goes, and its uses then are errors in their turn.
"""

import bisect
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ferrule._build import cache, clang, jobs
from ferrule._errors import CompileError
from ferrule._native import enclosing, preparing
from ferrule._paths import include_dir
from ferrule._simulator.tokens import LINE_MARKER, Stretch, Tokens, stretches, tokens_of

_VERSION = 5
_MAX_ROUNDS = 30
_DIAGNOSTIC = re.compile(r"^unit:(\d+):(\d+): (?:fatal )?(error|warning|note): (.*)", re.MULTILINE)
_REQUESTER = re.compile(r"(requested|required|needed) here")
# Of a variable whose type comes from a header that is missing.
_FOREIGN = re.compile(r".*: error: (unknown type name|use of undeclared identifier) .*\n")
# An operand of `asm`, in a kind of register that the host lacks.
_PTX_REGISTER = re.compile(r'("[=+]?&?)[fdhlq](?="\s*\()')
_MARK = re.compile(rb'asm sideeffect "# unreadable ([0-9a-f]+)"')
_CHECK = re.compile(rb"\n  call void @__ubsan_handle.*")
_NOT_CUDAS = re.compile(rb"^$|include/ferrule/|ferrule-(src|generated)|/c\+\+/")
_INVOCATION = re.compile(rb"^define [^\n]*@ferrule_invocation\(.*?^}", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class _Error:
    offset: int  # Of the code that leads to it, which is outside the templates on the way.
    log: str


def without_errors(job: jobs.Job) -> jobs.Job:
    """`job`, preprocessed. Raises `CompileError` for the kernel's errors."""
    packed = jobs.preprocess(job, lambda output: zlib.compress(output, 1), _VERSION)
    bare = job.preprocessed()
    flags = bare.options.cxx_flags

    def make(work: Path) -> cache.Made:
        text = zlib.decompress(packed).decode("latin-1")  # Clang counts columns in bytes.
        pruned = _pruned(_PTX_REGISTER.sub(r"\1r", text), bare).encode("latin-1")
        return cache.Made(zlib.compress(pruned, 1), clang.compiler(flags).programs)

    key = cache.digest_of("pruning", _VERSION, packed, bare.flags, flags)
    pruned = zlib.decompress(cache.fetch(key, job.label, make).path.read_bytes())
    return replace(bare, text=pruned.decode(errors="surrogateescape"))


def check_marks(llvm: bytes, job: jobs.Job) -> bool:
    """Raises the error of a function that the kernel has inlined. True if other marks remain."""
    invocation = _INVOCATION.search(llvm)
    if invocation and (mark := _MARK.search(invocation[0])):
        raise job.error(bytes.fromhex(mark[1].decode()).decode())
    return bool(_MARK.search(llvm))


def trusting_toolkit(plain: bytes) -> bytes:
    """LLVM's text in which CUDA's own functions have no checks, and no body if it has a mark."""
    file_of = preparing.file_finder(plain)

    def trusted(found: re.Match[bytes]) -> bytes:
        if _NOT_CUDAS.search(file_of(function := found[0])):
            return function
        return preparing.declared(function) if _MARK.search(function) else _CHECK.sub(b"", function)

    return re.sub(rb"(?ms)^define .*?^}", trusted, plain)


def _pruned(text: str, job: jobs.Job) -> str:
    for _ in range(_MAX_ROUNDS):
        parts = list(stretches(text))
        errors = list(_errors(text, parts, job))
        if not errors:
            return text
        log = "".join(error.log for error in errors)
        if (shorter := _cut(text, parts, errors)) == text:
            break
        text = shorter
    raise job.error(log)


def _part_at(parts: Sequence[Stretch], offset: int) -> Stretch:
    return parts[max(bisect.bisect(parts, offset, key=lambda part: part.start) - 1, 0)]


def _errors(text: str, parts: Sequence[Stretch], job: jobs.Job) -> Iterator[_Error]:
    lines = text.split("\n")
    starts = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))

    def renumbered(marker: re.Match[str]) -> str:
        next_line = bisect.bisect(starts, marker.start()) + 1
        return f'# {next_line} "unit"{" 3" * ("3" in marker[3])}\n'

    def reworded(found: re.Match[str]) -> str:
        start = starts[int(found[1]) - 1]
        part = _part_at(parts, start)
        line = part.line + text.count("\n", part.start, start)
        file = part.file.encode("latin-1").decode("unicode_escape").encode("latin-1").decode()
        return f"{jobs.unmirrored(file)}:{line}:{found[2]}: {found[3]}: {found[4]}\n"

    unit = LINE_MARKER.sub(renumbered, text).encode("latin-1").decode(errors="surrogateescape")
    job = job.plus("-ferror-limit=0", "-fno-spell-checking", "-fno-caret-diagnostics")
    try:
        jobs.check(replace(job, text=unit).with_options(libraries=()))
        return
    except CompileError as error:
        found = list(_DIAGNOSTIC.finditer(error.log))
        if not any(each[3] == "error" for each in found):
            raise
    for i, first in enumerate(found):
        if first[3] == "error":
            notes = list(itertools.takewhile(lambda each: each[3] == "note", found[i + 1 :]))
            *_, cause = first, *(note for note in notes if _REQUESTER.search(note[4]))
            offset = starts[int(cause[1]) - 1] + int(cause[2]) - 1
            yield _Error(offset, "".join(map(reworded, (first, *notes))))


def _cut(text: str, parts: Sequence[Stretch], errors: Sequence[_Error]) -> str:
    own = str(include_dir())
    files = {
        file
        for file in (_part_at(parts, error.offset).file for error in errors)
        if "/ferrule/cudasim/" in file or not file.startswith((own, "ferrule-generated"))
    }
    tokens = Tokens(tokens_of(text, [part for part in parts if part.file in files]))
    pieces, done = [], 0
    for error in sorted(errors, key=lambda error: error.offset):
        if error.offset < done or _part_at(parts, error.offset).file not in files:
            continue
        at = bisect.bisect(tokens.all, error.offset, key=lambda token: token.start) - 1
        piece = enclosing.piece_around(tokens, at)
        if piece is None or tokens[piece.first].start < done:
            continue
        start, end = tokens[piece.first].start, tokens[piece.last].end
        lines = text[start:end].split("\n")[1:]
        markers = (line if LINE_MARKER.match(f"{line}\n") else "" for line in lines)
        stand_in = _stand_in(piece.kind, error, text[start:end])
        pieces += [text[done:start], "\n".join([stand_in, *markers])]
        done = end
    return "".join([*pieces, text[done:]])


def _stand_in(kind: enclosing.Kind, error: _Error, code: str) -> str:
    mark = f'asm volatile("# unreadable {error.log[:2000].encode().hex()}"); __builtin_trap();'
    name = f"ferrule_unreadable_{error.offset}_{zlib.crc32(error.log.encode())}"
    if kind is enclosing.Kind.BODY:
        return f"{{ {mark} }}"
    if kind is enclosing.Kind.FIELD:  # Without it, an initialiser would fill the wrong fields.
        return f"struct {name}_t {{ {name}_t() {{ {mark} }} }} {name};"
    is_inert = _FOREIGN.fullmatch(error.log) and not re.search("[={]", code)
    if kind is enclosing.Kind.VARIABLE and not is_inert:  # Its initialiser may change others.
        return f"static inline const int {name} = [] {{ {mark} return 0; }}();"
    return ";"
