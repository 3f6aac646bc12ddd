"""Prints the time of a simulated elementwise kernel of 2^20 threads, against a vectorised loop."""

import timeit
from pathlib import Path

import jax
import jax.numpy as jnp

import ferrule


def seconds(target, x):
    run = jax.jit(jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype)))
    assert (run(x) == 2 * x + 1).all()
    return min(timeit.repeat(lambda: run(x).block_until_ready(), number=1, repeat=40))


if __name__ == "__main__":
    ferrule.cudasim.register(Path(__file__).with_suffix(".cu"))
    x = jnp.arange(2**20, dtype=jnp.float32)
    kernel, loop = seconds("SimSpeedKernel", x), seconds("SimSpeedLoop", x)
    print(f"kernel {kernel * 1e3:.2f} ms, loop {loop * 1e3:.2f} ms: {kernel / loop:.1f}x")
