"""Builds functions and effects, which run on the host and belong to one platform."""

import os
from collections.abc import Sequence

from ferrule._build import jobs
from ferrule._native import glue, guards
from ferrule._programs import tuning
from ferrule._programs.instance import Instance
from ferrule._signature.model import Kind, Signature
from ferrule._source import Source


def platform_of(source: Source) -> str:
    return "cuda" if source.language == "cuda" else "cpu"


def check_platform(source: Source, signature: Signature, platform: str) -> None:
    if platform != platform_of(source):
        wanted = ".cu" if platform == "cuda" else ".cc"
        raise NotImplementedError(
            f"{signature.name}: is called on {platform}, but the {signature.kind.value} in "
            f"{source.name} is for {platform_of(source)} alone; move the arguments there, or "
            f"declare it in a {wanted} file too, and pass both files to ferrule.load"
        )


def built_with(source: Source, signature: Signature) -> list[Signature]:
    """The ops in the library of `signature`. Those that are no templates share their globals."""
    if signature.template:
        return [signature]
    return [s for s in source.signatures if s.kind is not Kind.KERNEL and not s.template]


def symbol(source: Source, signature: Signature) -> str:
    return f"ferrule_entry_{[s.name for s in source.signatures].index(signature.name)}"


def job(source: Source, instances: Sequence[Instance]) -> jobs.Job:
    platform = platform_of(source)
    epilogue = f"#include <ferrule/{platform}/function.h>\n"
    for instance in instances:
        declared, signature = instance.definition.signature, instance.signature
        name, whole_batch = symbol(source, declared), str(signature.whole_batch).lower()
        run = f"{platform}::Function<Op, {whole_batch}>::run"
        epilogue += (
            f"namespace ferrule::detail::glue::{name}_op {{\n"
            f"{glue.describe_op(instance, tuning.general(signature))}"
            f"FERRULE_GLUE_ENTRY({name}, Op, {run})\n"
            "}\n"
        )
    label = instances[0].signature.name if len(instances) == 1 else os.path.basename(source.name)
    flags = guards.flags(source) if platform == "cpu" else ()
    prologue = "#define FERRULE_HOST_OPS"
    return source.job(platform, prologue=prologue, epilogue=epilogue, label=label, flags=flags)
