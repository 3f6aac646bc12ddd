"""An op that a C++ or CUDA source defines."""

import threading
import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ferrule import _compiler
from ferrule._build import clang
from ferrule._build.cache import Product, digest_of
from ferrule._build.flags import matching
from ferrule._errors import CompileError
from ferrule._native import (
    adapters,
    compiled,
    compiler_warnings,
    cuda,
    defaults,
    dropped_calls,
    fractions,
    glue,
    guards,
    hazards,
    host_ops,
    linked_code,
    reading,
    unset_locals,
    wide_locals,
)
from ferrule._native.request import Sizes, request_for
from ferrule._programs import resolve
from ferrule._programs.code import CodeFile
from ferrule._programs.instance import Build, Definition, Instance, Pending
from ferrule._programs.tuning import Tuning
from ferrule._signature.model import Expression, Kind, Signature, Value
from ferrule._source import Source, shared_variables

# Every source that this process has loaded, by digest. A stored program may name one after its
# ops were dropped, so the text stays; the code is unloaded with its last user.
_sources: dict[str, Source] = {}
_definitions: weakref.WeakValueDictionary[tuple[str, str], "NativeDefinition"] = (
    weakref.WeakValueDictionary()
)

# With these flags a user asks to see their own code run.
_WATCHING = "-fsanitize|--coverage|-fprofile-"
_FOR_HOST = f"{_WATCHING}|-fopenmp$|-flto"


class NativeDefinition(Definition):
    def __init__(self, source: Source, signature: Signature) -> None:
        super().__init__(signature, {"origin": "source", "digest": source.digest})
        self.source = source
        is_portable = signature.kind is Kind.KERNEL and not signature.objects
        has_cuda = is_portable or source.language == "cuda"
        self.simulated = source.options.simulate_cuda and has_cuda
        self._admitted, self._admitting = dict[str, str](), threading.Lock()
        _sources[source.digest] = source
        _definitions[source.digest, signature.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.source, self.signature)

    def on(self, platform: str) -> Definition:
        if self.signature.kind is not Kind.KERNEL:
            host_ops.check_platform(self.source, self.signature, platform)
        elif self.signature.objects and platform != "cpu":
            raise NotImplementedError(
                f"{self.signature.name}: takes an object, which lies in the host's memory, so it "
                "is for the CPU alone; pass arrays to a kernel on CUDA, or write a function"
            )
        return self

    def needs_float(self, name: str, arguments: Pending, given_float: bool) -> bool:
        return fractions.needs_float(self.source, self.signature, name, arguments, given_float)

    def build(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        if self.signature.kind is not Kind.KERNEL:
            code = partial(self._build_host_op, instance, platform)
            return Build(code, tuning, native_cuda=platform != "cpu")
        try:
            output = self.translate(instance, platform, tuning)
        except compiled.Refused as refused:
            adapters.check_copies(instance, platform, f"{refused}, and so is built as written")
            return self._build_as_written(instance, platform, tuning)
        return compiled.build(self.source, instance, tuning, platform, output)

    def translate(
        self, instance: Instance, platform: str, tuning: Tuning, about: Sizes | None = None
    ) -> _compiler.Output:
        """Raises `compiled.Refused` for a kernel that must be built as it is written."""
        if matching(self.source.options.cxx_flags, _WATCHING):
            raise compiled.Refused("this build watches its accesses")
        request = request_for(instance, instance, tuning, platform, about=about)
        translate = partial(compiled.translate, self.source, instance, instance, request, platform)
        try:
            return translate()
        except compiled.Refused:
            found = hazards.of(self.source, instance, platform)
            if not (found.strays or found.error):
                raise
        # The general route is slower than the host's compiler or nvcc, but has every check.
        request.general = True
        try:
            return translate()
        except compiled.Refused as refused:
            if not found.error:
                raise
            raise CompileError(
                f"{found.error}, or load with safe=False if it cannot happen. The compiler would "
                f"see to it, but {refused}"
            ) from None

    def _build_as_written(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        """The kernel in the platform's plain loop."""
        source, name = self.source, self.signature.name
        found = hazards.of(source, instance, platform)
        op = glue.describe_op(instance, tuning, in_turn=bool(found.in_turn or found.alone))
        if platform != "cpu":
            job = source.job("cuda", epilogue=glue.launch(op, "cuda"), label=name)
            code = self.open(unset_locals.build_library(source, instance, job, platform))
            if platform == "cuda":
                dropped_calls.check(job)
            return cuda.kernel_build(source, code, tuning)
        # GCC checks no pointer into a view, and evaluates arguments in another order than the
        # derivatives do. But some flags, and some assembly, need the host's compiler.
        given, llvm = source.options.cxx_flags, reading.text_if_readable(source, instance, platform)
        suits = llvm and " asm " not in llvm and set(given) <= set(clang.for_building(given))
        by_clang = (found.is_own or (suits and instance.signature.inexact)) and not matching(
            given, _FOR_HOST
        )
        target = "clang" if by_clang else "cpu"
        flags = guards.flags(source, target, is_kernel=True)
        flags += ("-ffp-contract=off",) * self.signature.collects
        flags += ("-DFERRULE_ALONE",) * bool(found.alone) + ("-DFERRULE_SIZED",) * found.is_own
        job = source.job(target, epilogue=glue.launch(op, "cpu"), label=name, flags=flags)
        if by_clang:
            job = job.plus(*clang.AS_COMPILED).with_options(
                cxx_flags=clang.for_building(job.options.cxx_flags)
            )
        job = replace(job, options=linked_code.options_for(source, job.options, platform))
        code = self.open(wide_locals.build_library(source, instance, job, platform))
        return Build(code, tuning, 2**31 - 1 if found.alone else 1)

    def _build_host_op(self, instance: Instance, platform: str) -> CodeFile:
        source, is_apart = self.source, bool(self.signature.written_template)
        together = [instance] if is_apart else host_ops.plain_instances(source)
        if is_apart and self.signature.kind is Kind.EFFECT:
            self._admit(instance)
            together = host_ops.variants(self.signature, instance.arguments)
        job = host_ops.job(source, together)
        keeper = linked_code.keeper(source, platform)
        if keeper and keeper.snapshot == source.snapshot and not is_apart:
            library = linked_code.library(keeper, platform)
        else:
            options = linked_code.options_for(source, job.options, platform)
            library = cuda.build_library(replace(job, options=options), platform)
        if platform == "cuda":
            dropped_calls.check(job)
        # It names the builds in which a type has one meaning, so that they can share states.
        family = digest_of(source.digest, repr(source.options), platform)
        return self.open(library, host_ops.symbol(source, instance), family)

    def _admit(self, instance: Instance) -> None:
        """Refuses an instance of an effect that would need the variables of an earlier one."""
        function = glue.function_name(self.signature, instance.arguments)
        with self._admitting:
            both = self._admitted | {str(instance): function}
            if len(both) > max(len(self._admitted), 1):
                shared_variables.check(self.source, instances=dict(sorted(both.items())))
            self._admitted = both

    def open(self, library: Product, symbol: str = "ferrule_entry", family: str = "") -> CodeFile:
        compiler_warnings.show(self.source, library)
        return CodeFile(library.path, symbol, family, self.source.name)

    def evaluate(self, default: Expression, element: str, arguments: Mapping[str, Value]) -> Value:
        return defaults.evaluate(self.source, self.signature, default, element, arguments)


def _restore(source: Source, signature: Signature) -> NativeDefinition:
    return _definitions.get((source.digest, signature.name)) or NativeDefinition(source, signature)


def _find(name: str, identity: Mapping[str, Any]) -> NativeDefinition | None:
    source = _sources.get(identity["digest"])
    signatures = [s for s in source.signatures if s.name == name] if source else []
    return _restore(source, signatures[0]) if source and signatures else None


resolve.register_finder("source", _find)
