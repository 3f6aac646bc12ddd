"""Refuses device code from which nvcc would drop a call.

A kernel may call any `constexpr` function. Where that needs one of the host's, nvcc says nothing,
calls address zero instead, and optimises away all that leads there: a kernel with a `std::vector`
does nothing at all. Its output for debugging still has the calls.
"""

import re

from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._native.cuda import UNKNOWN_ARCHITECTURE, architectures

_FUNCTION = re.compile(r"^(?=(?:\.\w+ +)?\.(?:func|entry)\b)", re.MULTILINE)
_NAME = re.compile(r"(\w+)\s*\(?\n")
_NULL_CALL = re.compile(r"mov\.[ub]64\s+(%rd\d+), 0;[^{$]*\{ // callseq[^}]*call[^;]*\s\1,")
_LINE = re.compile(r"\.loc\s+(\d+) (\d+)")
_FILE = re.compile(r'\.file\s+(\d+) "(.*?)"')
_HARMLESS = re.compile(r"_ZN?K?(3cub|6thrust|4cuda|18cooperative_groups)")  # CUDA's own libraries.
_ARCHITECTURE = re.compile(
    r"--?(arch|code|gen[\w-]*code|gpu-\w+)\b|(arch|code)=|sm_|compute_|native$|all$|all-major$"
)
_NUMBER = re.compile(r"\barch(?:itecture)?[= ](?:sm|compute)_(\d+[af]?)")


def check(job: jobs.Job) -> None:
    """`job` is one that nvcc has built. Raises `CompileError`."""
    given = job.options.nvcc_flags
    flags = [flag for flag in given if not _ARCHITECTURE.match(flag)]
    job = job.with_options(nvcc_flags=(*flags, "-Xptxas=-O0"))  # It optimises no debugging code.
    numbers = dict.fromkeys(_NUMBER.findall(" ".join(given)) or architectures())
    try:
        products = [jobs.debug_ptx(job.plus(f"-arch=compute_{number}")) for number in numbers]
    except CompileError as error:
        if not UNKNOWN_ARCHITECTURE.search(error.log):
            raise
        products = []  # The GPU is newer than nvcc, so the build was for the default too.
    for product in products or [jobs.debug_ptx(job)]:
        _check_ptx(job, product.path.read_text(errors="replace"))


def _check_ptx(job: jobs.Job, ptx: str) -> None:
    for function in _FUNCTION.split(ptx)[1:]:
        call, name = _NULL_CALL.search(function), _NAME.search(function)
        if call and name and not _HARMLESS.match(name[1]):
            file, line = _LINE.findall(function, 0, call.start())[-1]
            path = dict(_FILE.findall(ptx))[file]
            place = jobs.unmirrored(path[max(path.find(jobs.MIRROR), 0) :])
            raise CompileError(
                f"{job.origin}: device code in {job.label} reaches {place}:{line}, where a "
                "constexpr function calls one that only the host has, and nvcc would leave that "
                "out; mark your own function FERRULE_INLINE, and for a container take a local "
                "array or a Scratch"
            )
