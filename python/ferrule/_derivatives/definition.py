"""A form of a kernel's derivative, as an ordinary kernel that can be built."""

from collections.abc import Mapping
from typing import Any

from ferrule import _compiler
from ferrule._derivatives.form import TAPE, Form, from_description, general, signature_of
from ferrule._errors import CompileError
from ferrule._native import compiled
from ferrule._native.definition import NativeDefinition
from ferrule._native.request import Sizes, request_for
from ferrule._programs import resolve
from ferrule._programs.instance import Build, Definition, Instance
from ferrule._programs.tuning import Tuning
from ferrule._programs.tuning import general as general_tuning
from ferrule._signature.model import Kind


class FormDefinition(Definition):
    def __init__(self, primal: Instance, form: Form) -> None:
        identity = {"origin": "derivative", "of": primal.describe(), "form": form.describe()}
        super().__init__(signature_of(primal, form), identity)
        self.primal = primal
        self.form = form
        self.computes = "_".join(["jvp"] * form.directions + ["vjp"] * form.reverse)
        self.simulated = primal.definition.simulated

    @property
    def native(self) -> NativeDefinition:
        assert isinstance(self.primal.definition, NativeDefinition)
        return self.primal.definition

    def translate(
        self, instance: Instance, platform: str, tuning: Tuning, about: Sizes | None = None
    ) -> _compiler.Output:
        """Raises `compiled.Refused`."""
        primal, form = self.primal, self.form
        request = request_for(primal, instance, tuning, platform, form.active(primal), about)
        request.directions, request.reverse = form.directions, form.reverse
        request.later = form.later
        if platform != "cpu":
            request.tape = instance.signature.arrays.index(TAPE) if form.fixed_tape else -1
        return compiled.translate(self.native.source, primal, instance, request, platform)

    def build(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        if self.primal.definition.bundle_version:
            return self.primal.definition.build(instance, platform, tuning)
        try:
            self._check_ties(platform)
            output = self.translate(instance, platform, tuning)
        except compiled.Refused as refused:
            raise self._explained(refused) from None
        return compiled.build(self.native.source, instance, tuning, platform, output)

    def _check_ties(self, platform: str) -> None:
        """Code that is built as written rounds otherwise, so no value might equal its extreme."""
        if self.primal.finds_ties:
            try:
                self.native.translate(self.primal, platform, general_tuning(self.primal.signature))
            except compiled.Refused as why:
                cause = f"it has a Max or a Min and is built as written, as {why}"
                raise compiled.Refused(cause, error=why.error) from None

    def _explained(self, refused: compiled.Refused) -> CompileError:
        signature = self.signature
        remedy = "give the op a rule with op.with_derivatives(jvp=..., vjp=...) or jax.custom_vjp"
        if refused.error:
            text = f"{refused.error}\nClang must take {signature.name} to differentiate it"
            return CompileError(f"{text}; mend that, or {remedy}", refused.error.log)
        place = refused.place or f"{signature.file}:{signature.line}"
        lead = ". Or" if ";" in refused.cause else ";"
        text = f"{signature.name} cannot be differentiated, because {refused.cause}{lead} {remedy}"
        return CompileError(f"{place}: {text}", f"{place}: error: {text}")


def definition_of(primal: Instance, form: Form) -> Definition:
    return primal.derived.get(form) or primal.derived.setdefault(form, FormDefinition(primal, form))


def first_derivatives(primal: Instance, platform: str) -> list[Definition]:
    """The definitions that serve every first derivative of a bundled op, whatever its shapes."""
    roles = [array.role for array in primal.signature.inexact]
    has_one = any(role.is_argument for role in roles) and any(role.is_result for role in roles)
    if primal.signature.kind is not Kind.KERNEL or not has_one:
        return []
    return [definition_of(primal, general(primal, platform, mode)) for mode in (False, True)]


def _find(name: str, identity: Mapping[str, Any]) -> Definition:
    primal = resolve.find_instance(identity["of"])
    return definition_of(primal, from_description(primal, identity["form"]))


resolve.register_finder("derivative", _find)
