"""Ferrule, with its default options."""

import functools
from importlib import metadata
from pathlib import Path

import ferrule

from .. import jitted
from ..problems import Problem, Variants
from ..workloads import GRID_SIDE, IMAGE_SIDE, PATHS

VERSION = metadata.version("ferrule")
# The dims that no argument fixes.
SIZES = {
    "sphere_trace": {"h": IMAGE_SIDE, "w": IMAGE_SIDE},
    "deposit": {"n": GRID_SIDE},
    "monte_carlo": {"paths": PATHS},
}


@functools.cache
def _library(family: str) -> ferrule.Library:
    return ferrule.load(Path(__file__).with_name(f"{family}.cc"))


def op(problem: Problem) -> ferrule.Op:
    return getattr(_library(problem.family), problem.name)


def explain(problem: Problem) -> str:
    return str(op(problem).explain(*problem.args, **SIZES.get(problem.name, {})))


def variants(problem: Problem, gradient: bool) -> Variants:
    function = functools.partial(op(problem), **SIZES.get(problem.name, {}))
    return {"": jitted.compiled(function, problem, gradient)}
