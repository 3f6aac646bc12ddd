"""Runs a batch's op through Ferrule: its values, and the derivative of the batch's mode."""

import os

import jax
import numpy as np

import ferrule
from compiler.fuzzing.bodies import op_source

STEPS = 2
# XLA has only the glue around the op to compile.
_QUICKLY = {"xla_backend_optimization_level": 0}


def _derivative(mode, function, point, first, second, cotangents):
    """Second derivatives in reverse are along `second`, and the others along both directions."""

    def forward(at):
        return jax.jvp(function, (at,), (first,))[1]

    def reverse(at):
        return jax.vjp(function, at)[1](cotangents)[0]

    return {
        "forward": lambda: forward(point),
        "reverse": lambda: reverse(point),
        "forward of forward": lambda: jax.jvp(forward, (point,), (second,))[1],
        "forward of reverse": lambda: jax.jvp(reverse, (point,), (second,))[1],
        "reverse of reverse": lambda: jax.vjp(reverse, point)[1](second)[0],
    }[mode]()


class Subject:
    def __init__(self, batch, bodies, source=None):
        os.environ["FERRULE_LANES"] = batch.lanes
        self.batch = batch
        self.op = ferrule.load_inline(
            source or op_source(batch, bodies), cxx_flags=batch.flags, simulate_cuda=batch.simulated
        ).many

    def run(self, cases):
        """From each body's number and `Case` to its values and its derivative."""
        if self.batch.is_static:
            together = jax.jit(
                lambda given: {number: self._one(number, *given[number]) for number in given},
                compiler_options=_QUICKLY,
            )
            found = together({number: case.operands for number, case in cases.items()})
        else:
            one = jax.jit(self._one, compiler_options=_QUICKLY)
            found = {n: one(np.int32(n), *case.operands) for n, case in cases.items()}
        return jax.tree.map(np.asarray, ferrule.block_until_ready(found))

    def _one(self, which, arguments, first, second, cotangents):
        def call(changed):
            return self.op(**{**arguments, **changed}, steps=STEPS, which=which)._asdict()

        def function(changed):
            results = call(changed)
            return {name: results[name] for name in cotangents}

        point = {name: arguments[name] for name in first}
        return call({}), _derivative(self.batch.mode, function, point, first, second, cotangents)
