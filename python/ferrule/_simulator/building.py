"""Builds a CUDA translation unit into a library that runs on the simulator.

In a simulated build host and device code are one compilation. It defines `FERRULE_CUDASIM`,
`__CUDACC__` and `__CUDA_ARCH__`, but not `__NVCC__`; `ferrule::cudasim::on_device()` tells at run
time where code is.
"""

import dataclasses
import functools
import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ferrule._build import diagnostics, jobs, toolchain
from ferrule._build.flags import matching
from ferrule._build.options import BuildOptions
from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._simulator import lacks, native
from ferrule._simulator.rewriting import Rewritten, rewrite
from ferrule._simulator.tokens import LINE_MARKER

HANDLER_PREFIX = "ferrule_cudasim_handler_"

_FLAGS = (
    "-w",
    # CUDA code reinterprets pointers freely, and `__fmul_rn` and its kin must round once each.
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-optimize-sibling-calls",
    # A large frame must touch the end of its stack, and not step over it.
    "-fstack-clash-protection",
    *(f"-Wl,--wrap={name}" for name in ("__assert_fail", "abort")),
)
_DIVERTED = ("memcpy", "memmove", "memset", "memcmp")
_OBSERVED_FLAGS = (
    "-gdwarf-4",
    "-g1",
    *(f"-fno-builtin-{name}" for name in _DIVERTED),
    *(f"-Wl,--wrap={name}" for name in (*_DIVERTED, "malloc", "_Znwm", "_Znam")),
)
# A kernel is known by the function that calls the runtime, which must stay in one piece.
_KERNEL_FLAGS = {
    "gcc": ("-DFERRULE_CUDASIM_KERNEL=__attribute__((noipa))", "-fno-reorder-blocks-and-partition"),
    "clang": ("-DFERRULE_CUDASIM_KERNEL=__attribute__((noinline))",),
}
# ThreadSanitizer's instrumentation, with the simulator as its runtime.
_HOOK_FLAGS = {
    "gcc": (
        "--param=tsan-distinguish-volatile=1",
        "--param=tsan-instrument-func-entry-exit=0",
        # It would add reads that the source does not make.
        "-fno-tree-loop-im",
        "-nodefaultlibs",
    ),
    "clang": (
        *("-mllvm", "-tsan-distinguish-volatile"),
        *("-mllvm", "-tsan-instrument-read-before-write"),
        *("-mllvm", "-tsan-instrument-func-entry-exit=0"),
        "-fno-sanitize-link-runtime",
    ),
}
_GCC_LIBRARIES = ("stdc++", "m", "gcc_s", "gcc", "pthread", "c")
_STOOD_IN_FOR = ("cuda", "cudart", "cudart_static")
_EARLY = "-[DU]|-include|-imacros|-isystem"  # The flags for the preprocessor.


@dataclasses.dataclass(frozen=True)
class Library:
    path: Path
    handlers: dict[str, list[str]]
    """Its XLA handlers, and the names that each uses. `HANDLER_PREFIX` leads their pointers."""
    per_thread_stream: bool


def build(job: jobs.Job, *, instrumented: bool = False, optimise: str = "-O2") -> Library:
    """Builds `job`, whatever its target, through the cache. Observing instruments it too."""
    observed = instrumented or native.is_observing
    lacks.refuse_libraries(job.options.libraries, job.origin or job.label)
    users: list[str] = []
    try:
        source = _preprocess(job, observed)
        users = source.files
        product = jobs.build_library(_compile_job(job, source, observed, optimise))
    except CompileError as error:
        raise _reworded(error, job, users) from None
    native.runtime()
    return Library(product.path, source.handlers, _has_per_thread_stream(job.options))


def _reworded(error: CompileError, job: jobs.Job, users: Sequence[str]) -> CompileError:
    if not error.log:
        return error
    own = {job.origin, *map(jobs.unmirrored, job.files), *filter(os.path.isabs, users)}
    return lacks.explain(error.log) or CompileError(
        diagnostics.summarise(error.log, job.origin or job.label, own), error.log
    )


def _has_per_thread_stream(options: BuildOptions) -> bool:
    given = " ".join([*options.nvcc_flags, *(name for name, _ in options.defines)])
    return bool(re.search(r"-default-stream[ =]per-thread|CUDA_API_PER_THREAD_DEFAULT", given))


@functools.cache
def _rewriter_version() -> int:
    return zlib.crc32(
        b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    )


def _rewritten(output: bytes) -> bytes:
    text = LINE_MARKER.sub(
        lambda marker: jobs.unmirrored(marker[0]) if "%" not in marker[0] else marker[0],
        output.decode(errors="surrogateescape"),
    )
    lacks.refuse_headers(text)
    return zlib.compress(json.dumps(dataclasses.asdict(rewrite(text))).encode(), 1)


def _preprocess(job: jobs.Job, observed: bool) -> Rewritten:
    # Of nvcc's flags, only those that change what the source says mean anything here.
    flags = (*job.options.cxx_flags, *matching(job.options.nvcc_flags, _EARLY))
    reading = dataclasses.replace(
        job,
        text=f"#include <cuda_runtime.h>\n{job.text}",
        target="cpu",
        options=dataclasses.replace(job.options, cxx_flags=flags, nvcc_flags=()),
        flags=[
            f"-I{include_dir() / 'ferrule' / 'cudasim' / 'cuda'}",
            "-U_FORTIFY_SOURCE",
            *(["-DFERRULE_CUDASIM_OBSERVED"] if observed else []),
            *job.flags,
        ],
    )
    stored = jobs.preprocess(reading, _rewritten, _rewriter_version())
    return Rewritten(**json.loads(zlib.decompress(stored)))


def _exports(source: Rewritten) -> Iterator[str]:
    yield '\n#line 1 "<handlers>"\n'
    for name in source.handlers:
        yield (
            f'extern "C" XLA_FFI_Handler {name};\n'
            'extern "C" __attribute__((visibility("default"))) '
            f"XLA_FFI_Handler* const {HANDLER_PREFIX}{name} = {name};\n"
        )


def _compile_job(job: jobs.Job, source: Rewritten, observed: bool, optimise: str) -> jobs.Job:
    options = job.options
    family = toolchain.host_compiler(options.cxx_flags).family
    flags = [
        *matching(job.flags, f"(?!{_EARLY})"),
        *_FLAGS,
        *_KERNEL_FLAGS[family],
        "-O1" if observed else optimise,
    ]
    libraries = [name for name in options.libraries if name not in _STOOD_IN_FOR]
    libraries.append(native.runtime_path())
    if observed:
        flags += _OBSERVED_FLAGS
    if observed or source.has_volatile:
        flags += ["-fsanitize=thread", *_HOOK_FLAGS[family]]
        libraries += _GCC_LIBRARIES if family == "gcc" else ()
    linking = BuildOptions(
        libraries=tuple(libraries),
        library_dirs=options.library_dirs,
        linked=options.linked,
        cxx_flags=matching(options.cxx_flags, f"(?!{_EARLY})"),
    )
    text = source.text + "".join(_exports(source))
    return jobs.Job(text, job.label, linking, flags=flags, origin=job.origin)
