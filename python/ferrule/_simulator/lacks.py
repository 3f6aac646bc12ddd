"""Names what the simulator lacks, where a source asks for it."""

import itertools
import os
import re
from collections.abc import Iterable

from ferrule._errors import CompileError
from ferrule._simulator.tokens import LINE_MARKER

# Their headers' paths and their files' names start with these, but for case.
_LIBRARIES = "cuFFT cuBLAS cuRAND cuSOLVER cuSPARSE cuDNN cuTENSOR NCCL NVRTC VkFFT"
# By the path after `#include`.
_PARTS = {f"(?i){name}": name for name in _LIBRARIES.split()} | {
    r"cub/": "this part of CUB",
    r"thrust/": "Thrust",
    r"cutlass/|cute/": "CUTLASS",
    r"cooperative_groups": "cooperative groups",
    r"nvtx3/|nvToolsExt": "NVTX",
    r"mma\.h": "tensor cores (WMMA)",
    r"cuda_fp[468]\.h": "floats narrower than 16 bits",
    r"cuda_awbarrier": "asynchronous barriers",
    r"cuda/(?:std/)?[a-z_]+$": "libcu++",
}
_MISSING_HEADER = re.compile(r"^(.*?:\d+):\d+: fatal error: '?(.+?)(?:: No such|' file not)", re.M)
_UNDECLARED = re.compile(
    r"error: .*(not (been )?declared|undeclared|not name a|unknown type|not a member|no \w+ named"
    r"|no arguments to|namespace.name)"
)


def message(feature: str) -> str:
    return (
        f"the CUDA simulator lacks {feature}; test this code on a GPU, or give the simulator "
        "another way under #ifdef FERRULE_CUDASIM"
    )


def is_scaffolding(file: str) -> bool:
    """Whether `file` is one of the simulator's or XLA's own headers."""
    return "/ferrule/cudasim/" in file or "/xla/ffi/api/" in file


def part_of(name: str) -> str | None:
    return next((part for pattern, part in _PARTS.items() if re.match(pattern, name)), None)


def refuse_libraries(libraries: Iterable[str], label: str) -> None:
    for library in libraries:
        if part := part_of(os.path.basename(library).removeprefix("lib")):
            raise CompileError(f"{label}: {message(f'{part} ({library}, in libraries)')}")


def _installed_part(path: str) -> str | None:
    """The part that a header of the CUDA toolkit belongs to."""
    found = re.search(r".*/include/(?:cccl/)?(.*)", path)
    return part_of(found[1]) if found and not is_scaffolding(path) else None


def refuse_headers(text: str) -> None:
    """Refuses the toolkit's headers, which the preprocessor finds if they are installed."""
    for includer, marker in itertools.pairwise(LINE_MARKER.finditer(text)):
        if part := _installed_part(marker[2]):
            line = int(includer[1]) + text.count("\n", includer.end(), marker.start())
            raise CompileError(f"{includer[2]}:{line}: {message(f'{part} ({marker[2]})')}")


def explain(log: str) -> CompileError | None:
    """The error for a build that failed because of something that the simulator lacks."""
    # The toolkit's own headers may have been found, and then failed.
    includers = re.findall(r"(?:included |^ +)from (.*?:\d+)[:,]", log, re.MULTILINE)
    for place in [*includers, *re.findall(r"^(/.*?:\d+):\d+: (?:fatal )?error", log, re.MULTILINE)]:
        if part := _installed_part(place.rpartition(":")[0]):
            user = next((p for p in includers if "/include/" not in p), place)
            return CompileError(f"{user}: {message(part)}", log)
    for place, header in _MISSING_HEADER.findall(log):
        if part := part_of(header):
            return CompileError(f"{place}: {message(f'{part} (<{header}>)')}", log)
        if header.startswith(("cuda", "sm_")):
            return CompileError(f"{place}: {message(f'<{header}>')}", log)
    return None


def with_hint(error: CompileError) -> CompileError:
    """The compiler's error names what is undeclared, but not that CUDA itself may declare it."""
    if not _UNDECLARED.search(str(error)):
        return error
    return CompileError(f"{error}\nIf that name is CUDA's, {message('it')}.", error.log)
