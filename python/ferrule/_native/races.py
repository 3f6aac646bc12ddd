"""Keeps races out of a kernel that is built as it is written."""

from ferrule import _compiler
from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._native import checked, compiled
from ferrule._native.request import request_for
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import general
from ferrule._signature.model import Role
from ferrule._source import Source


def why_in_turn(source: Source, kernel: Instance, platform: str) -> str:
    """Why the points of its Index must take turns, or "". Refuses a Team that would race."""
    signature = kernel.signature
    shares = signature.grid and any(p.role in (Role.OUT, Role.INOUT) for p in signature.arrays)
    has_block = platform != "cpu" and signature.has_team
    if not checked.is_safe(source) or not (shares or has_block):
        return ""
    request = request_for(kernel, kernel, general(signature), platform)
    try:
        races = compiled.run(_compiler.survey, source, kernel, request, platform)
    except compiled.Refused as refused:
        return f"{refused}, so its writes are not known" if shares else ""
    if has_block and races.in_team:
        raise CompileError(
            f"{jobs.unmirrored(races.team_place) or signature.file}: the threads of "
            f"{signature.name}'s Team would race, as a lambda changes a captured local or an "
            "element that another step may touch; use team.sum, a Sum or a tile with an element "
            "for each step, or load with safe=False if they never meet"
        )
    return jobs.unmirrored(races.among_points)
