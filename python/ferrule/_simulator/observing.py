"""What `ferrule.check` uses to see into simulated CUDA code.

A process that observes never stops, so it should be a child. With a fork: call `prepare(target)`
in the parent, and `instrumented(target)` in the child, which uses neither JAX nor a compiler. With
a fresh process: call `start()` before anything is built. Then run the calls, and collect
`take_findings()` after each.

While it observes, the simulator moves each call's buffers to addresses that no other call has,
with wide gaps around them, and copies only the results back. So a handler never touches the
caller's operands or guard pages, and bytes of a result that it leaves unwritten keep their value.
A stream or pointer that a handler keeps shows from its second call on: run each call twice.
"""

import dataclasses
import functools
import os
import re
import shutil
from pathlib import Path

from ferrule._build import jobs, process, toolchain
from ferrule._paths import include_dir
from ferrule._simulator import building, lacks, native, registry

UNCHECKED = "unchecked"  # The kind of a record that says what could not be examined.


@dataclasses.dataclass(frozen=True)
class Observation:
    """One thing that the simulator saw."""

    kind: str  # of `ferrule.check`'s findings, or `UNCHECKED`
    target: str
    operand: int | None
    result: int | None
    location: str | None  # `file:line` in the user's source
    seen: str  # what happened, as a clause with no full stop

    @property
    def is_hint(self) -> bool:
        """A read of an unwritten result is a fault only if the function's results show it."""
        is_plain_read = self.seen.endswith("which nothing has written")
        return self.kind == "output-read" and self.result is not None and is_plain_read

    def __str__(self) -> str:
        place = f"At {self.location}" if self.location else "On the simulator"
        return f"{place}, {self.seen}."


_FIELDS = 11  # Of each record of src/cudasim/findings.h.
_prepared: dict[Path, building.Library] = {}  # By the plain build.


def prepare(target: str) -> registry.Source:
    """Makes the instrumented build of a target, but does not load it. May raise `CompileError`."""
    source = registry.sources[target]
    if (key := source.built.path) not in _prepared:
        _prepared[key] = building.build(*source.units, instrumented=True)
    return source._replace(built=_prepared[key])


def instrumented(target: str) -> tuple[int, int]:
    """Starts observing, and gives a target's instantiate (or 0) and execute stages.

    The addresses are those that JAX was given, which from now on lead to the instrumented build.
    """
    source = prepare(target)
    start()
    return registry.connect(target, source)


def start() -> None:
    """Starts observing. Every simulated library that this process builds then is instrumented."""
    native.runtime().ferrule_cudasim_observe()
    native.is_observing = True


def take_findings() -> list[Observation]:
    """What was seen since the last time, with repeats left out."""
    if not native.is_observing:
        return []
    fields = list(map(os.fsdecode, iter(native.runtime().ferrule_cudasim_take_field, None)))
    records = (fields[start : start + _FIELDS] for start in range(0, len(fields), _FIELDS))
    return list(dict.fromkeys(map(_observation, records)))


def _observation(record: list[str]) -> Observation:
    kind, target, *indices = record[:4]
    place, other, seen = _locate(*record[4:7]), _locate(*record[7:10]), record[10]
    operand, result = (int(index) if index != "-1" else None for index in indices)
    seen += f" (at {other})" if other else ""
    return Observation(kind, target, operand, result, place, seen)


def _locate(library: str, offsets: str, fallback: str) -> str | None:
    """`file:line` of the first offset, or innermost frame, that is not in a library's header."""
    found = _lines(library, offsets) if offsets else []
    return next(filter(_is_users, found), fallback.removesuffix(": ") or None)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = (str(include_dir()), *toolchain.host_compiler().include_dirs)
    return tuple(os.path.normpath(folder) + os.sep for folder in folders)


def _is_users(location: str) -> bool:
    return not (
        os.path.normpath(location).startswith(_library_folders())
        or lacks.is_scaffolding(location)
        or os.path.basename(location).startswith("ferrule-generated")
    )


@functools.cache
def _lines(library: str, offsets: str) -> list[str]:
    program = shutil.which("addr2line") or "llvm-addr2line"
    output = process.output_of(program, "-i", "-e", library, *map(hex, map(int, offsets.split())))
    places = re.findall(r"^[^?].*:[1-9]\d*", output, re.MULTILINE)
    # Source from a string has a relative name, which comes back below the build's work folder.
    return [re.sub(f".*/(?={jobs.INLINE}:)", "", place) for place in places]
