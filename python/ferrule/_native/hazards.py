"""What would be unsafe in a kernel, if it were built as it is written."""

from typing import NamedTuple

from ferrule import _compiler
from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._native import checked, compiled, pointers, reading
from ferrule._native.request import request_for
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import general
from ferrule._signature.model import Role
from ferrule._source import Source


class Hazards(NamedTuple):
    in_turn: str = ""  # Why the points of its Index must take turns.
    is_unchecked: bool = False  # It needs a check that only the compiler makes.
    error: str = ""  # For when the compiler cannot take it either.


def of(source: Source, kernel: Instance, platform: str) -> Hazards:
    if not checked.is_safe(source):
        return Hazards()
    signature = kernel.signature
    request = request_for(kernel, kernel, general(signature), platform)
    request.general = True
    try:
        found = compiled.run(_compiler.survey, source, kernel, request, platform)
    except compiled.Refused as refused:
        writes = any(array.role in (Role.OUT, Role.INOUT) for array in signature.arrays)
        return Hazards(f"{refused}, so its writes are not known" * (bool(signature.grid) and writes))
    llvm = reading.read(source, kernel, platform, intrinsics=True).path.read_bytes()
    strays = found.pointer is not None and llvm.startswith((pointers.MOVES, pointers.LENDS))
    error = ""
    if platform != "cpu" and found.team_race is not None:
        error = (
            f"{found.team_race or signature.file}: the threads of {signature.name}'s Team would "
            "race, as a lambda changes a captured local or an element that another step may "
            "touch; use team.sum, a Sum or a tile with an element for each step"
        )
    elif strays and llvm.startswith(pointers.MOVES):
        error = (
            f"{found.pointer or signature.file}: {signature.name} would not notice that a pointer "
            "is out of range; index the view or the array itself"
        )
    elif platform != "cpu" and found.undefined:
        error = (
            f"{signature.file}: on CUDA {signature.name} would not notice that {found.undefined}; "
            "rule that out with a require just ahead of it"
        )
    return Hazards(jobs.unmirrored(found.among_points), strays or bool(error), error)


def refuse(hazards: Hazards, refused: compiled.Refused) -> None:
    if hazards.error:
        raise CompileError(
            jobs.unmirrored(
                f"{hazards.error}, or load with safe=False if it cannot happen. The compiler "
                f"would see to it, but {refused}"
            )
        )
