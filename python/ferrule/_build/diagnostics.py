"""Turns a compiler's log into a message that starts with the user's file and line."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

MAX_ERRORS = 3
MAX_WIDTH = 400

# `file:line:column: text` from GCC and Clang, and `file(line): text` from nvcc.
_LOCATED = re.compile(r"(?P<file>\S.*?)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvcc>\d+)\)): (?P<text>.*)")
_ERROR = re.compile(r"(?:fatal |catastrophic )?error\b")
_INCLUDED = re.compile(r"(?:In file included|\s+) from (?P<file>.*?):(?P<line>\d+)[:,]")
_INLINED = re.compile(r"\s+inlined from '.*' at (?P<file>.*?):(?P<line>\d+):\d+[:,]$")
_NVCC_FRAME = re.compile(r".* at line (?P<line>\d+) of (?P<file>.*?)\s*$")
_MISSING_LIBRARY = re.compile(
    r"(?:cannot find|unable to find library) (?:-l)?(.+?)(?:: No such.*)?$",
    re.MULTILINE,
)
_UNDEFINED = re.compile(r"undefined (?:reference to [`'](.*)'|(?:hidden )?symbol: (.*))")
_NOT_AN_EXCERPT = re.compile(
    r": In |: At global scope|^compilation terminated|^\s+detected during|errors? (gener|detec)"
)
_HINTS = {
    "No such file or directory|' file not found": (
        "If the header is installed, add its folder to include_dirs."
    ),
    r"calling a __host__ function": (
        "On CUDA a kernel can call only what is marked FERRULE_INLINE or is constexpr. In place of "
        "std::complex, use ferrule::Complex."
    ),
    "duplicate 'inline'": "FERRULE_KERNEL and the other markers already say `inline`; remove it.",
    r"error.*'__(global|device|host|forceinline)__'": (
        "An op is marked FERRULE_KERNEL, and a helper FERRULE_INLINE, for the CPU and CUDA alike. "
        "CUDA's own qualifiers need a .cu file."
    ),
    r"error.*'(threadIdx|blockIdx|blockDim|gridDim|__shared__|__syncthreads)'": (
        'A kernel has no threads of its own: take an Index<"n"> for the position, and a Team for '
        "what a block would share."
    ),
    r"error.*('atomicAdd'|SumView)": (
        "To add from many invocations, declare the array as a Sum, and write `+=` or `-=`."
    ),
    r"(?s)error.*(extended character|stray '|unexpected character).*[\u00a0\u2018-\u201d]": (
        "Text copied from a web page can hold no-break spaces or curly quotes; type them again."
    ),
    r"FERRULE_(KERNEL|FUNCTION|EFFECT|INLINE)\s+template\b": (
        "The marker comes after `template <...>`, just before the return type."
    ),
    r"['\"](In|Out|InOut|Sum|Scratch|Index|Team|Context)['\"] "
    r"(was not|has not been|does not name|is undefined)"
    r"|(template named|type name) '(In|Out|InOut|Sum|Scratch|Index|Team|Context)'": (
        "Ferrule's names are in a namespace: write `using namespace ferrule;` after the #include."
    ),
}


@dataclass(frozen=True)
class _Error:
    place: str
    text: str
    excerpt: list[str]
    frames: list[str]  # The user's lines that led to it, innermost first.


def warnings_in(log: str, own_files: Collection[str]) -> Iterator[tuple[str, int, str]]:
    """The file, line and text of each."""
    for located in filter(None, map(_LOCATED.match, log.splitlines())):
        file, (kind, _, text) = os.path.normpath(located["file"]), located["text"].partition(": ")
        # GCC 12 takes a structured binding's temporary, such as D.12, for unset once it zeroes it.
        if kind == "warning" and file in own_files and not re.match(r"'D\.\d+' ", text):
            yield file, int(located["line"] or located["nvcc"]), _shortened(text)


def summarise(log: str, name: str, own_files: Collection[str]) -> str:
    """The first errors in `log`. `name` leads the message where no line of `own_files` can."""
    errors = _errors(log.splitlines(), own_files)
    if not errors:
        return f"{name}: {_without_a_line(log)}"
    lines = []
    for error in errors[:MAX_ERRORS]:
        if error.place.rpartition(":")[0] in own_files:
            lines += [f"{error.place}: {error.text}", *error.excerpt]
        else:
            lines += [f"{(error.frames or [name])[0]}: {error.text}", f"  (in {error.place})"]
    shown = "\n".join(lines)
    lines += [hint for pattern, hint in _HINTS.items() if re.search(pattern, shown)]
    if len(errors) > MAX_ERRORS:
        lines.append(f"{len(errors) - MAX_ERRORS} more errors are in this exception's `log`.")
    return "\n".join(map(_shortened, lines))


def _errors(lines: list[str], own_files: Collection[str]) -> list[_Error]:
    errors: dict[tuple[str, str], _Error] = {}
    ahead: list[str] = []  # GCC gives the way to an error before it; Clang and nvcc, after.
    current: _Error | None = None
    in_excerpt = False
    for line in lines:
        line = line[: 20 * MAX_WIDTH]
        if frame := _INCLUDED.match(line) or _INLINED.match(line) or _NVCC_FRAME.match(line):
            if frame["file"] in own_files:
                frames = current.frames if current and frame.re is _NVCC_FRAME else ahead
                frames.append(f"{frame['file']}:{frame['line']}")
            in_excerpt = False
        elif located := _LOCATED.match(line):
            place, text = f"{located['file']}:{located['line'] or located['nvcc']}", located["text"]
            in_excerpt = bool(_ERROR.match(text))
            if in_excerpt:
                current = _Error(place, text, [], ahead)
                errors.setdefault((place, text), current)
                ahead = []
            elif text.startswith("warning"):
                current, ahead = None, []
            elif located["file"] in own_files:
                (current.frames if current and text.startswith("note") else ahead).append(place)
        elif _NOT_AN_EXCERPT.search(line):
            in_excerpt = False
        elif current and in_excerpt and line.strip() and len(current.excerpt) < 2:
            current.excerpt.append(line)
    return list(errors.values())


def _without_a_line(log: str) -> str:
    if missing := _MISSING_LIBRARY.findall(log):
        return (
            f"cannot find the library {', '.join(dict.fromkeys(missing))}; install it, "
            "add its folder to library_dirs, or correct its name in libraries"
        )
    if undefined := list(dict.fromkeys(a or b for a, b in _UNDEFINED.findall(log))):
        return (
            f"undefined reference to {_shortened(', '.join(undefined))}; "
            "define it, pass the file that does to load, or add its library to libraries. "
            'C++ must declare a C function `extern "C"`'
        )
    return "\n".join(["the compiler failed:", *map(_shortened, log.splitlines()[:12])])


def _shortened(line: str) -> str:
    return line if len(line) <= MAX_WIDTH else f"{line[: MAX_WIDTH - 100]} ... {line[-95:]}"
