"""What would be unsafe in a kernel, if it were built as it is written."""

from typing import NamedTuple

from ferrule import _compiler
from ferrule._build import jobs
from ferrule._native import checked, compiled, pointers, reading
from ferrule._native.request import request_for
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import general
from ferrule._signature.model import Role
from ferrule._source import Source


class Hazards(NamedTuple):
    in_turn: str = ""  # Why the points of its Index must take turns.
    alone: str = ""  # Why all invocations must, and those of other calls too.
    needs_checks: bool = False  # Only the compiler can make them.
    error: str = ""  # With the remedy. Without one, a library's pointers alone go unchecked.


def of(source: Source, kernel: Instance, platform: str) -> Hazards:
    if not checked.is_safe(source):
        return Hazards()
    op = kernel.signature
    request = request_for(kernel, kernel, general(op), platform)
    request.general = True
    try:
        found = compiled.run(_compiler.survey, source, kernel, request, platform)
        in_turn, alone, pointer = found.among_points, found.alone, found.pointer
        error = _on_cuda(found, op.name, op.file) if platform != "cpu" else ""
    except compiled.Refused as refused:
        shares = bool(op.grid) and any(each.role in (Role.OUT, Role.INOUT) for each in op.arrays)
        in_turn = f"{refused}, so its writes are not known" * shares
        alone = pointer = error = ""
        if refused.error:
            return Hazards(in_turn)
    llvm = reading.read(source, kernel, platform, intrinsics=True).path.read_bytes()
    strays = pointer is not None and llvm.startswith((pointers.MOVES, pointers.LENDS))
    if strays and llvm.startswith(pointers.MOVES):
        error = error or (
            f"{pointer or op.file}: {op.name} would not notice that a pointer is out of range; "
            "index the view or the array itself"
        )
    return Hazards(jobs.unmirrored(in_turn), alone, strays or bool(error), jobs.unmirrored(error))


def _on_cuda(found: _compiler.Hazards, name: str, file: str) -> str:
    if found.team_race is not None:
        return (
            f"{found.team_race or file}: the threads of {name}'s Team would race, as a lambda "
            "changes a captured local or an element that another step may touch; use team.sum, a "
            "Sum or a tile with an element for each step"
        )
    return found.undefined and (
        f"{file}: on CUDA {name} would not notice that {found.undefined}; rule that out with a "
        "require just ahead of it"
    )
