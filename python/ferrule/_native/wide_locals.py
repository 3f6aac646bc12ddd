"""Builds a kernel as it is written so that its 16-bit locals hold a `float`.

`ferrule/scalar/float16.h` says how. Such a local has four bytes and an array's element two, so code
that takes one for the other does not compile, and code that looks at bytes is not tried. Those
kernels get locals of two bytes, which round, and so may not accumulate in one.
"""

import re
from collections import defaultdict

from ferrule._build import jobs
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native import checked, cuda, reading
from ferrule._programs.instance import Instance
from ferrule._signature.dtypes import SHORT_FLOATS
from ferrule._source import Source

_NAMES_TYPE = re.compile(r"\b(?:half|bfloat16)\b")
_SEES_BYTES = re.compile(
    r"\b(?:reinterpret_cast|\w*bit_cast|\w*mem(?:cpy|move|set|cmp)|union)\b"
    r"|\bsizeof\b(?!\s*(?:\.\.\.|\((?:float|double|u?int\w*)\)))"
    r"|\bvoid\s*(?:const\s*)?\*|[*&]\s*\)"  # The last is a cast, as in `(uint16_t*)`.
)
_VALUE = re.compile(r'%(?:"[^"]*"|[\w.$-]++)(?! \])')  # Not the label in a `phi`.
_ENDS_A_LOCAL = re.compile(r"[ .]fcmp\b|= (?:fpto[su]i|fptrunc .* to (?:half|bfloat))\b")
_COMPUTES = re.compile(r"= f(?:add|sub|mul|div) |@\w+\.fm(?:a|uladd)\.")


def build_library(source: Source, instance: Instance, job: jobs.Job, platform: str) -> Product:
    """As `cuda.build_library`."""
    names_type = _NAMES_TYPE.search(source.expanded)
    if not (names_type or any(value in SHORT_FLOATS for value in instance.arguments.values())):
        return cuda.build_library(job, platform)
    if any(array.holds and array.element in SHORT_FLOATS for array in instance.signature.arrays):
        cause = "it takes vectors or structs of them"  # Those lie in memory as they are.
    elif names_type and source.options.links_code:
        cause = "it links code that may take them"
    elif found := _SEES_BYTES.search(source.expanded):
        cause = f"its source may look at their bytes, with `{found[0]}`"
    else:
        try:
            return cuda.build_library(job.plus("-DFERRULE_WIDE_LOCALS"), platform)
        except CompileError as error:
            if "error" not in error.log:  # The compiler was stopped.
                raise
        cause = "it needs them to be of an element's type, as where it takes an element's address"
    llvm = reading.text_if_readable(source, instance, platform) if checked.is_safe(source) else ""
    if any(map(_accumulates, llvm.split("\ndefine "))):
        op = instance.signature
        raise CompileError(
            f"{op.file}:{op.line}: {instance} accumulates in a 16-bit local, which would round at "
            f"each step: it is built as written, and such locals keep 16 bits as {cause}; declare "
            "that local as a float, or as a Vec or an array of floats"
        )
    return cuda.build_library(job, platform)


def _accumulates(function: str) -> bool:
    """Whether, in LLVM's text, a 16-bit local is computed from what it held before."""
    users, held, computed = defaultdict[str, list[str]](list), [], set()
    for line in function.split("\n"):
        if len(values := _VALUE.findall(line)) < 2 or _ENDS_A_LOCAL.search(line):
            continue
        made, *operands = values[::-1] if line.startswith("  store ") else values
        if re.search(r"= (getelementptr|phi ptr|select .* ptr) ", line):
            operands = operands if "phi" in line else re.findall(r"ptr (%[\w.$-]+)", line)
            users[made] += operands  # What is stored there is stored in the whole array.
        for operand in operands if " = " in line or "store" in line else ():
            users[operand].append(made)
        held += [made] * ("@ferrule.unrounded.f32." in line)
        computed |= {made} if _COMPUTES.search(line) else set()
    for start in held:
        pending, seen = [(start, False)], set[tuple[str, bool]]()
        for value, is_computed in pending:
            steps = {(user, is_computed or user in computed) for user in users[value]} - seen
            pending += steps
            seen |= steps
        if (start, True) in seen:
            return True
    return False
