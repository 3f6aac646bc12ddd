"""An op that a C++ or CUDA source defines."""

import ctypes
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ferrule import _compiler
from ferrule._build import jobs
from ferrule._build.cache import Product
from ferrule._native import (
    checked,
    compiled,
    compiler_warnings,
    cuda,
    glue,
    host_ops,
    integers,
    races,
)
from ferrule._native.request import Sizes, request_for
from ferrule._programs import resolve
from ferrule._programs.code import CodeFile
from ferrule._programs.instance import Build, Definition, Instance
from ferrule._programs.tuning import Tuning, general
from ferrule._signature import dtypes
from ferrule._signature.model import Expression, Kind, Signature, Value
from ferrule._source import Source, suspicions

# Every source that this process has loaded, by digest. A stored program may name one after its
# ops were dropped, so the text stays; the code is unloaded with its last user.
_sources: dict[str, Source] = {}
_definitions: weakref.WeakValueDictionary[tuple[str, str], "NativeDefinition"] = (
    weakref.WeakValueDictionary()
)

# With these flags a user asks to see their own code run.
_WATCHING = ("-fsanitize", "--coverage", "-fprofile-")


class NativeDefinition(Definition):
    def __init__(self, source: Source, signature: Signature) -> None:
        super().__init__(signature, {"origin": "source", "digest": source.digest})
        self.source = source
        has_cuda = signature.kind is Kind.KERNEL or source.language == "cuda"
        self.simulated = source.options.simulate_cuda and has_cuda
        _sources[source.digest] = source
        _definitions[source.digest, signature.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.source, self.signature)

    def on(self, platform: str) -> Definition:
        if self.signature.kind is not Kind.KERNEL:
            host_ops.check_platform(self.source, self.signature, platform)
        return self

    def build(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        names = integers.integer_types(self.signature, instance.arguments)
        for doubt in suspicions.lost_fractions(self.source.expanded, self.signature, names):
            compiler_warnings.show_once(self.source, doubt)
        if self.signature.kind is not Kind.KERNEL:
            code = self._build_host_op(instance, platform)
            return Build(code, tuning, native_cuda=platform != "cpu")
        try:
            output = self.translate(instance, platform, tuning)
        except compiled.Refused:
            return self._build_as_written(instance, platform, tuning)
        if platform == "cpu":
            library = compiled.for_cpu(self.source, self.signature.name, output)
            return Build(self.open(library), tuning, output.grain)
        library = compiled.for_cuda(self.source, instance, tuning, platform, output)
        return cuda.kernel_build(self.source, self.open(library), tuning)

    def translate(
        self, instance: Instance, platform: str, tuning: Tuning, about: Sizes | None = None
    ) -> _compiler.Output:
        """Raises `compiled.Refused` for a kernel that must be built as it is written."""
        flags = self.source.options.cxx_flags
        if checked.is_checked(self.source) or any(f.startswith(_WATCHING) for f in flags):
            raise compiled.Refused("this build watches its accesses")
        request = request_for(instance, instance, tuning, platform, about=about)
        if platform != "cpu":
            request.params = compiled.device_params(instance)
        return compiled.translate(self.source, instance, request, platform)

    def _build_as_written(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        in_turn = bool(races.why_in_turn(self.source, instance, platform))
        if platform != "cpu":
            return self._build_for_cuda(instance, platform, tuning, in_turn)
        is_checked = checked.is_checked(self.source)
        if is_checked:
            tuning = general(instance.signature)
        job_for = partial(self.plain_job, tuning=tuning, in_turn=in_turn)
        library = integers.build(self.signature, instance.arguments, job_for)
        return Build(self.open(library), tuning, whole_members=is_checked)

    def plain_job(
        self, arguments: Mapping[str, Value], tuning: Tuning, in_turn: bool = False
    ) -> jobs.Job:
        """The kernel in the CPU's plain loop."""
        instance = self.instance(arguments)
        op = glue.describe_op(
            instance, tuning, glue.function_name(self.signature, arguments), in_turn=in_turn
        )
        run = checked.run(self.source, self.signature, "cpu::Launch<{}>::run")
        epilogue = checked.headers(self.source) + glue.entry("cpu/launch.h", op, run)
        flags = (*checked.flags(self.source), *compiler_warnings.flags(self.source))
        return self.source.job(epilogue=epilogue, label=self.signature.name, flags=flags)

    def _build_for_cuda(
        self, instance: Instance, platform: str, tuning: Tuning, in_turn: bool
    ) -> Build:
        def job_for(arguments: Mapping[str, Value]) -> jobs.Job:
            function = glue.function_name(self.signature, arguments)
            op = glue.describe_op(self.instance(arguments), tuning, function, in_turn=in_turn)
            run = checked.run(self.source, signature, cuda.LOOP, platform)
            return self.source.job(
                epilogue=checked.headers(self.source, platform) + cuda.entry(op, run),
                label=signature.name,
                target="cuda",
                flags=checked.flags(self.source, platform),
            )

        signature, arguments = self.signature, instance.arguments
        if self.source.language != "cuda" and integers.integer_types(signature, arguments):
            # Only the host's compiler says where a float is truncated.
            on_cpu = partial(self.plain_job, tuning=general(instance.signature))
            integers.build(signature, arguments, on_cpu, jobs.check)
            library = cuda.build_library(job_for(arguments), platform)
        else:
            library = self._build_library(instance, platform, job_for)
        return cuda.kernel_build(self.source, self.open(library), tuning)

    def _build_library(
        self, instance: Instance, platform: str, job_for: Callable[[Mapping[str, Value]], jobs.Job]
    ) -> Product:
        if platform == "cpu":
            return integers.build(self.signature, instance.arguments, job_for)
        make = partial(cuda.build_library, platform=platform)
        return integers.build(self.signature, instance.arguments, job_for, make, make)

    def _build_host_op(self, instance: Instance, platform: str) -> CodeFile:
        def job_for(arguments: Mapping[str, Value]) -> jobs.Job:
            together = host_ops.built_with(self.source, self.signature)
            instances = [_restore(self.source, each).instance(arguments) for each in together]
            return host_ops.job(self.source, instances)

        library = self._build_library(instance, platform, job_for)
        symbol = host_ops.symbol(self.source, self.signature)
        return self.open(library, symbol, host_ops.family(self.source, platform))

    def open(self, library: Product, symbol: str = "ferrule_entry", family: str = "") -> CodeFile:
        compiler_warnings.show(self.source, library)
        return CodeFile(library.path, symbol, family, self.source.name)

    def evaluate(self, default: Expression, element: str, arguments: Mapping[str, Value]) -> Value:
        if element == dtypes.STRING:
            return super().evaluate(default, element, arguments)
        epilogue = glue.describe_default(self.signature, default, element, arguments)
        path = self.source.compile(prologue="", epilogue=epilogue, label=self.signature.name)
        function = ctypes.CDLL(str(path)).ferrule_default
        if element in dtypes.FLOATS:
            function.restype = ctypes.c_double
        else:
            function.restype = ctypes.c_uint64 if element == "uint64" else ctypes.c_int64
        value: Value = function()
        return bool(value) if element == "bool" else value


def _restore(source: Source, signature: Signature) -> NativeDefinition:
    return _definitions.get((source.digest, signature.name)) or NativeDefinition(source, signature)


def _find(name: str, identity: Mapping[str, Any]) -> NativeDefinition | None:
    source = _sources.get(identity["digest"])
    signatures = [s for s in source.signatures if s.name == name] if source else []
    return _restore(source, signatures[0]) if source and signatures else None


resolve.register_finder("source", _find)
