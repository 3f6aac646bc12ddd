"""ISPC with its default maths, for AVX2 and, where the CPU has it, AVX-512. Values only."""

import ctypes
import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import native
from ..problems import Problem, Variants, empty
from ..workloads import GRID_SIDE, IMAGE_SIDE, PATHS

COMPILER = shutil.which(os.environ.get("ISPC", "ispc"))
if not COMPILER:
    raise ImportError("no ispc on PATH or in $ISPC")
VERSION = subprocess.check_output([COMPILER, "--version"], text=True).split(", ")[1].split()[0]
TARGETS = ["avx2-i32x8", "avx2-i32x16"]
if "avx512vl" in Path("/proc/cpuinfo").read_text():
    TARGETS.append("avx512skx-i32x16")

# From the arguments: the sizes that a kernel takes, and the length of the loop that threads share.
SIZES: dict[str, Callable[..., tuple[int, ...]]] = {
    "sphere_trace": lambda spheres: (len(spheres), IMAGE_SIDE, IMAGE_SIDE),
    "nbody": lambda pos, mass: (len(pos), len(pos)),
    "warp": lambda image, flow: (*image.shape, len(image)),
    "deposit": lambda pos, charge: (GRID_SIDE, len(pos)),
    "gmm": lambda x, weights, *_: (len(weights), len(x)),
    "soft_dtw": lambda a, b: a.shape[::-1],
    "matmul": lambda a, b: (a.shape[1], len(a) * a.shape[1] // 4),
    "spmv": lambda starts, *_: (len(starts) - 1,),
    "lennard_jones": lambda pos, neighbours, counts: neighbours.shape[::-1],
    "volume_render": lambda origin, stride, grid: (len(grid), len(origin)),
    "tridiagonal": lambda lower, *_: (lower.shape[1], len(lower) // 16),
    "cholesky": lambda matrix, rhs: (len(matrix) // 16,),
    "monte_carlo": lambda spot, *_: (len(spot), PATHS, PATHS),
    "conv2d": lambda x, filters: (*filters.shape[:2], x.shape[2], len(x) * (x.shape[2] - 2)),
    "selective_scan": lambda x, *_: (*x.shape, x.shape[2]),
    "layer_norm": lambda x, *_: x.shape[::-1],
    "attention": lambda queries, *_: (queries.shape[1], len(queries)),
}


@functools.cache
def _library(family: str, target: str) -> ctypes.CDLL:
    source = Path(__file__).with_name(f"{family}.ispc")
    flags = ["-O3", "--pic", "--wno-perf", f"--target={target}"]

    def make(path: Path) -> None:
        subprocess.run([COMPILER, *flags, source, "-o", path.with_suffix(".o")], check=True)
        subprocess.run(["cc", "-shared", path.with_suffix(".o"), "-o", path], check=True)

    return native.library(make)


def variants(problem: Problem, gradient: bool) -> Variants:
    if gradient:
        return {}
    name, args, shape = problem.name, problem.args, problem.cotangent.shape
    *sizes, count = SIZES.get(name, lambda first, *_: (len(first),))(*args)

    def run(kernel: Callable[..., object]) -> list[np.ndarray]:
        def into(out: np.ndarray, *span: int) -> np.ndarray:
            native.call(kernel, *args, out, *sizes, *span)
            return out

        if name == "deposit":
            return [sum(native.split(count, lambda *span: into(np.zeros(shape, "f"), *span)))]
        return native.split(count, functools.partial(into, empty(shape)))[:1]

    kernels = {target: _library(problem.family, target)[name] for target in TARGETS}
    return {label: functools.partial(run, kernel) for label, kernel in kernels.items()}
