"""Runs the compiler on a kernel, and builds the C++ that it gives."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ferrule import _compiler
from ferrule._build import clang, jobs, process
from ferrule._build.cache import Product
from ferrule._build.flags import matching
from ferrule._build.options import BuildOptions
from ferrule._errors import CompileError
from ferrule._native import (
    checked,
    compiler_warnings,
    cuda,
    glue,
    guards,
    lines,
    linked_code,
    reading,
)
from ferrule._programs.code import CodeFile
from ferrule._programs.instance import SIMULATOR, Build, Instance, Room, Term
from ferrule._programs.tuning import Tuning
from ferrule._signature.model import ArrayParam, IndexParam, Param, Role, Signature, StaticParam
from ferrule._simulator import native
from ferrule._source import Source

# The compiler has fused what may be, and its vectors are wider than registers.
_CPU_FLAGS = ("-O2", "-w", "-ffp-contract=off", "-fbracket-depth=100000", "-fno-stack-protector")
# These passes take time quadratic in the length of a function.
_LONG_FLAGS = (
    *("-fno-slp-vectorize", "-fno-vectorize", "-fno-unroll-loops"),
    *("-mllvm", "-rotation-max-header-size=0"),
)
_DEBUGGING = r"-G$|--device-debug|-lineinfo|--generate-line-info"
_REGISTERS = ((rb"\+avx512dq", 64), (rb"\+avx2", 32), (b"", 16))

_Result = TypeVar("_Result")


class Refused(Exception):
    """The compiler does not take a kernel. `cause` completes "because ..."."""

    def __init__(self, cause: str, place: str = "", error: CompileError | None = None) -> None:
        super().__init__(f"{cause} at {place}" if place else cause)
        self.cause, self.place, self.error = cause, place, error


def translate(
    source: Source, kernel: Instance, call: Instance, request: _compiler.Request, platform: str
) -> _compiler.Output:
    if source.options.links_code and reading.WEAK in reading.text_if_readable(
        source, kernel, platform
    ):
        raise Refused("code that it links may replace a weak function")
    if platform != "cpu":  # What the launch of `call` passes.
        own = (_device_name(call.signature, param) for param in call.signature.params)
        request.params = [*own, *(f"e{slot}" for slot in range(len(call.extents)))]
    output = run(_compiler.compile, source, kernel, request, platform)
    for name, text in output.trace:
        process.say(f"{kernel}, after the pass `{name}`:\n{text}")
    return output


def run(
    entry: Callable[[bytes, _compiler.Request], _Result],
    source: Source,
    kernel: Instance,
    request: _compiler.Request,
    platform: str,
) -> _Result:
    """Calls an entry of the compiler on a kernel. Raises `Refused`."""
    try:
        order = request.directions + request.reverse
        product = reading.read(source, kernel, platform, order, request.general)
    except CompileError as error:
        # A compiler that was stopped, or a full disk, says nothing about the kernel.
        if not re.search(r"\d: (fatal )?error", error.log):
            raise
        first = str(error).partition("\n")[0]
        raise Refused(f"Ferrule's Clang does not take it: {first}", error=error) from None
    compiler_warnings.show(source, product)
    llvm = product.path.read_bytes()
    request.register_bytes = next(size for mark, size in _REGISTERS if re.search(mark, llvm))
    request.safe = checked.is_safe(source)
    request.catches = source.mentions(r"\bcatch\b")
    request.fuses = "-ffp-contract=off" not in source.options.cxx_flags
    request.fuses &= not source.mentions(r"\b__[fd](add|sub|mul)_rn\b")  # CUDA never fuses these.
    request.fuses &= not kernel.definition.signature.collects
    if kernel.finds_ties:  # The first run has printed.
        llvm = re.sub(rb"(?:tail )?call [^@\n]*@printf\(.*", b"add i32 0, 0", llvm)
    request.traced = os.environ.get("FERRULE_VERBOSE") == "2"
    try:
        return entry(llvm, request)
    except _compiler.Refusal as refusal:
        cause, place = map(jobs.unmirrored, refusal.args)
        raise Refused(cause, place) from None
    except AssertionError as fault:
        raise CompileError(
            f"{kernel}: Ferrule's compiler has a fault: {fault}; please report it, with the source"
        ) from None


def build(
    source: Source, call: Instance, tuning: Tuning, platform: str, output: _compiler.Output
) -> Build:
    # A bundle stores no table of lines, and the simulator's findings and debuggers read them.
    flags = source.options.nvcc_flags if platform == "cuda" else ()
    as_is = source.options.relocatable or native.is_observing or matching(flags, _DEBUGGING)
    code, marks = (output.code, {}) if as_is else lines.marked(output.code)

    def file() -> CodeFile:
        if platform == "cpu":
            library = _for_cpu(source, call.label, code, output)
        else:
            entry = glue.launch(glue.describe_op(call, tuning, output), "cuda")
            text = f'{code}#line 1 "ferrule-generated.cu"\n{entry}'
            library = _for_cuda(source, call.label, text, platform)
        return CodeFile(library.path, "ferrule_entry", "", source.name)

    if platform == "cpu":
        return Build(file, tuning, output.grain, lines=marks)
    return replace(cuda.kernel_build(source, file, tuning, _room(call, output)), lines=marks)


def _for_cpu(source: Source, label: str, code: str, output: _compiler.Output) -> Product:
    given = source.options
    machine = matching(given.cxx_flags, clang.MACHINE)
    options = BuildOptions(cxx_flags=(*machine, *matching(given.cxx_flags, "-O[0-3sz]$"), "-lm"))
    flags = (*_CPU_FLAGS, *_LONG_FLAGS * output.is_long)
    if output.is_general:
        own = (*options.cxx_flags, *clang.for_linking(given.cxx_flags))
        options = replace(given, include_dirs=(), defines=(), cxx_flags=own)
        options = linked_code.options_for(source, options, "cpu")
        if (given.links_code or '"realloc"' in code) and checked.is_safe(source):
            code, flags = f"{code}#include <ferrule/cpu/guards.h>\n", (*flags, *guards.WRAPPING)
    else:
        flags += ("-fno-exceptions",)
    return jobs.build_library(jobs.Job(code, label, options, "clang", flags))


def _device_name(signature: Signature, param: Param) -> str:
    if isinstance(param, ArrayParam):
        return f"p{signature.arrays.index(param)}"
    if isinstance(param, StaticParam):
        return f"t{signature.statics.index(param)}"
    return "at" if isinstance(param, IndexParam) else "team"


def _room(call: Instance, output: _compiler.Output) -> Room:
    arrays = [call.signature.arrays[slot] for slot in output.idle]
    idle = tuple(array.name for array in arrays if array.role is Role.SCRATCH)
    terms = tuple(
        Term(min(int(size), 1 << 62), " ".join(names)) for names, size in output.tape_bytes
    )
    return Room(idle, terms, output.is_open, output.scatters)


def _for_cuda(source: Source, label: str, text: str, platform: str) -> Product:
    """Nothing of the source is in the job, so that an edit which leaves `text` alone is free."""
    own, given = "(?!-include|-imacros)", source.job().options
    cxx, nvcc = matching(given.cxx_flags, own), matching(given.nvcc_flags, own)
    options = replace(given, libraries=(), linked=(), cxx_flags=cxx, nvcc_flags=nvcc)
    flags = ("-DFERRULE_OWN_ORDER", *("-fmad=false", "-w") * (platform != SIMULATOR))
    job = jobs.Job(text, label, options, "cuda", flags, origin=source.name)
    return cuda.build_library(job, platform)
