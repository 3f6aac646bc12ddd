"""Builds a kernel for the CPU by lanes, where they beat the plain loop."""

from collections.abc import Mapping
from dataclasses import replace

from ferrule._build import jobs
from ferrule._build.cache import Product
from ferrule._lanes import build as lanes
from ferrule._lanes.plan import Plan, choose
from ferrule._native import checked, compiler_warnings, glue, integers
from ferrule._programs.instance import Instance
from ferrule._programs.tuning import Tuning
from ferrule._signature.model import Value
from ferrule._source import Source


def build(source: Source, instance: Instance, tuning: Tuning) -> tuple[Product | None, Plan]:
    """There is no library if the plain loop should run."""
    if checked.is_checked(source):
        return None, Plan("a checked build runs one invocation at a time")
    definition, plan = instance.definition, choose(source, instance, tuning)
    if not plan.gang:
        return None, plan

    def job_for(arguments: Mapping[str, Value]) -> jobs.Job:
        function = glue.function_name(definition.signature, arguments)
        op = glue.describe_op(definition.instance(arguments), tuning, function)
        # The twin is what runs, but the compiler warns only of a template that it instantiates.
        op += f"[[maybe_unused]] inline constexpr auto kAsWritten = &{function};\n"
        entry = glue.entry(lanes.HEADER, op + lanes.gang(plan, function), lanes.RUN)
        name, flags = (
            definition.signature.name,
            (*lanes.flags(source), *compiler_warnings.flags(source)),
        )
        prologue, epilogue = lanes.prologue(plan), lanes.twins(plan, source) + entry
        return source.job(prologue=prologue, epilogue=epilogue, label=name, flags=flags)

    outcome = lanes.attempt(
        job_for(instance.arguments),
        lambda: integers.build(definition.signature, instance.arguments, job_for),
    )
    if isinstance(outcome, Product):
        return outcome, plan
    return None, replace(
        plan, gang=0, grain=1, reason=f"the compiler refused its masked form: {outcome}"
    )
