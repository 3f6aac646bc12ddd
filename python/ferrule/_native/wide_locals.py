"""Builds a kernel as it is written so that its 16-bit locals hold a `float`.

`ferrule/scalar/float16.h` says how. Such a local has four bytes and an array's element two, so code
that takes one for the other does not compile, and code that looks at bytes is not tried. Those
kernels get locals of two bytes, which round.
"""

import re

from ferrule._build import jobs
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native import cuda
from ferrule._programs.instance import Instance
from ferrule._signature import dtypes
from ferrule._source import Source

_NAMES_TYPE = re.compile(r"\b(?:half|bfloat16)\b")
_SEES_BYTES = re.compile(
    r"\b(?:sizeof|reinterpret_cast|\w*bit_cast|\w*mem(?:cpy|move|set|cmp)|union)\b"
    r"|\bvoid\s*(?:const\s*)?\*|[*&]\s*\)"  # The last is a cast, as in `(uint16_t*)`.
)


def build_library(source: Source, instance: Instance, job: jobs.Job, platform: str) -> Product:
    """As `cuda.build_library`."""
    if _suits(source, instance):
        try:
            return cuda.build_library(job.plus("-DFERRULE_WIDE_LOCALS"), platform)
        except CompileError as error:
            if "error" not in error.log:  # The compiler was stopped.
                raise
    return cuda.build_library(job, platform)


def _suits(source: Source, instance: Instance) -> bool:
    if any(array.holds for array in instance.signature.arrays):  # Those lie in memory as they are.
        return False
    if _NAMES_TYPE.search(source.expanded):
        # A library that was built apart has the types of two bytes.
        is_wanted = not source.options.links_code
    else:
        is_wanted = any(value in dtypes.SHORT_FLOATS for value in instance.arguments.values())
    return is_wanted and not _SEES_BYTES.search(source.expanded)
