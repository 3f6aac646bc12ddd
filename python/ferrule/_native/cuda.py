"""Builds ops for CUDA: with nvcc, or with the host's compiler for the simulator."""

import re
from collections.abc import Callable

import jax

from ferrule._build import flags, jobs
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native import checked
from ferrule._programs.code import CodeFile
from ferrule._programs.instance import SIMULATOR, Build, Room
from ferrule._programs.tuning import Tuning
from ferrule._simulator import building
from ferrule._source import Source

# Queued kernels and recorded graphs outlive the op that launched them, and each library has its
# own static CUDA runtime, which unloads their code with it. So a library stays until the end.
_STAY_LOADED = ("-Xlinker", "-z", "-Xlinker", "nodelete")
_CODES = ("sm", "compute")  # Machine code and PTX.
UNKNOWN_ARCHITECTURE = re.compile(r"Unsupported gpu architecture|is not defined for option")


def kernel_build(
    source: Source,
    code: CodeFile | Callable[[], CodeFile],
    tuning: Tuning,
    room: Room | None = None,
) -> Build:
    waits = checked.is_checked(source)  # A graph cannot hold that.
    return Build(code, tuning, native_cuda=True, room=room, recordable=not waits)


def build_library(job: jobs.Job, platform: str) -> Product:
    """As `jobs.build_library`, for a job of any platform."""
    if platform == "cpu":
        return jobs.build_library(job)
    job = job.plus(*_STAY_LOADED)
    if platform == SIMULATOR:
        # Ferrule's launch loops are mostly templates, which -O2 takes much longer over.
        library = building.build(job, optimise="-O1")
        return Product(library.path, "")
    chosen = not flags.cuda_machine([*job.flags, *job.options.nvcc_flags])
    present = () if chosen else architectures()
    codes = [f"-gencode=arch=compute_{a},code={kind}_{a}" for a in present for kind in _CODES]
    try:
        return jobs.build_library(job.plus(*codes))
    except CompileError as error:
        default = int(flags.DEFAULT_CUDA_ARCHITECTURE.removeprefix("sm_"))
        if min(present, default=0) <= default or not UNKNOWN_ARCHITECTURE.search(error.log):
            raise
    # The GPU is newer than nvcc, and its driver can compile the default's PTX.
    return jobs.build_library(job)


def architectures() -> tuple[int, ...]:
    """Those of this process's GPUs, such as 90."""
    try:
        devices = jax.local_devices(backend="cuda")
    except RuntimeError:
        return ()
    return tuple(sorted({int(device.compute_capability.replace(".", "")) for device in devices}))
