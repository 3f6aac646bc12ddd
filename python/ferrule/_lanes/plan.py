"""Decides whether an instance of a kernel runs by lanes, and writes the glue if it does."""

import json
import math
import os
import re
from dataclasses import dataclass, replace

from ferrule._build import jobs
from ferrule._lanes.cost import Obstacle
from ferrule._lanes.parser import Program
from ferrule._lanes.state import SHORT, Kind, Known, Shape, Spread, Variable
from ferrule._lanes.tree import Unsupported
from ferrule._lanes.twin import Family, Twin
from ferrule._programs import tuning as tunings
from ferrule._programs.instance import Instance, dtype_of
from ferrule._programs.tuning import Tuning
from ferrule._runtime import Stride
from ferrule._signature.dims import Dim, evaluate, names_in
from ferrule._signature.model import (
    ArrayParam,
    IndexParam,
    Param,
    Role,
    Signature,
    StaticParam,
    TeamParam,
)
from ferrule._source import Source, expansion
from ferrule._source.tokens import Token, Tokens, tokenise

# The preprocessor says how wide the registers are, under the user's flags.
_WIDTH = """
#if defined(__AVX512F__) && defined(__AVX512DQ__)
ferrule_lane_bytes 64
#elif defined(__AVX2__)
ferrule_lane_bytes 32
#else
ferrule_lane_bytes 16
#endif
"""
_VERSION = 1  # Of what `_keep` returns, which is cached.
_NARROW_ROW = 8
_REDUCTION_LANES = 32  # The partial results of a Team, which its gang must divide.
# Brief invocations are not worth a thread in smaller numbers. Kept together, each also stays in the
# same part of the vectorised loop, whose scalar tail may round a sine differently.
_BRIEF_GRAIN = 1024
FEWEST = 4  # With fewer invocations side by side, `lanes::Launch` runs the plain loop.


@dataclass(frozen=True)
class Plan:
    reason: str  # It completes "by lanes, because ..." or "not by lanes, because ...".
    gang: int = 0  # The number of lanes; none for the plain loop.
    grain: int = 1  # The number of invocations that run together.
    register: int = 0  # In bytes.
    twins: str = ""
    namespace: str = ""  # Where the kernel's twin is.
    exits: bool = True  # Whether a loop exits on data.


def choose(source: Source, instance: Instance, tuning: Tuning) -> Plan:
    setting = os.environ.get("FERRULE_LANES", "")
    if setting not in ("", "0", "1", "always"):
        raise ValueError(f"FERRULE_LANES must be 0, 1 or always, got {setting!r}")
    if setting == "0":
        return Plan("FERRULE_LANES is 0")
    always = setting == "always"
    # The text that was read with the source is enough to rule lanes out, at no compiler's cost.
    if source.language == "c++" and not always:
        rough = tokenise([expansion.Piece(source.name, 1, source.expanded)])
        if not (plan := _plan(rough, 16, instance, tuning, always)).gang:
            return replace(plan, reason="")
    return exact(source, instance, tuning, always)


def exact(source: Source, instance: Instance, tuning: Tuning, always: bool = False) -> Plan:
    """From the text as the CPU's compiler sees it, which also has the user's lines."""
    job = source.job(epilogue=_WIDTH, label=instance.signature.name)
    register, kept = json.loads(jobs.preprocess(job, _keep, 100 * _VERSION + expansion.VERSION))
    tokens = tokenise(expansion.load(kept.encode()).pieces)
    return _plan(tokens, register, instance, tuning, always)


def _keep(output: bytes) -> bytes:
    register = int(re.findall(rb"ferrule_lane_bytes (\d+)", output)[-1])
    return json.dumps([register, expansion.keep(output).decode()]).encode()


def _plan(tokens: Tokens, register: int, instance: Instance, tuning: Tuning, always: bool) -> Plan:
    signature = instance.signature
    start = Token(signature.name, signature.file, signature.line, False)
    try:
        kinds = [_kind(instance, tuning, param, start) for param in signature.params]
        program = Program(
            tokens, {k: v for k, v in instance.arguments.items() if not isinstance(v, str)}
        )
        function = program.kernel(signature, start)
        if len(function.parameters) != len(kinds):
            raise Unsupported("lanes cannot read its parameters", start)
        for local, param in zip(function.parameters, signature.params, strict=True):
            written = isinstance(param, ArrayParam) and param.role is not Role.IN
            local.const = (local.const or local.reference) and not written
            local.reference |= written
            local.type = "auto" if isinstance(param, ArrayParam | IndexParam) else local.type
        twin = Twin(Family(), function, kinds, _has_team(signature))
        twin.settle()
        if not twin.is_alone:
            twin.check_independent()
    except Unsupported as refusal:
        return Plan(str(refusal))
    except RecursionError:
        return Plan(f"it is nested too deeply at {start.place}")
    except (LookupError, ValueError, StopIteration, AssertionError) as error:
        # Code that `if constexpr` discards, or that will not compile, may be anything.
        return Plan(f"lanes cannot read the kernel at {start.place} ({error!r})")
    wins, reason = twin.cost.verdict(tuning.large or tuning != tunings.general(signature))
    width = _fixed(signature.grid[-1:], tuning)
    if twin.is_alone:
        wins, reason = twin.team_cost.verdict(large=False)
        reason = reason if wins else "its `Team` has the vector lanes"
    elif wins and width and width[0] < _NARROW_ROW:
        wins, reason = False, f"the last axis of its Index has only {width[0]} points"
    if not (wins or always):
        return Plan(reason, grain=_BRIEF_GRAIN if twin.cost.is_brief() and not twin.is_alone else 1)
    doubles = any(dtype_of(array) in ("float64", "complex128") for array in signature.arrays)
    gang = twin.cost.registers(roomy=register == 64) * register // (8 if doubles else 4)
    gang = min(gang, _REDUCTION_LANES) if twin.is_alone else gang
    plan = Plan(
        reason,
        gang,
        1 if twin.is_alone else gang,
        register,
        "".join(program.records.values()) + twin.text(set()),
        twin.path,
        Obstacle.EXIT in twin.cost.obstacles | twin.team_cost.obstacles,
    )
    return plan if wins else replace(plan, reason="FERRULE_LANES is always")


def _fixed(dims: tuple[Dim, ...], tuning: Tuning) -> list[int] | None:
    sizes = dict(tuning.sizes)
    known = all(name in sizes for dim in dims for name in names_in(dim))
    return [evaluate(dim, sizes) for dim in dims] if known else None


def _kind(instance: Instance, tuning: Tuning, param: Param, start: Token) -> Kind:
    signature = instance.signature
    team = _has_team(signature)
    if isinstance(param, StaticParam):
        return Kind()
    if isinstance(param, IndexParam):
        return Kind(Spread.UNIFORM if team else Spread.RAMP, Shape.POINT, len(param.dims))
    if not isinstance(param, ArrayParam):
        return Kind(shape=Shape.TEAM)
    if param.role is Role.SCRATCH and not team:
        raise Unsupported(f"each lane would need its own Scratch `{param.name}`", start)
    shared = (
        team or signature.grid or tuning.strides[signature.arrays.index(param)] is Stride.SHARED
    )
    spread = Spread.UNIFORM if shared else Spread.VARYING
    writable = param.role not in (Role.IN, Role.SUM)
    if param.dims or param.role is Role.SUM:
        shape = Shape.SUM if param.role is Role.SUM else Shape.VIEW
        memory = Variable(None, Kind(), param.name, modified=True) if writable else None
        fixed = _fixed(param.dims, tuning)
        size = (
            Known.NO if fixed is None else Known.SMALL if math.prod(fixed) <= SHORT else Known.LARGE
        )
        return Kind(spread, shape, len(param.dims), size, memory)
    if writable and signature.grid:
        raise Unsupported(f"all points of its Index share the scalar `{param.name}`", start)
    return Kind(Spread.VARYING if writable else spread)


def _has_team(signature: Signature) -> bool:
    return any(isinstance(param, TeamParam) for param in signature.params)
