"""Takes the user's own text out of what the preprocessor prints."""

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ferrule._build import jobs
from ferrule._paths import include_dir
from ferrule._signature.model import Kind

VERSION = 2  # Of what `keep` returns, which is cached.

MARKERS = {f"FERRULE_{kind.name}": kind for kind in Kind}

# A macro that expands to its own name comes through the preprocessor as it is.
KEEP_MARKERS = "".join(f"#undef {name}\n#define {name} {name}\n" for name in MARKERS)
# nvcc preprocesses for the device, but ops are called from the host.
AS_HOST = "#undef __CUDA_ARCH__\n"

_LINE_MARKER = re.compile(rb'\n#(?:line)? (\d+) "((?:[^"\\\n]|\\.)*)"([ \d]*)(?=\n)')
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_ANY_MARKER = re.compile("|".join(MARKERS).encode())


class Piece(NamedTuple):
    """Macro-expanded text that starts at `line` of `file`."""

    file: str
    line: int
    text: str


def keep(output: bytes, toolkit: Sequence[str] = ()) -> bytes:
    """JSON of the pieces, and of the user's headers that were read from outside the snapshot.

    `toolkit` lists folders of system headers that the compiler does not flag as such.
    """
    parts = _LINE_MARKER.split(b"\n" + output)
    others = tuple(os.path.join(folder, "") for folder in (str(include_dir()), *toolkit))
    # One list for each inclusion of a file, with whether it is the user's.
    stack: list[list[bool]] = [[False]]
    found, uncopied = [], []
    for line, spelled, flags, text in zip(*(parts[i::4] for i in range(1, 5)), strict=True):
        name = os.fsdecode(_ESCAPE.sub(_unescape, spelled))
        if b"1" in flags:
            foreign = b"3" in flags or not os.path.isabs(name) or _is_below(name, others)
            stack.append([not foreign or name.removeprefix("./").startswith(jobs.MIRROR)])
            if not foreign:
                uncopied.append(name)
        elif b"2" in flags and len(stack) > 1:
            stack.pop()
        # A system header that declares ops is read like any other.
        stack[-1][0] = stack[-1][0] or (b"FERRULE_" in text and bool(_ANY_MARKER.search(text)))
        found.append((stack[-1], name, int(line), text))
    pieces = [
        (os.path.normpath(jobs.unmirrored(name)), line, text[1:].decode(errors="replace"))
        for own, name, line, text in found
        if own[0] and text.strip()
    ]
    return json.dumps([pieces, list(dict.fromkeys(uncopied))]).encode()


def _is_below(path: str, folders: tuple[str, ...]) -> bool:
    return path.startswith(folders) or os.path.realpath(path).startswith(folders)


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1].replace(b"t", b"\t")
