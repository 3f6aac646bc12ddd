"""Builds a CUDA translation unit into a library that runs on the simulator.

In a simulated build host and device code are one compilation. It defines `FERRULE_CUDASIM`,
`__CUDACC__` and `__CUDA_ARCH__`, but not `__NVCC__`; `ferrule::cudasim::on_device()` tells at run
time where code is.
"""

import dataclasses
import functools
import importlib.util
import json
import os
import re
import sysconfig
import zlib
from collections.abc import Sequence
from pathlib import Path

import jax

from ferrule._build import inputs, jobs, toolchain
from ferrule._build.flags import matching
from ferrule._build.options import BuildOptions
from ferrule._errors import CompileError
from ferrule._simulator import headers, lacks, native
from ferrule._simulator.rewriting import Rewritten, rewrite
from ferrule._simulator.tokens import LINE_MARKER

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
# Nothing imports a library's Python module, so the linker drops it, with all that it would need.
_WITHOUT_MODULE = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_ORDER = {".cu": -1, ".c": 1}
_GCC_LIBRARIES = ("stdc++", "m", "gcc_s", "gcc", "pthread", "c")
_STOOD_IN_FOR = ("cuda", "cudart", "cudart_static")
_EARLY = "-[DU]|-include|-imacros|-isystem"  # The flags for the preprocessor.


@dataclasses.dataclass(frozen=True)
class Library:
    path: Path
    handlers: dict[str, list[str]]
    """Its XLA handlers, and the names that each uses. `HANDLER_PREFIX` leads their pointers."""
    pairs: set[tuple[str, str]]
    per_thread_stream: bool


def build(*units: jobs.Job, instrumented: bool = False, optimise: str = "-O2") -> Library:
    """Builds one library of `units`, whatever their target. Observing instruments it too."""
    observed = instrumented or native.is_observing
    # Of an inline function that has a side for the device, the linker keeps the first.
    main, *others = sorted(units, key=lambda job: _ORDER.get(Path(job.origin).suffix, 0))
    lacks.refuse_libraries(main.options.libraries, main.origin or main.label)
    found: list[tuple[str, list[str]]] = []
    pairs: set[tuple[str, str]] = set()
    made: list[str] = []
    for job in (*others, main):
        users: list[str] = []
        try:
            source = _preprocess(job, observed, job is main or job.origin.endswith(".cu"))
            users, found = source.files, found + source.handlers
            pairs |= {(string, name) for string, name in source.pairs}
            unit = _compile_job(job, source, observed, optimise)
            linked = unit.with_options(libraries=(*made, *unit.options.libraries))
            made.append(
                str(jobs.build_library(linked).path) if job is main else jobs.build_object(unit)
            )
        except CompileError as error:
            raise _reworded(error, job, users) from None
    native.runtime()
    # A name that two namespaces or files have is no target's.
    names = [name for name, _ in found]
    handlers = {name: uses for name, uses in found if names.count(name) == 1}
    return Library(Path(made[-1]), handlers, pairs, _has_per_thread_stream(job.options))


def job_of(path: str, text: str, options: BuildOptions) -> jobs.Job:
    """A file of a package's library of handlers, which may also hold its Python module."""
    literal = re.sub(r'["\\\n\r]', lambda c: f"\\{ord(c[0]):03o}", path)
    flags = [f"-I{jax.ffi.include_dir()}", "-iquote", os.path.dirname(path), *_WITHOUT_MODULE]
    flags += ["-idirafter", sysconfig.get_path("include")]
    for binder in filter(None, map(importlib.util.find_spec, ("nanobind", "pybind11"))):
        flags += ["-idirafter", os.path.join(os.path.dirname(binder.origin or ""), "include")]
    if path.endswith(".c"):
        flags += ["-xc", "-std=gnu17"]
        options = dataclasses.replace(options, cxx_flags=matching(options.cxx_flags, "(?!-std=)"))
    text = f'#line 1 "{literal}"\n{text}\n'
    return jobs.Job(text, os.path.basename(path), options, flags=flags, origin=path)


def _reworded(error: CompileError, job: jobs.Job, users: Sequence[str]) -> CompileError:
    if not error.log:
        return error
    own = {job.origin, *map(jobs.unmirrored, job.files), *filter(os.path.isabs, users)}
    return lacks.explain(error.log) or lacks.with_hint(job.error(error.log, own))


def _has_per_thread_stream(options: BuildOptions) -> bool:
    given = " ".join([*options.nvcc_flags, *(name for name, _ in options.defines)])
    return bool(re.search(r"-default-stream[ =]per-thread|CUDA_API_PER_THREAD_DEFAULT", given))


@functools.cache
def _rewriter_version() -> str:
    return str([inputs.hash_of(str(path)) for path in sorted(Path(__file__).parent.glob("*.py"))])


def _rewritten(output: bytes) -> bytes:
    text = LINE_MARKER.sub(
        lambda marker: jobs.unmirrored(marker[0]) if "%" not in marker[0] else marker[0],
        output.decode(errors="surrogateescape"),
    )
    lacks.refuse_headers(text)
    return zlib.compress(json.dumps(dataclasses.asdict(rewrite(text))).encode(), 1)


def _preprocess(job: jobs.Job, observed: bool, is_cuda: bool) -> Rewritten:
    # Of nvcc's flags, only those that change what the source says mean anything here.
    flags = (*job.options.cxx_flags, *matching(job.options.nvcc_flags, _EARLY))
    own = (*(f"-I{folder}" for folder in headers.FOLDERS), "-U_FORTIFY_SOURCE")
    own += ("-DFERRULE_CUDASIM_OBSERVED",) * observed
    text = "#include <cuda_runtime.h>\n" * is_cuda + job.text
    reading = dataclasses.replace(job, text=text, target="cpu", flags=own)
    reading = reading.plus(*job.flags, files=headers.FILES).with_options(cxx_flags=flags)
    stored = jobs.preprocess(reading, _rewritten, _rewriter_version())
    return Rewritten(**json.loads(zlib.decompress(stored)))


def _compile_job(job: jobs.Job, source: Rewritten, observed: bool, optimise: str) -> jobs.Job:
    options = job.options
    family = toolchain.host_compiler(options.cxx_flags).family
    flags = [
        *matching(job.flags, f"(?!{_EARLY})"),
        *_FLAGS,
        *_KERNEL_FLAGS[family],
        "-Wl,--version-script=ferrule-exports",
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
    files = {"ferrule-exports": b"SIMULATED { local: PyInit_*; *nanobind*; *pybind11*; };"}
    files |= {name: job.files[name] for name in job.files if not name.startswith(jobs.MIRROR)}
    return jobs.Job(source.text, job.label, linking, flags=flags, files=files, origin=job.origin)
