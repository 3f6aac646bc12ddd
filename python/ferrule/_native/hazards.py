"""What would be unsafe in a kernel, if it were built as it is written."""

import re
from typing import NamedTuple

from ferrule import _compiler
from ferrule._build import jobs
from ferrule._native import checked, compiled, pointers, reading
from ferrule._native.request import request_for
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import general
from ferrule._signature.model import Role
from ferrule._source import Source

_VARIABLE = re.compile(rb"\n@(?!_ZSt|_ZGV|llvm\.)\S+ = (?!private|external)[\w ]*global ")


class Hazards(NamedTuple):
    in_turn: str = ""  # Why the points of its Index must take turns.
    alone: str = ""  # Why all invocations must, and those of other calls too.
    strays: bool = False  # A pointer may be out of range or, on CUDA, recursion leave the stack.
    is_own: bool = False  # The user's code moves such pointers, and not only a library's.
    error: str = ""  # On CUDA, with the remedy.


def of(source: Source, kernel: Instance, platform: str) -> Hazards:
    if not checked.is_safe(source):
        return Hazards()
    op, found = kernel.signature, None
    request = request_for(kernel, kernel, general(op), platform)
    request.general = True
    try:
        found = compiled.run(_compiler.survey, source, kernel, request, platform)
        in_turn = jobs.unmirrored(found.among_points)
    except compiled.Refused as refused:
        shares = bool(op.grid) and any(each.role in (Role.OUT, Role.INOUT) for each in op.arrays)
        in_turn = f"{refused}, so its writes are not known" * shares
        if refused.error:
            return Hazards(in_turn)
    llvm = reading.read(source, kernel, platform, general=True).path.read_bytes()
    alone = found.alone if found else "it may change a variable" * bool(_VARIABLE.search(llvm))
    strays = not found or bool(found.pointer)
    strays &= llvm.startswith((pointers.MOVES, pointers.LENDS))
    is_own = strays and llvm.startswith(pointers.MOVES)
    error = _on_cuda(found, is_own, op.name, op.file) if found and platform != "cpu" else ""
    strays |= bool(found and found.recurses) and platform != "cpu"
    return Hazards(in_turn, alone, strays, is_own, jobs.unmirrored(error))


def _on_cuda(found: _compiler.Hazards, strays: bool, name: str, file: str) -> str:
    if found.team_race:
        return (
            f"{found.team_race}: the threads of {name}'s Team would race, as a lambda "
            "changes a captured local or an element that another step may touch; use team.sum, a "
            "Sum or a tile with an element for each step"
        )
    if strays:
        return (
            f"{found.pointer}: on CUDA {name} would not notice that a pointer is out of "
            "range; index the view or the array itself"
        )
    return found.undefined and (
        f"{file}: on CUDA {name} would not notice that {found.undefined}; rule that out with a "
        "require just ahead of it, as of an index below the length or a positive divisor"
    )
