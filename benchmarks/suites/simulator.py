"""The CUDA simulator against a plain loop."""

from collections.abc import Iterator

import jax

import ferrule
from benchmarks import handlers, workloads
from benchmarks.harness import FERRULE, PLAIN, Row, jitted


def rows() -> Iterator[Row]:
    x, y = workloads.normal(1 << 20), workloads.normal(1 << 20, seed=1)
    (target,) = ferrule.cudasim.register(handlers.FOLDER / "simulated.cu")
    simulated = {
        "a handler": jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype)),
        "a kernel": ferrule.load(handlers.FOLDER.parent / "kernels.cc", simulate_cuda=True).add,
    }
    for name, add in simulated.items():
        contenders = {FERRULE: jitted(add, x, y), PLAIN: jitted(handlers.plain("Add", x), x, y)}
        yield Row(f"add on the CUDA simulator, {name}, 2^20", contenders, {PLAIN: 1 / 30})
