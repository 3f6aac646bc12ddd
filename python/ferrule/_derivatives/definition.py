"""A form of a kernel's derivative, as an ordinary kernel that can be built."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ferrule._derivatives import building, floats
from ferrule._derivatives.form import TAPE, Form, general_forward, general_reverse, signature_of
from ferrule._native import cuda
from ferrule._native.definition import NativeDefinition
from ferrule._programs import resolve
from ferrule._programs.instance import Build, Definition, Instance
from ferrule._programs.tuning import Tuning
from ferrule._signature.model import Kind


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
        source = self.native.source
        request = building.Request(source, self.primal, self.form, instance, platform, tuning)
        built = building.build(request)
        building.say(f"{self.signature.name} is differentiated by {built.method}")
        code = self.native.open(built.library)
        if platform == "cpu":
            return Build(code, tuning, grain=built.grain)
        build = cuda.kernel_build(source, code, tuning)
        return build if built.takes_tape else replace(build, idle_scratch=(TAPE.name,))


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
