"""Numba with parallel=True. Values only.

Of its fast-math flags only `contract` is on, which fuses multiplications and additions as g++, ISPC
and XLA do by default. Numba widens `float32` beside a Python number, hence `f` around constants.
"""

import importlib

import numba
import numpy as np

from ..problems import Problem, Variants, empty

VERSION = numba.__version__
THREADS = numba.get_num_threads()


def variants(problem: Problem, gradient: bool) -> Variants:
    kernel = getattr(importlib.import_module(f".{problem.family}", __name__), problem.name)
    more = [THREADS] if problem.name == "deposit" else []

    def run() -> list[np.ndarray]:
        out = empty(problem.cotangent.shape)
        kernel(*problem.args, out, *more)
        return [out]

    return {} if gradient else {"": run}
