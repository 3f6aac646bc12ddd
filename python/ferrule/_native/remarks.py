"""Asks the compiler which loops of a plain build it vectorised, in terms of the user's code."""

import os
import re
from dataclasses import dataclass, replace

from ferrule._build import jobs, toolchain
from ferrule._paths import include_dir

_FLAGS = {
    "gcc": ("-fopt-info-vec-optimized-missed",),
    "clang": ("-Rpass=loop-vectorize", "-Rpass-analysis=loop-vectorize", "-gline-tables-only"),
}
_REMARK = re.compile(r"^(.+?):(\d+):\d+: (?:optimized|missed|remark): +(.*?)\.?(?: \[-R.*)?$", re.M)
_VECTORISED = re.compile(r"loop vectorized|vectorized loop")
_CAUSE = re.compile(r"(?:loop )?not vectorized: ([^:=]*[^:= ])")
_OWN_LOOPS = {
    "launch.h": "the loop over invocations",
    "team.h": "the loops of `Team.for_each`",
    "reduce.h": "the loops of reductions",
}
_PLAINER = {
    "control flow in loop": "it holds a loop, or a branch that must stay one",
    "number of iterations cannot be computed": "it exits on data",
    "could not determine number of loop iterations": "it exits on data",
    "multiple nested loops": "it holds other loops",
    "unsupported outerloop form": "it holds another loop",
    "unsupported use in stmt": "a value is carried from one step to the next",
    "no vectype for stmt": "an access or a value has no vector form",
    "not suitable for gather load": "it reads scattered elements",
}


@dataclass(frozen=True)
class Remark:
    loop: str
    vectorised: bool
    cause: str = ""

    def __str__(self) -> str:
        verdict = "vectorised" if self.vectorised else "not vectorised"
        return f"{self.loop}: {verdict}" + (f", as {self.cause}" if self.cause else "")


def remarks(job: jobs.Job, has_team: bool) -> list[Remark]:
    """One for each loop that is left after unrolling. Any vector form of a loop counts."""
    family = toolchain.host_compiler(job.options.cxx_flags).family
    log = jobs.build_library(replace(job, flags=(*job.flags, *_FLAGS[family]))).log
    found: dict[str, Remark] = {}
    loop = ""
    for file, line, text in _REMARK.findall(log):
        vectorised, cause = _VECTORISED.match(text), _CAUSE.match(text)
        # GCC names a loop and then, at any line inside it, the cause. Clang names the cause alone.
        if vectorised or "couldn't vectorize loop" in text or (cause and family == "clang"):
            loop = _loop_at(file, line)
        known = found.get(loop)
        if loop and vectorised:
            found[loop] = Remark(loop, True)
        elif loop and not (known and (known.vectorised or known.cause)):
            found[loop] = Remark(loop, False, _in_plain_words(cause[1]) if cause else "")
    if not has_team:  # Then they only add up the lanes of a Sum, and hold none of the user's code.
        found.pop(_OWN_LOOPS["reduce.h"], None)
    return list(found.values())


def _loop_at(file: str, line: str) -> str:
    if os.path.abspath(file).startswith(os.path.join(include_dir(), "")):
        return _OWN_LOOPS.get(os.path.basename(file), "")
    is_glue = os.path.basename(file).startswith("ferrule-generated")
    return "" if is_glue else f"the loop at {file}:{line}"


def _in_plain_words(cause: str) -> str:
    plainer = (words for start, words in _PLAINER.items() if cause.startswith(start))
    return next(plainer, f'the compiler says "{cause}"')
