"""Refuses float maths in an op whose type parameter came out as an integer.

`kepler(1, 0)` would otherwise truncate at every step, in silence. The compiler finds the places:
a float function of an integer, and a float function's result that is stored in one. Those that
remain when the parameter is `float`, such as `sqrt(x.size())`, are not the parameter's doing.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from ferrule._build import jobs
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._signature.model import Generic, Signature, TypeParam, Value

_MARKER = "float maths on an integer"
_FAILED = re.compile(rf"error.*{_MARKER}")
# GCC's and Clang's words for a conversion to an integer, and the line of source that follows.
_TRUNCATED = re.compile(
    r"warning: (?:conversion from .* to '(?!.*(?:float|double)')|.* into integer).*\n.*"
    r"\b(?:a?(?:sin|cos|tan)h?|atan2|exp(?:2|m1)?|log(?:2|10|1p)?|r?sqrt|cbrt|hypot|erfc?)f?\s*\("
)


def integer_types(signature: Signature, arguments: Mapping[str, Value]) -> list[str]:
    return [
        t.name
        for t in signature.template
        if isinstance(t, TypeParam) and re.match("bool|u?int", str(arguments[t.name]))
    ]


def build(
    signature: Signature,
    arguments: Mapping[str, Value],
    job_for: Callable[[Mapping[str, Value]], jobs.Job],
    make: Callable[[jobs.Job], Product] = jobs.build_library,
    check: Callable[[jobs.Job], Product] = jobs.check,
) -> Product:
    """Returns `make(job_for(arguments))`, or raises `TypeError`."""
    names = integer_types(signature, arguments)
    if not names:
        return make(job_for(arguments))
    product, place = None, ""
    try:
        product = make(_strict(job_for(arguments)))
        found = _count(product.log)
    except CompileError as error:
        found, place = _count(error.log), str(error).partition(": ")[0]
        if not found:
            raise
    if found and found > _count_with_floats(
        job_for({**arguments, **dict.fromkeys(names, "float32")}), check
    ):
        raise TypeError(_message(signature, arguments, names, place))
    return product or make(job_for(arguments))


def _strict(job: jobs.Job) -> jobs.Job:
    warn = ("-Wfloat-conversion",) if job.target != "cuda" else ()
    return replace(job, flags=(*job.flags, "-DFERRULE_INTEGER_TYPES", *warn))


def _count(log: str) -> int:
    return len(_FAILED.findall(log)) + len(_TRUNCATED.findall(log))


def _count_with_floats(job: jobs.Job, check: Callable[[jobs.Job], Product]) -> int:
    try:
        return _count(check(_strict(job)).log)
    except CompileError as error:
        return _count(error.log)


def _message(
    signature: Signature, arguments: Mapping[str, Value], names: list[str], place: str
) -> str:
    types = ", ".join(f"{name} is {arguments[name]}" for name in names)
    sources = [p.name for p in signature.arguments if p.element in [*map(Generic, names)]]
    because = f", from {' and '.join(sources)}" if sources else ""
    where = f" at {place}" if place else ""
    return (
        f"{signature.name}: {types}{because}, but the op does {_MARKER}{where}; pass floats, "
        "such as 1.0 or x.astype(jnp.float32), or cast to float in the op"
    )
