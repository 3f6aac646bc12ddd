"""What Clang needs to read a source that is meant for nvcc: CUDA's headers, and nvcc's macros."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto

from ferrule._build import jobs, toolchain
from ferrule._simulator import headers, lacks
from ferrule._source.snapshot import TOOLKIT
from ferrule._source.unit import Unit

_QUALIFIERS = "__global__ __device__ __host__ __constant__ __managed__ __noinline__"
_QUALIFIERS += " __launch_bounds__(...)"
_BLANKED = "".join(f"#undef {q.removesuffix('(...)')}\n#define {q}\n" for q in _QUALIFIERS.split())
INTERLUDE = f"#include <ferrule/reading/device_code.h>\n{_BLANKED}"
_INTRINSICS = "".join(f"#include <ferrule/cudasim/{h}.h>\n" for h in ("atomics", "maths", "warp"))
# What is known of a launch proves some checks. As a local, shared memory would be a thread's own.
_OF_A_LAUNCH = """#define __shared__ thread_local
#define threadIdx (uint3{threadIdx.x % 1024, 0, 0})
#define blockDim (dim3(blockDim.x % 32 * 32 + 32))
#define gridDim (dim3(gridDim.x % 0x7fffffff + 1))
"""
_SHARED = '#define __shared__ __attribute__((annotate("__shared__")))\n'
_AS_SIMULATED = f"#include <cuda_runtime.h>\n{_BLANKED}{_SHARED}"
# Without an architecture, the toolkit gives its atomics empty bodies.
_AS_NVCC = """#define __NV_NO_HOST_COMPILER_CHECK 1
#define __CUDACC__ 1
#define __CUDA_ARCH__ 900
#include <cuda_runtime.h>
#undef __CUDACC__
#undef __CUDA_ARCH__"""
# Thrust is read as for the CPU, where it calls a functor itself. Its policy gains CUDA's members.
_POLICY = b"""#pragma once
#include <thrust/system/cpp/detail/execution_policy.h>
THRUST_NAMESPACE_BEGIN namespace system::cpp::detail {
struct par_t : execution_policy<par_t> { par_t on(auto) const, operator()(auto&&) const; }; }
namespace cuda { inline constexpr system::cpp::detail::par_t par, par_nosync; } THRUST_NAMESPACE_END
"""
_FOR_THRUST = {"system/cpp/detail/par.h": _POLICY, "system/cuda/execution_policy.h": b""}

_NAMES_CUDA = "__CUDA_ARCH__|__CUDACC_|__NVCC__"
_DEVICE_MACROS = ("__CUDACC__", "__NVCC__", "__CUDA_ARCH__")
_PREPROCESSING = re.compile(r"(-[DUI]|-isystem|-include)=?(.*)")
_LONG_FLAGS = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
}


class Headers(Enum):
    """What declares CUDA's names. Each is for a kernel that Clang cannot read with those before."""

    FOR_HOST = auto()
    SIMULATOR = auto()  # Its intrinsics that are plain arithmetic can be compiled.
    TOOLKIT = auto()  # CUDA's own, less the bodies that call what only nvcc knows.


def job_with(headers: Headers, source: Unit, make: Callable[..., jobs.Job]) -> jobs.Job:
    """`make` takes a prologue and an interlude."""
    if headers is Headers.TOOLKIT:
        return _with_toolkit(make(prologue=_AS_NVCC, interlude=INTERLUDE + _OF_A_LAUNCH))
    simulated = headers is Headers.SIMULATOR
    interlude = INTERLUDE + (_INTRINSICS + _OF_A_LAUNCH) * simulated
    return with_headers(make(interlude=interlude), source, simulated)


def is_needed(source: Unit, platform: str) -> bool:
    if source.language == "cuda" or platform == "cpu":
        return source.language == "cuda"
    return source.mentions(_NAMES_CUDA) or any(_preprocessor_flags(source.options.nvcc_flags))


def with_headers(job: jobs.Job, source: Unit, simulated: bool = False) -> jobs.Job:
    """Those of the toolkit if nvcc has checked the source, and else the simulator's."""
    names = source.snapshot.included_names()
    views = {f"host-view/{name}": _host_view(name) for name in names if TOOLKIT.match(name)}
    job = job.plus("-isystem", "host-view", files=views)
    if simulated or not source.has_nvcc:
        # CUB's stand-ins need the device's names, which only the simulator's intrinsics have.
        cub = b'#include "ferrule/cudasim/cub/threads.h"\n' * simulated
        lacking = filter(lacks.part_of, names)
        hidden = {f"host-view/{name}": cub * name.startswith("cub/") for name in lacking}
        return _with_stand_ins(job.plus(files=hidden), source)
    return _with_toolkit(job)


def in_full(source: Unit, interlude: str) -> Iterator[jobs.Job]:
    """Between them they have the names of device code. Clang drops what has an unknown one."""
    # Clang cannot read CUB's algorithms for the whole device, but only the simulator's.
    if not source.has_nvcc or source.mentions(r"\bDevice[A-Z]\w*::"):
        job = source.job("clang", prologue=_AS_SIMULATED, interlude=interlude)
        yield _with_stand_ins(job, source)
    if source.has_nvcc:
        interlude += "#include <thrust/execution_policy.h>" * source.mentions(r"\bthrust/")
        job = source.job("clang", prologue=_AS_NVCC, interlude=INTERLUDE + _SHARED + interlude)
        folders = toolchain.cuda_compiler().include_dirs
        names = (name for each in folders for name in glob.glob("cub/device/*.cuh", root_dir=each))
        hidden = {f"hidden/{name}": b"" for name in sorted(names)}
        hidden |= {f"hidden/thrust/{name}": text for name, text in _FOR_THRUST.items()}
        macros = ("-DFERRULE_READING", "-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP")
        yield _with_toolkit(job.plus(*macros, "-isystem", "hidden", files=hidden))


def architectures(source: Unit) -> list[int]:
    """For `__CUDA_ARCH__`: both ends, and at and above each number that it may be tested for."""
    texts = "\n".join((f"#{source.options}", *(text for _, text in source.snapshot.texts)))
    lines = " ".join(line for line in texts.split("\n") if "#" in line or "ARCH" in line)
    named = map(int, re.findall(r"\b(?:7[5-9]|[89]\d|1[0-2]\d)0\b", lines))
    found = {750, 1210, *(number + more for number in named for more in (0, 10))}
    return sorted(found) if "__CUDA_ARCH__" in texts else []


def _with_toolkit(job: jobs.Job) -> jobs.Job:
    hosts = toolchain.host_compiler().include_dirs
    return _searching(job, [f for f in toolchain.cuda_compiler().include_dirs if f not in hosts])


def _with_stand_ins(job: jobs.Job, source: Unit) -> jobs.Job:
    names = source.snapshot.included_names()
    # Any header that this machine lacks is taken to be empty.
    job = job.plus("-idirafter", "absent", files={f"absent/{name}": b"" for name in names})
    # The system may have these, but they do not go with the simulator's types.
    lacking = filter(lacks.part_of, names)
    hidden = {f"stand-ins/{name}": _host_view(name) * ("_vector." in name) for name in lacking}
    return _searching(job.plus(files=hidden | headers.FILES), headers.FOLDERS)


def _searching(job: jobs.Job, folders: Sequence[str]) -> jobs.Job:
    searched = (word for folder in folders for word in ("-isystem", folder))
    return job.plus(*_preprocessor_flags(job.options.nvcc_flags), *searched)


def _host_view(name: str) -> bytes:
    """Stands before one of CUDA's headers, which are ordinary C++ only to a host compiler."""
    if name.startswith("cub/"):  # It is all device code, in which each error costs time.
        name = "cub/version.cuh"
    if vector := re.fullmatch(r"thrust/(\w+_vector)\.h", name):  # They are slow to read.
        alias = f"template <class T, class...> using {vector[1]} = std::vector<T>;"
        return f"#include <vector>\nnamespace thrust {{ {alias} }}\n".encode()
    lines = (
        *(f'#pragma push_macro("{macro}")\n#undef {macro}' for macro in _DEVICE_MACROS),
        f"#if __has_include_next(<{name}>)\n#include_next <{name}>\n#endif",
        *(f'#pragma pop_macro("{macro}")' for macro in _DEVICE_MACROS),
    )
    return "".join(f"{line}\n" for line in lines).encode()


def _preprocessor_flags(nvcc_flags: Sequence[str]) -> Iterator[str]:
    rest = iter(nvcc_flags)
    for flag in rest:
        name, equals, value = flag.partition("=")
        if found := _PREPROCESSING.fullmatch(_LONG_FLAGS.get(name, name) + equals + value):
            for each in (found[2] or next(rest, "")).split(","):
                yield from (found[1], each)
