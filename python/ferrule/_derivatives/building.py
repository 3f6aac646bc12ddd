"""Builds a form by the fastest method that the compiler accepts for its kernel."""

import os
import re
from dataclasses import dataclass, replace

from ferrule._build import jobs, process, toolchain
from ferrule._build.cache import Product
from ferrule._derivatives import floats, glue, methods
from ferrule._derivatives.attempts import attempt
from ferrule._derivatives.form import COTANGENT, GRADIENT, TAPE, Form
from ferrule._derivatives.reversal.kernel import reverse
from ferrule._errors import CompileError
from ferrule._lanes import build as lanes
from ferrule._lanes import plan as plans
from ferrule._native import checked, cuda
from ferrule._native import glue as native_glue
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import Tuning
from ferrule._runtime import Stride
from ferrule._signature.model import Role
from ferrule._source import Source, expansion
from ferrule._source.tokens import tokenise

# A user's define that rules out every method but the tape.
_ALWAYS_TAPE = "FERRULE_ALWAYS_TAPE"
# From the message of `prove` in ferrule/autodiff/replay.h.
_UNPROVED = b"this gradient needs a tape"
_FLAGS = {
    "gcc": (
        # `flatten` does not inline the clones that these passes make of helpers and lambdas.
        *("-fno-ipa-sra", "-fno-ipa-cp", "-fno-partial-inlining"),
        # Clearing a short gradient by `rep stos` stalls the additions that follow.
        "-fno-tree-loop-distribute-patterns",
    ),
    "clang": ("-mllvm", "-inline-threshold=100000"),  # Its `flatten` goes only one call deep.
}
_ROUNDS = re.compile(r"\b(?:floor|ceil|trunc|round|rint|nearbyint|logb)\b")
# Such as `&x(i, 0)`, where `&` follows no operand.
_ADDRESS = re.compile(r"(?:[=(,{?:+]|\breturn|\*\s*\))\s*&(?!&)[\s(]*\w+\s*[(\[]|addressof")

Macros = tuple[str, ...]


@dataclass(frozen=True)
class Request:
    source: Source
    primal: Instance
    form: Form
    instance: Instance  # Of the form.
    platform: str
    tuning: Tuning


@dataclass(frozen=True)
class Built:
    method: str
    library: Product
    grain: int = 1
    takes_tape: bool = True


def build(request: Request) -> Built:
    primal, form = request.primal, request.form
    method = methods.tape(primal) if form.reverse else methods.FORWARD
    if form.reverse and _ALWAYS_TAPE not in dict(request.source.options.defines):
        duals = methods.duals(primal, form, dict(request.tuning.sizes))
        eager = form.thorough and not checked.is_checked(request.source)
        if eager and duals and (built := _by_lanes(request, duals)):
            return built
        if eager and not duals and (built := _by_reversal(request) or _by_replay(request)):
            return built
        method = duals or method
    for macros in _dialects(request, method):
        if library := attempt(_job(request, method, macros), request.platform):
            return Built(method.name, library, takes_tape=method.takes_tape)
    try:
        library = cuda.build_library(_job(request, method, ()), request.platform)
    except CompileError as error:
        raise _explain(primal, error) from None
    return Built(method.name, library, takes_tape=method.takes_tape)


def _by_reversal(request: Request) -> Built | None:
    """From the text as the CPU's compiler sees it, which may not be what nvcc sees."""
    source, primal = request.source, request.primal
    if request.platform != "cpu" or request.form.directions:
        return None
    kept = jobs.preprocess(
        source.job(label=primal.signature.name), expansion.keep, expansion.VERSION
    )
    found = reverse(
        tokenise(expansion.load(kept).pieces),
        primal,
        dict(request.tuning.sizes),
        _along_batch(request),
    )
    if isinstance(found, str):
        say(f"{primal.signature.name} is not reversed, because {found}")
        return None
    code = lanes.twins(plans.Plan("", twins=found.text), source)
    method = glue.Method("reversal", "reversal/launch.h", found.function, code=code)
    op = native_glue.describe_op(request.instance, request.tuning, glue.FUNCTION)
    entry = native_glue.entry(
        "autodiff/reversal/launch.h",
        op,
        f"ad::reversal::run<{'ad::reversal::ByRows<Op>' if found.by_rows else 'Op'}>",
    )
    for macros in _dialects(request, method):
        if library := attempt(_job(request, method, macros, entry), "cpu"):
            return Built(method.name, library, takes_tape=False)
    return None


def _along_batch(request: Request) -> frozenset[str]:
    """The scalars of which each member has its own, if members share everything else."""
    arrays, strides = request.instance.signature.arrays, request.tuning.strides
    found = set()
    for param in request.primal.signature.arrays:
        names = (param.name, param.name + COTANGENT, param.name + GRADIENT)
        own = [(p, stride) for p, stride in zip(arrays, strides, strict=True) if p.name in names]
        if all(s is Stride.DENSE and not p.dims and p.role is not Role.SUM for p, s in own):
            found.add(param.name)
        elif param.role not in (Role.IN, Role.SUM) or any(s is not Stride.SHARED for _, s in own):
            return frozenset()
    return frozenset(found)


def say(text: str) -> None:
    if os.environ.get("FERRULE_VERBOSE", "0") not in ("", "0"):
        process.say(text)


def _by_replay(request: Request) -> Built | None:
    """The host's optimiser has to prove a layout right, which then holds on any platform."""
    layouts = methods.replays(request.primal, request.form)
    for macros in _dialects(request, layouts[0]) if layouts else ():
        for method in layouts:
            library = attempt(_job(replace(request, platform="cpu"), method, macros), "cpu")
            if library is None:
                break
            if _UNPROVED not in library.path.read_bytes():
                if request.platform != "cpu":
                    library = attempt(_job(request, method, macros), request.platform)
                return Built(method.name, library) if library else None
        else:
            break
    return None


def _by_lanes(request: Request, duals: glue.Method) -> Built | None:
    """Duals run by lanes where a large call of the kernel itself would."""
    primal, form, signature = request.primal, request.form, request.instance.signature
    active = [p for p in primal.signature.arrays if p.name in floats.active(primal)]
    simple = all(not p.dims and p.role not in (Role.SUM, Role.SCRATCH) for p in active)
    if request.platform != "cpu" or form.directions or primal.signature.has_team or not simple:
        return None
    strides = dict(zip((p.name for p in signature.arrays), request.tuning.strides, strict=True))
    own = tuple(
        Stride.DENSE if p.role in (Role.OUT, Role.INOUT) else strides[p.name]
        for p in primal.signature.arrays
    )
    plan = plans.choose(request.source, primal, replace(request.tuning, strides=own, large=True))
    if not plan.gang or plan.staged:
        return None
    # Tangents take the registers that more lanes would.
    lane_bytes = 8 if floats.working_type(primal) == "float64" else 4
    plan = replace(plan, gang=min(plan.gang, 2 * plan.register // lane_bytes))
    width = (f"FERRULE_LANE_BYTES {plan.register}", f"FERRULE_GANG {plan.gang}")
    method = replace(duals, header="ganged.h")
    op = native_glue.describe_op(request.instance, request.tuning, glue.FUNCTION)
    entry = (
        f"{lanes.twins(plan, request.source)}namespace ferrule::detail::glue {{\n{op}}}\n"
        + glue.gang(primal, form, signature, method, plan)
        + native_glue.entry(lanes.HEADER, "", f"lanes::Launch<{glue.GANG}>::run")
    )
    for macros in _dialects(request, method):
        if library := attempt(_job(request, method, width + macros, entry), "cpu"):
            return Built("duals by lanes", library, plan.gang)
    return None


def _dialects(request: Request, method: glue.Method) -> list[Macros]:
    """Sets of macros for the headers, the fastest first. Each admits code that others don't."""
    text = request.source.expanded
    steps: list[Macros] = [(), *[("FERRULE_PLAIN_STEPS",)] * bool(_ROUNDS.search(text))]
    if not method.takes_tape:
        return steps
    sparse = request.primal.signature.grid and _ADDRESS.search(text)
    lazy = ("FERRULE_NO_ADDRESSES",) if sparse else ()
    ways = [lazy, ("FERRULE_WHOLE_ARRAYS",)] if method.name == "tape" else [lazy]
    return [arrays + step for arrays in ways for step in steps]


def _job(request: Request, method: glue.Method, macros: Macros, entry: str = "") -> jobs.Job:
    form, signature, on_cpu = request.form, request.instance.signature, request.platform == "cpu"
    tuning = request.tuning
    if form.fixed_tape and not method.takes_tape:  # Room for tapes limits the number of threads.
        tuning = replace(tuning, sizes=(*tuning.sizes, (str(TAPE.dims[0]), 0)))
    op = native_glue.describe_op(request.instance, tuning, glue.FUNCTION)
    if on_cpu:
        entry = entry or native_glue.entry("cpu/launch.h", op, "cpu::Launch<Op>::run")
    compiler = toolchain.host_compiler(request.source.options.cxx_flags)
    return request.source.job(
        prologue=glue.prologue(method, form, macros),
        epilogue=glue.kernel(request.primal, form, signature, method) + (entry or cuda.entry(op)),
        target="cpu" if on_cpu else "cuda",
        label=f"{signature.name}-{'vjp' if form.reverse else 'jvp'}",
        flags=(*_FLAGS[compiler.family], *lanes.flags(request.source)) if on_cpu else (),
    )


def _explain(primal: Instance, error: CompileError) -> CompileError:
    types = floats.float_types(primal)
    return CompileError(
        f"{error}\n{primal.signature.name} cannot be differentiated as written. In a derivative "
        f"{' and '.join(types)} is a class, which does not convert to float or int by itself. "
        f"Make local variables {types[0]} or auto, make helpers templates, and call Ferrule's "
        "maths (exp, not expf); static_cast a value whose derivative may be dropped. Or give "
        "the op a rule with op.with_derivatives(jvp=..., vjp=...) or jax.custom_vjp.",
        error.log,
    )
