"""Decides whether an instance of a kernel runs by lanes, and writes the glue if it does."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ferrule._build import jobs
from ferrule._lanes import kernels
from ferrule._lanes.cost import Obstacle
from ferrule._lanes.parser import Program
from ferrule._lanes.tree import Unsupported
from ferrule._programs import tuning as tunings
from ferrule._programs.instance import Instance, dtype_of
from ferrule._programs.tuning import Tuning
from ferrule._signature.dims import evaluate
from ferrule._signature.model import Role, Signature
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
_STAGED_GANG = 32  # More rows than this fall out of the caches sooner, and leave threads idle.
_REDUCTION_LANES = 32  # The partial results of a Team, which its gang must divide.
# Brief invocations are not worth a thread in smaller numbers. Kept together, each also stays in the
# same part of the vectorised loop, whose scalar tail may round a sine differently.
_BRIEF_GRAIN = 1024
# Outside these limits, `lanes::Launch` runs the plain loop.
_FEWEST, _FEWEST_STAGED = 4, 8
_MOST_STAGED_BYTES = 8 << 20


@dataclass(frozen=True)
class Plan:
    reason: str  # It completes "by lanes, because ..." or "not by lanes, because ...".
    gang: int = 0  # The number of lanes; none for the plain loop.
    grain: int = 1  # The number of invocations that run together.
    register: int = 0  # In bytes.
    twins: str = ""
    namespace: str = ""  # Where the kernel's twin is.
    staged: tuple[int, ...] = ()  # The arrays whose rows are copied side by side.
    early_masks: bool = False  # Whether no loop exits on data.
    teams_of_one: bool = False  # Whether each lane runs a whole Team.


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


def refusal(
    plan: Plan, signature: Signature, sizes: Mapping[str, int], batch: Sequence[int]
) -> str:
    """Why a call of these sizes runs in the plain loop, although its library has lanes."""
    width = evaluate(signature.grid[-1], sizes) if signature.grid else math.prod(batch)
    if plan.grain > 1 and width < (_FEWEST_STAGED if plan.staged else _FEWEST):
        return f"only {width} invocations lie side by side"
    row_bytes = 0
    for array in (signature.arrays[slot] for slot in plan.staged):
        dims = array.dims[bool(signature.grid) and array.role is Role.IN :]
        bits = int(re.sub(r"\D", "", dtype_of(array)) or 8)
        row_bytes += math.prod(evaluate(dim, sizes) for dim in dims) * bits // 8
    if row_bytes * plan.gang > _MOST_STAGED_BYTES:
        return f"the rows of {plan.gang} invocations take over {_MOST_STAGED_BYTES >> 20} MiB"
    return ""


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
    large = tuning.large or tuning != tunings.general(signature)
    try:
        values = {k: v for k, v in instance.arguments.items() if not isinstance(v, str)}
        program = Program(tokens, values)
        twin, staged = kernels.translate(
            program.kernel(signature, start), signature, tuning, large or always
        )
    except Unsupported as refusal:
        return Plan(str(refusal))
    except RecursionError:
        return Plan(f"it is nested too deeply at {start.place}")
    except (LookupError, ValueError, StopIteration, AssertionError) as error:
        # Code that `if constexpr` discards, or that will not compile, may be anything.
        return Plan(f"lanes cannot read the kernel at {start.place} ({error!r})")
    wins, reason = twin.cost.verdict(large)
    width = kernels.fixed(signature.grid[-1:], tuning)
    if twin.is_alone:
        wins, reason = twin.team_cost.verdict(large=False)
        reason = reason if wins else "its `Team` has the vector lanes"
    elif wins and width and width[0] < _NARROW_ROW:
        wins, reason = False, f"the last axis of its Index has only {width[0]} points"
    if not (wins or always):
        is_brief = twin.cost.is_brief() and not signature.has_team
        return Plan(reason, grain=_BRIEF_GRAIN if is_brief else 1)
    doubles = any(dtype_of(array) in ("float64", "complex128") for array in signature.arrays)
    gang = twin.cost.registers(large) * register // (8 if doubles else 4)
    gang = min(gang, _REDUCTION_LANES if twin.is_alone else _STAGED_GANG if staged else gang)
    exits = Obstacle.EXIT in twin.cost.obstacles | twin.team_cost.obstacles
    return Plan(
        reason if wins else "FERRULE_LANES is always",
        gang,
        1 if twin.is_alone else gang,
        register,
        "".join(program.records.values()) + twin.text(set()),
        twin.path,
        tuple(slot for slot, array in enumerate(signature.arrays) if array.name in staged),
        early_masks=not exits,
        teams_of_one=twin.family.teams_of_one,
    )
