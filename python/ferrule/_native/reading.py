"""Has Clang turn one invocation of a kernel into LLVM's text, for every build of its instance."""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import cache, partial

from ferrule._build import clang, inputs, jobs
from ferrule._build.cache import Product
from ferrule._build.flags import matching
from ferrule._errors import CompileError
from ferrule._native import (
    checked,
    compiler_warnings,
    glue,
    helper_rules,
    pointers,
    preparing,
    unreadable,
)
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import general
from ferrule._source import Source, device_code
from ferrule._source.device_code import Headers

_Edit = Callable[[bytes], bytes]

_FLAGS = (
    "-DFERRULE_READING",
    "-U_FORTIFY_SOURCE",
    "-fno-builtin-printf",  # CUDA has no `puts`.
    "-D_LIBCPP_NO_ABI_TAG",  # For the names in ferrule/reading/stand_ins.h.
    "-ffp-contract=off",
    *("-fcomplex-arithmetic=improved", *clang.AS_COMPILED),
    "-fno-stack-protector",
    "-fmerge-all-constants",  # Or stores would fill a local table, in each lane.
    "-Wno-unknown-warning-option",
    *clang.READING,
    *("-gline-tables-only", "-fdebug-compilation-dir=."),
    f"-fmacro-prefix-map=./{jobs.MIRROR}/=/",
    # The compiler knows the user's files by this folder.
    f"-fdebug-prefix-map={jobs.MIRROR}/={jobs.MIRROR}/",
)

_EXTERNAL_VARIABLE = re.compile(rb"^(@\S+ = )(?:dso_local |hidden )*global ", re.MULTILINE)
WEAK = "; has a weak symbol\n"
_PRINTING = "(f?printf|f?puts|putchar|fputc|fwrite)"


def read(
    source: Source, instance: Instance, platform: str, order: int = 0, general: bool = False
) -> Product:
    """For a derivative of `order`. Raises `CompileError` where Clang does not take the source.

    For a survey or the `general` route, a kernel may reach CUDA's intrinsics.
    """
    plain = read(source, instance, platform) if order else None
    if plain and not plain.path.read_bytes().endswith(helper_rules.MARK):
        return plain
    return job_and_text(source, instance, platform, order, general)[1]


def job_and_text(
    source: Source, instance: Instance, platform: str, order: int = 0, general: bool = True
) -> tuple[jobs.Job, Product]:
    def text_of(job: jobs.Job, *edits: _Edit) -> Product:
        version = f"{_version()} {[each.__name__ for each in edits]} to order {order}"
        return jobs.optimised_llvm(job, partial(_optimised, order, edits), version)

    def on_device(headers: Headers) -> tuple[jobs.Job, Product]:
        job = unreadable.without_errors(_job(source, instance, headers))
        trusting = [unreadable.trusting_toolkit] * (headers is Headers.TOOLKIT)
        product = text_of(job, *trusting, _closed)
        # A mark outside the kernel may stand for code that sets a variable as the library loads.
        has_marks = unreadable.check_marks(product.path.read_bytes(), job)
        return job, text_of(job, *trusting) if has_marks else product

    if not device_code.is_needed(source, platform):
        return (job := _job(source, instance)), text_of(job)
    usable = (each for each in Headers if source.has_nvcc or each is not Headers.TOOLKIT)
    *earlier, last = usable if general else [Headers.FOR_HOST]
    for headers in earlier:
        with contextlib.suppress(CompileError):
            return on_device(headers)
    return on_device(last)


def _job(source: Source, instance: Instance, headers: Headers | None = None) -> jobs.Job:
    declared = instance.definition.signature
    arrays = [f"ferrule_array{slot}" for slot in range(len(instance.signature.arrays))]
    epilogue = (
        "#include <ferrule/reading/invocation.h>\n"
        "#include <ferrule/reading/stand_ins.h>\n"
        "namespace ferrule::detail::glue {\n"
        f"{glue.describe_op(instance, general(instance.signature), reading=True)}"
        f'extern "C" void ferrule_invocation({", ".join(f"void* __restrict {a}" for a in arrays)})'
        f" {{\n  void* const data[] = {{{', '.join((*arrays, 'nullptr'))}}};\n"
        "  reading::invoke<Op>(Op::Params{}, data);\n"
        "}\n}\n"
    )
    make = partial(source.job, "clang", epilogue=epilogue, label=declared.name)
    job = device_code.job_with(headers, source, make) if headers else make()
    job = job.plus(
        *_FLAGS, *compiler_warnings.flags("clang"), *clang.GUARDING * checked.is_safe(source)
    )
    return job.with_options(cxx_flags=matching(job.options.cxx_flags, clang.MEANING))


def _optimised(order: int, edits: Sequence[_Edit], plain: bytes, optimiser: _Edit) -> bytes:
    for edit in edits:
        plain = edit(plain)
    optimise = partial(helper_rules.expanded, order=order, optimise=optimiser)
    prepared = preparing.prepared(plain)
    is_weak = any(re.match(rb"(define|\S+ =) weak ", each) for each in preparing.reached(plain))
    notes = pointers.note(plain) + WEAK.encode() * is_weak
    probed = preparing.with_probes(prepared)
    if probed and b"call void @ferrule.outside()" in (found := optimise(probed)):
        return notes + found
    return notes + optimise(prepared)


def _closed(plain: bytes) -> bytes:
    """No other library sees a variable, so LLVM may take one that nothing writes as a constant."""
    return _EXTERNAL_VARIABLE.sub(rb"\1internal global ", plain)


def prints(source: Source, instance: Instance) -> bool:
    """Whether a kernel has calls that its derivatives leave out: see src/compiler/read/read.cc."""
    llvm = text_if_readable(source, instance, "cpu") if source.mentions(rf"\b{_PRINTING}\b") else ""
    return bool(re.search(rf"@{_PRINTING}\(", llvm))


def text_if_readable(source: Source, instance: Instance, platform: str) -> str:
    try:
        return read(source, instance, platform).path.read_text("latin-1")
    except CompileError:
        return ""


@cache
def _version() -> str:
    modules = (preparing, helper_rules, pointers, unreadable)
    return str(
        [inputs.hash_of(str(each.__file__)) for each in modules] + [inputs.hash_of(__file__)]
    )
