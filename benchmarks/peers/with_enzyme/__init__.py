"""Enzyme, through the Clang inside the package enzyme-ad. Gradients only.

The source has no fast-math flag. Enzyme itself marks the arithmetic that it generates as fast.
"""

import subprocess
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import jax
import numpy as np
from enzyme_ad.jax import cpp_call

from .. import native
from ..problems import Problem, Shape, Variants
from ..workloads import GRID_SIDE, IMAGE_SIDE, PATHS

VERSION = metadata.version("enzyme-ad")
HERE = Path(__file__).parent
# The package has no <stddef.h>, so it borrows the C compiler's.
_HEADERS = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
# They go to Clang's front end, which without a CPU would keep to SSE2.
FLAGS = ("-std=c++20", "-target-cpu", "x86-64-v3", "-ffp-contract=fast", "-isystem", _HEADERS)

# From the arguments: a kernel's template arguments, and last its number of items.
SIZES: dict[str, Callable[..., tuple[int, ...]]] = {
    "sphere_trace": lambda spheres: (len(spheres), IMAGE_SIDE, IMAGE_SIDE**2),
    "nbody": lambda pos, mass: (len(pos), len(pos)),
    "warp": lambda image, flow: (*image.shape, image.size),
    "deposit": lambda pos, charge: (GRID_SIDE, len(pos)),
    "gmm": lambda x, weights, means, factors: (*means.shape, len(x)),
    "soft_dtw": lambda a, b: a.shape[::-1],
    "matmul": lambda a, b: (a.shape[1], len(a) * a.shape[1]),
    "spmv": lambda starts, *_: (len(starts) - 1,),
    "lennard_jones": lambda pos, neighbours, counts: neighbours.shape[::-1],
    "volume_render": lambda origin, stride, grid: (len(grid), len(origin)),
    "tridiagonal": lambda lower, *_: lower.shape[::-1],
    "cholesky": lambda matrix, rhs: rhs.shape[::-1],
    "monte_carlo": lambda spot, *_: (PATHS, len(spot) * PATHS),
    "conv2d": lambda x, w: (*w.shape[:2], x.shape[2], len(x) * len(w) * (x.shape[2] - 2)),
    "selective_scan": lambda x, delta, a, *_: (x.shape[1], *a.shape, len(x) * len(a)),
    "layer_norm": lambda x, *_: x.shape[::-1],
    "attention": lambda queries, *_: (*queries.shape[1:], len(queries) * queries.shape[1]),
}
# The results that several items add into, so that each thread needs a copy. The value is result 0.
SHARED = {
    "sphere_trace": (1,),
    "nbody": (1, 2),
    "warp": (1,),
    "deposit": (0,),
    "gmm": (1, 2, 3),
    "matmul": (2,),
    "spmv": (2,),
    "lennard_jones": (1,),
    "volume_render": (1,),
    "monte_carlo": (1, 2, 3),
    "conv2d": (1, 2),
    "selective_scan": (3, 4, 5),
    "layer_norm": (2, 3),
    "attention": (2, 3),
}


def _entry(problem: Problem, shapes: list[Shape], copied: tuple[int, ...]) -> str:
    """C++ that clears what is added into, and differentiates each item, on all threads."""
    *sizes, count = SIZES.get(problem.name, lambda first, *_: (len(first),))(*problem.args)
    kernel = problem.name + (f"<{', '.join(map(str, sizes))}>" if sizes else "")
    threads = native.THREADS
    tensors, clearing, pointers, parameters, activities = [], [], [], [], []
    for r, shape in enumerate(shapes):
        tensors.append(f"auto& r{r}")
        if r > 0 or r in SHARED.get(problem.name, ()):
            clearing.append(f"__builtin_memset(&r{r}, 0, sizeof r{r});")
        pointers.append(f"(float*)&r{r} + thread * {np.prod(shape) * (r in copied)}")
        parameters.append(f"float* __restrict r{r}")
    for i, array in enumerate((*problem.args, problem.cotangent)):
        element = "int" if array.dtype == np.int32 else "float"
        tensors.append(f"const auto& a{i}")
        pointers.append(f"(const {element}*)&a{i}")
        parameters.append(f"const {element}* __restrict a{i}")
        if i in problem.wrt:
            activities.append(f"enzyme_dup, a{i}, r{problem.wrt.index(i) + 1}")
        else:
            activities.append(f"enzyme_const, a{i}")
    activities.insert(-1, "enzyme_const, r0")
    return f"""
#include "{HERE / problem.family}.cc"
#include "{HERE / "threads.h"}"
static __attribute__((noinline)) void items(long begin, long end, {", ".join(parameters)}) {{
  for (long item = begin; item < end; ++item)
    enzyme::__enzyme_autodiff<void>((void*){kernel}, enzyme_const, item, {", ".join(activities)});
}}
void f({", ".join(tensors)}) {{
  {" ".join(clearing)}
  on_threads<{threads}>([&](long thread) {{
    items({count} * thread / {threads}, {count} * (thread + 1) / {threads}, {", ".join(pointers)});
  }});
}}
"""


def variants(problem: Problem, gradient: bool) -> Variants:
    if not gradient:
        return {}
    shapes = [problem.cotangent.shape, *(problem.args[i].shape for i in problem.wrt)]
    copied = SHARED.get(problem.name, ()) if native.THREADS > 1 else ()
    source = _entry(problem, shapes, copied)
    types = [
        jax.core.ShapedArray((native.THREADS,) * (r in copied) + shape, np.float32)
        for r, shape in enumerate(shapes)
    ]

    def function(*args: jax.Array) -> list[jax.Array]:
        results = cpp_call(*args, out_shapes=types, source=source, argv=FLAGS)
        # Python's `sum`, as XLA is slow to reduce a short leading axis.
        return [sum(result) if r in copied else result for r, result in enumerate(results)]

    args = jax.device_put((*problem.args, problem.cotangent))
    program = jax.jit(function).lower(*args).compile()
    return {"": lambda: jax.block_until_ready(program(*args))}
