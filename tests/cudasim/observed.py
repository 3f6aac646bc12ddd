"""Runs every handler of faults.cu under observation, and prints what was seen of each, as JSON."""

import dataclasses
import json
import runpy
import sys
from pathlib import Path

import jax
import numpy as np

from ferrule import cudasim
from ferrule._simulator import observing

HERE = Path(__file__).parent
seen = {}


def observe(name, function, *args):
    seen[name] = {"findings": [], "result": None}
    for _ in range(2):
        try:
            result = jax.tree.leaves(jax.block_until_ready(function(*args)))
            seen[name]["result"] = [np.asarray(y, float).ravel().tolist() for y in result]
        except (jax.errors.JaxRuntimeError, ValueError):
            pass
        seen[name]["findings"] += map(dataclasses.asdict, observing.take_findings())


def op(name, *results, **options):
    types = [jax.ShapeDtypeStruct(*result) for result in results]
    return jax.ffi.ffi_call(f"Sim{name}", types, **options)


source = HERE / "faults.cu"
observing.start()
cudasim.register(source)

for case in runpy.run_path(str(HERE.parent / "faults" / "cuda_cases.py"))["CASES"]:
    observe(case.name, jax.jit(case.fn), *case.args)

x = np.random.default_rng(0).standard_normal(256).astype(np.float32)
like = (x.shape, x.dtype)
for name in sys.argv[1:]:
    observe(name, op(name, like, like), x)

ints, size = np.arange(64, dtype=np.int32), np.int32(256)
observe("Planned", jax.jit(lambda x: op("Planned", like)(x, size=size, keep=True)), x)
observe("PlannedFixed", jax.jit(lambda x: op("Planned", like)(x, size=size)), x)
observe("InPlace", op("AddsToGarbage", like, like, input_output_aliases={0: 0}), x)
observe("MatrixSquare", op("MatrixSquare", ((1024,), x.dtype)), np.tile(x, 4))
observe("Warps", op("Warps", ((14, 64), ints.dtype)), ints)
observe("EarlyExit", op("EarlyExit", like), x[:40])
observe("CubBlock", op("CubBlock", ((10, 80), ints.dtype)), np.tile(ints, 3))
json.dump(seen, sys.stdout)
