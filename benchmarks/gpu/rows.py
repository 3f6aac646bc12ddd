"""The work that the GPU benchmark measures."""

import ctypes
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import ferrule
from benchmarks import workloads
from benchmarks.harness import FERRULE, JNP, Row, in_loop, jitted
from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._native import cuda

HAND, COPY = "hand-written", "copy"
HANDLERS = Path(__file__).with_name("handlers.cu")

_TARGET = 0.9
_QUEUED = 20


def build_handlers() -> Path:
    """With the same flags and for the same architectures as Ferrule's kernels."""
    options = BuildOptions.create(nvcc_flags=["-isystem", jax.ffi.include_dir()])
    # The macro that defines a handler leaves its visibility to the compiler's default.
    visible = ["-Xcompiler=-fvisibility=default"]
    job = jobs.Job(HANDLERS.read_text(), HANDLERS.name, options, "cuda", visible)
    return cuda.build_library(job, "cuda").path


def _register_handlers() -> None:
    library = ctypes.CDLL(str(build_handlers()))
    for name in re.findall(r"HANDLER_SYMBOL\(\s*(\w+)", HANDLERS.read_text()):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="CUDA")


def _hand(name: str, shape: tuple[int, ...]) -> Callable[..., Any]:
    return jax.ffi.ffi_call(f"Hand{name}", jax.ShapeDtypeStruct(shape, jnp.float32))


def _queued(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """Many calls and one wait, so that the device's time counts and the host's does not."""
    run = jitted(function, *arguments)

    def many() -> Any:
        for _ in range(_QUEUED - 1):
            run()
        return run()

    return many


def _row(
    name: str, op: Callable[..., Any], twin: Callable[..., Any], hand: str, *arguments: Any
) -> Row:
    """The copy moves as many bytes as the work must."""
    result = jax.eval_shape(twin, *arguments)
    moved = jnp.zeros(sum(array.size for array in (*arguments, result)) // 2, jnp.float32)
    contenders = {
        FERRULE: _queued(op, *arguments),
        JNP: _queued(twin, *arguments),
        HAND: _queued(_hand(hand, result.shape), *arguments),
        COPY: _queued(_hand("Copy", moved.shape), moved),
    }
    return Row(name, contenders, {HAND: _TARGET}, _QUEUED, tolerance=1e-3, incomparable=(COPY,))


def rows(*, simulated: bool = False) -> Iterator[Row]:
    """`simulated` runs small sizes on the CUDA simulator, to try the benchmark itself."""
    if simulated:
        ferrule.cudasim.register(HANDLERS)
    else:
        _register_handlers()
    ops = ferrule.load(Path(__file__).with_name("kernels.cc"), simulate_cuda=simulated)
    side = 32 if simulated else 8192
    count, square = side * side, f"{side} x {side}"

    a, b = jnp.abs(workloads.normal(count)), jnp.abs(workloads.normal(count, seed=1))
    yield _row(f"add, {count}", ops.add, jnp.add, "Add", a, b)
    yield _row(f"dot, {count}", ops.dot, lambda a, b: jnp.sum(a * b), "Dot", a, b)
    orbits = workloads.kepler_inputs(count // 4)
    yield _row(f"kepler, {count // 4}", ops.kepler, workloads.kepler_jnp, "Kepler", *orbits)

    x, weight = a.reshape(side, side), b[:side]
    yield _row(f"rms_norm, {square}", ops.rms_norm, workloads.rms_norm_jnp, "RmsNorm", x, weight)
    yield _row(f"slope, {square}", ops.slope, jnp.diff, "Slope", x)

    scattered = workloads.index_add_inputs(count // 64)
    for name in ("index_add", "index_add_by_element"):
        op = partial(getattr(ops, name), n=workloads.TABLE_ROWS)
        yield _row(
            f"{name}, {count // 64} x 32", op, workloads.index_add_jnp, "IndexAdd", *scattered
        )

    steps, small = 10 if simulated else 1000, b[:256]
    adders = {FERRULE: ops.add, JNP: jnp.add, HAND: _hand("Add", small.shape)}
    loops = {label: in_loop(partial(add, small), small, steps) for label, add in adders.items()}
    yield Row("add, 256, in a loop", loops, {HAND: _TARGET}, steps)
