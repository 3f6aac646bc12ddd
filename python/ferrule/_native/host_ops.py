"""Builds functions and effects, which run on the host and belong to one platform."""

import itertools
import os
from collections.abc import Mapping, Sequence

from ferrule._build import jobs
from ferrule._native import adapters, glue, guards
from ferrule._programs import tuning
from ferrule._programs.instance import Definition, Instance
from ferrule._signature.model import GIVEN, Kind, Signature, Value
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


def plain_instances(source: Source) -> list[Instance]:
    """Of the ops that are no templates. They are built into one library, and share its globals."""
    ops = (op for op in source.signatures if op.kind is not Kind.KERNEL and not op.written_template)
    return [instance for op in ops for instance in variants(op, {})]


def variants(op: Signature, arguments: Mapping[str, Value]) -> list[Instance]:
    """With and without each optional argument. To C++ they are all one function."""
    names = [param.name for param in op.template if param not in op.written_template]
    return [
        Definition(op, {}).instance({**arguments, **dict(zip(names, given, strict=True))})
        for given in itertools.product((False, True), repeat=len(names))
    ]


def symbol(source: Source, instance: Instance) -> str:
    number = [op.name for op in source.signatures].index(instance.signature.name)
    given = (f"_{value:d}" for name, value in instance.arguments.items() if name.endswith(GIVEN))
    return f"ferrule_entry_{number}{''.join(given)}"


def job(source: Source, instances: Sequence[Instance]) -> jobs.Job:
    platform, entries = platform_of(source), []
    for instance in instances:
        adapters.check_copies(instance, platform, "it is on the device, and this code on the host")
        signature = instance.signature
        members = f"Extent<{len(instance.extents)}>" if signature.whole_batch else "Fixed<1>"
        op, name = glue.describe_op(instance, tuning.general(signature)), symbol(source, instance)
        entries.append(glue.entry(op, f"{platform}::Function<Op, {members}>::run", name))
    epilogue = f"#include <ferrule/{platform}/function.h>\n{''.join(entries)}"
    label = instances[0].signature.name if len(instances) == 1 else os.path.basename(source.name)
    flags = guards.flags(source) if platform == "cpu" else ()
    prologue = "#define FERRULE_HOST_OPS"
    return source.job(platform, prologue=prologue, epilogue=epilogue, label=label, flags=flags)
