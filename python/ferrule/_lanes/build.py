"""Builds a kernel's twin, and remembers if the compiler refuses it."""

import re
from collections.abc import Callable
from pathlib import Path

from ferrule._build import cache, jobs, toolchain
from ferrule._errors import CompileError
from ferrule._lanes.plan import Plan
from ferrule._paths import include_dir
from ferrule._source import Source

HEADER = "lanes/launch.h"
RUN = "lanes::Launch<Gang>::run"

_GCC_FLAGS = (
    # GCC otherwise copies a struct of more than two registers through memory, in pieces.
    "--param=sra-max-scalarization-size-Ospeed=4096",
)

_DEFINE = re.compile(r"^\s*#\s*define\s+(?!FERRULE_|defined\b)([A-Za-z]\w*)", re.MULTILINE)
_ERROR = re.compile(r":\d+: error: (?:static.assert\w* failed(?:: |.*?\"))?(.*?)\"?$", re.MULTILINE)


def prologue(plan: Plan) -> str:
    """It comes before the user's source, out of reach of the user's macros."""
    switches = {"EARLY_MASKS": plan.early_masks, "TEAMS_OF_ONE": plan.teams_of_one}
    defined = "".join(f"#define FERRULE_{name}\n" for name, is_on in switches.items() if is_on)
    return (
        f"#define FERRULE_LANE_BYTES {plan.register}\n"
        f"#define FERRULE_GANG {plan.gang}\n"
        f"#define FERRULE_STAGED {sum(1 << slot for slot in plan.staged)}u\n"
        f"{defined}"
        # The sine of a uniform value is then arithmetic, which GCC hoists where it leaves a call.
        "#define FERRULE_NO_LIBMVEC\n"
        f"#include <ferrule/{HEADER}>"
    )


def twins(plan: Plan, source: Source) -> str:
    """What follows the user's source. Its macros have been expanded, and must not be again."""
    given = (f"#define {name}" for name, _ in source.options.defines)
    texts = (*given, *(text for _, text in source.unit.snapshot.texts))
    macros = {name for text in texts for name in _DEFINE.findall(text)}
    return "".join(f"#undef {name}\n" for name in sorted(macros)) + plan.twins


def gang(plan: Plan, function: str) -> str:
    """The struct `Gang`. `function` is the kernel, qualified and with its template arguments."""
    name = re.sub(r"^(::\w+)*(?=::)", "", function)
    return f"struct Gang : Op {{\n  FERRULE_LANES_TWIN({plan.namespace}{name})\n}};\n"


def flags(source: Source) -> tuple[str, ...]:
    is_gcc = toolchain.host_compiler(source.options.cxx_flags).family == "gcc"
    return _GCC_FLAGS if is_gcc else ()


def attempt(job: jobs.Job, build: Callable[[], cache.Product]) -> cache.Product | str:
    """What `build` makes of `job`, or else the compiler's complaint."""
    compiler = toolchain.host_compiler(job.options.cxx_flags)
    identity = (job.text, job.files, repr(job.options), job.flags, compiler.version)
    made: list[cache.Product] = []

    def make(work: Path) -> cache.Made:
        complaint = ""
        try:
            made.append(build())
        except CompileError as error:
            # A compiler that was killed, or a full disk, says nothing about the kernel.
            if not (found := _ERROR.search(error.log)) and "internal compiler" not in error.log:
                raise
            complaint = found[1] if found else "internal compiler error"
        (work / "outcome.txt").write_text(complaint)
        headers = map(str, (include_dir() / "ferrule").rglob("*.h"))
        return cache.Made(work / "outcome.txt", "", [*compiler.programs, *headers])

    complaint = cache.fetch(cache.digest_of("lanes", identity), job.label, make).path.read_text()
    return complaint or (made[0] if made else build())
