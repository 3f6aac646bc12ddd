"""Notes whether a kernel's C++ uses pointers. Once it is optimised, so does every view."""

import re

from ferrule._build import jobs
from ferrule._native import preparing

MOVES = b"; moves pointers\n"  # The user's own code does.
LENDS = b"; lends pointers\n"  # It takes a view's pointer, or a library's code moves one.

_PLACE = re.compile(rb"^(!\d+) = !DILocation\((line: \d+, column: \d+)", re.MULTILINE)
# An array's element or a struct's field takes a second index, and a virtual call or a base class a
# constant number of pointers or bytes.
_STEP = re.compile(
    rb"= getelementptr (?![^,]* (?:ptr|i8), ptr %\w+, i64 -?\d)"
    rb".*?, ptr ([%@][^,]+), i\d+ ([^,]*), !dbg (!\d+)"
)
_AT_END = re.compile(rb"= icmp ne ptr [^!]*, !dbg (!\d+)")
_DATA = re.compile(rb"@_ZNK7ferrule6detail4ViewI\w*(?:4data|5begin)Ev\(|@llvm\.mem.*, i64 %")


def note(plain: bytes) -> bytes:
    """A first line for the optimised text, from what Clang emitted."""
    file_of, places = preparing.file_finder(plain), dict(_PLACE.findall(plain))
    found = b""
    for function in preparing.reached(plain):
        file = file_of(function)
        # Clang also takes steps to initialise a local array, and where a `for` walks a range.
        arrays = re.findall(rb"(%\w+) = (?:alloca|getelementptr)", function)
        ranges = {places.get(at, at) for at in _AT_END.findall(function)}
        steps = (each for each in _STEP.findall(function) if places.get(each[2]) not in ranges)
        moves = any(base not in arrays or not by.isdigit() for base, by, _ in steps)
        if moves and jobs.MIRROR.encode() in file:
            return MOVES
        if (moves or _DATA.search(function)) and b"include/ferrule/" not in file:
            found = LENDS
    return found
