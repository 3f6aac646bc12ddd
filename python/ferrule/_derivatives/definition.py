"""A form of a kernel's derivative, as an ordinary kernel that can be built."""

import re
from collections.abc import Mapping
from typing import Any

from ferrule._build import jobs, toolchain
from ferrule._build.cache import Product
from ferrule._derivatives import floats, glue, methods
from ferrule._derivatives.attempts import attempt
from ferrule._derivatives.form import Form, general_forward, general_reverse, signature_of
from ferrule._errors import CompileError
from ferrule._native import checked, cuda
from ferrule._native import glue as native_glue
from ferrule._native.definition import NativeDefinition
from ferrule._programs import resolve
from ferrule._programs.instance import Build, Definition, Instance
from ferrule._programs.tuning import Tuning
from ferrule._signature.model import Kind

# A user's define that rules out every method but the tape.
_ALWAYS_TAPE = "FERRULE_ALWAYS_TAPE"
# From the message of `prove` in ferrule/autodiff/replay.h.
_UNPROVED = b"this gradient needs a tape"
# GCC's `flatten` passes over the clones that these passes make of helpers and lambdas.
_FLAGS = {"gcc": ("-fno-ipa-sra", "-fno-ipa-cp", "-fno-partial-inlining"), "clang": ()}
_ROUNDS = re.compile(r"\b(?:floor|ceil|trunc|round|rint|nearbyint|logb)\b")
# Such as `&x(i, 0)`, where `&` follows no operand.
_ADDRESS = re.compile(r"(?:[=(,{?:+]|\breturn|\*\s*\))\s*&(?!&)[\s(]*\w+\s*[(\[]|addressof")


class FormDefinition(Definition):
    def __init__(self, primal: Instance, form: Form) -> None:
        identity = {"origin": "derivative", "of": primal.describe(), "form": form.describe()}
        super().__init__(signature_of(primal, form), identity)
        self.primal = primal
        self.form = form
        self.simulated = primal.definition.simulated

    @property
    def native(self) -> NativeDefinition:
        assert isinstance(self.primal.definition, NativeDefinition)
        return self.primal.definition

    def build(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        if self.primal.definition.prebuilt:
            return self.primal.definition.build(instance, platform, tuning)
        code = self.native.open(self.library(platform, tuning))
        if platform == "cpu":
            return Build(code, tuning)
        return cuda.kernel_build(self.native.source, code, tuning)

    def library(self, platform: str, tuning: Tuning) -> Product:
        return self.choose(platform, tuning)[1]

    def choose(self, platform: str, tuning: Tuning) -> tuple[glue.Method, Product]:
        """The fastest method that is right for this kernel, and its library."""
        method = methods.tape(self.primal) if self.form.reverse else methods.FORWARD
        if self.form.reverse and _ALWAYS_TAPE not in dict(self.native.source.options.defines):
            if duals := methods.duals(self.primal, self.form, dict(tuning.sizes)):
                method = duals
            elif self.form.thorough and (replay := self._replay(platform, tuning)):
                return replay
        for macros in self._dialects(method):
            if library := attempt(self._job(platform, tuning, method, macros), platform):
                return method, library
        try:
            return method, cuda.build_library(self._job(platform, tuning, method, ()), platform)
        except CompileError as error:
            raise self._explain(error) from None

    def _replay(self, platform: str, tuning: Tuning) -> tuple[glue.Method, Product] | None:
        """The host's optimiser has to prove a layout right, which then holds on any platform."""
        if checked.is_checked(self.native.source):
            return None
        layouts = methods.replays(self.primal, self.form)
        for macros in self._dialects(layouts[0]) if layouts else ():
            for method in layouts:
                library = attempt(self._job("cpu", tuning, method, macros), "cpu")
                if library is None:
                    break
                if _UNPROVED not in library.path.read_bytes():
                    if platform != "cpu":
                        library = attempt(self._job(platform, tuning, method, macros), platform)
                    return (method, library) if library else None
            else:
                break
        return None

    def _dialects(self, method: glue.Method) -> list[tuple[str, ...]]:
        """Sets of macros for the headers, the fastest first. Each admits code that others don't."""
        text = self.native.source.expanded
        steps: list[tuple[str, ...]] = [
            (),
            *[("FERRULE_PLAIN_STEPS",)] * bool(_ROUNDS.search(text)),
        ]
        if not method.takes_tape:
            return steps
        lazy = ("FERRULE_NO_ADDRESSES",) if self.signature.grid and _ADDRESS.search(text) else ()
        ways = [lazy, ("FERRULE_WHOLE_ARRAYS",)] if method.loops == glue.PLAIN_LOOPS else [lazy]
        return [arrays + step for arrays in ways for step in steps]

    def _job(
        self, platform: str, tuning: Tuning, method: glue.Method, macros: tuple[str, ...]
    ) -> jobs.Job:
        op = native_glue.describe_op(self.instance({}), tuning, glue.FUNCTION)
        on_cpu = platform == "cpu"
        compiler = toolchain.host_compiler(self.native.source.options.cxx_flags)
        entry = (
            native_glue.entry("cpu/launch.h", op, "cpu::Launch<Op>::run")
            if on_cpu
            else cuda.entry(op)
        )
        return self.native.source.job(
            prologue=glue.prologue(method, self.form, macros),
            epilogue=glue.kernel(self.primal, self.form, self.signature, method) + entry,
            target="cpu" if on_cpu else "cuda",
            label=f"{self.signature.name}-{'vjp' if self.form.reverse else 'jvp'}",
            flags=_FLAGS[compiler.family] if on_cpu else (),
        )

    def _explain(self, error: CompileError) -> CompileError:
        types = floats.float_types(self.primal)
        return CompileError(
            f"{error}\n{self.signature.name} cannot be differentiated as written. In a derivative "
            f"{' and '.join(types)} is a class, which does not convert to float or int by itself. "
            f"Make local variables {types[0]} or auto, make helpers templates, and call Ferrule's "
            "maths (exp, not expf); static_cast a value whose derivative may be dropped. Or give "
            "the op a rule with op.with_derivatives(jvp=..., vjp=...) or jax.custom_vjp.",
            error.log,
        )


def definition_of(primal: Instance, form: Form) -> Definition:
    return primal.derived.get(form) or primal.derived.setdefault(form, FormDefinition(primal, form))


def first_derivatives(primal: Instance, platform: str) -> list[Definition]:
    """The definitions that serve every first derivative of a `prebuilt` op, whatever its shapes."""
    reverse = general_reverse(primal, platform)
    active = floats.active(primal)
    has_result = any(p.name in active for p in primal.signature.results)
    if primal.signature.kind is not Kind.KERNEL or floats.has_complex(primal):
        return []
    forms = (general_forward(), reverse) if reverse.gradients and has_result else ()
    return [definition_of(primal, form) for form in forms]


def _find(name: str, identity: Mapping[str, Any]) -> Definition:
    primal = resolve.find_instance(identity["of"])
    return definition_of(primal, Form.from_description(identity["form"]))


resolve.register_finder("derivative", _find)
