"""Ferrule's own ops, which share a few generic targets and are told apart by an attribute."""

import functools
import re
from dataclasses import replace
from typing import Any

from ferrule._check.calls import Site
from ferrule._check.report import Finding
from ferrule._jax.primitive import call_p
from ferrule._jax.targets import SIMULATED_TARGETS, TARGET
from ferrule._programs.instance import SIMULATOR, Linked
from ferrule._programs.resolve import read_key
from ferrule._signature.model import Role, python_name
from ferrule._simulator import observing


def from_error(site: Site, error: str) -> list[Finding]:
    """The fault for which the op stopped itself, if that is what the error says."""
    # This is how an op's own checks word the faults that they stop a call for.
    if site.op_key and re.search("is out of range (for|of) ", error):
        kind, fix = "out-of-bounds", "correct the index, or guard it with require()."
    elif site.op_key and "was not written" in error:
        kind, fix = "output-unwritten", "assign to its elements."
    else:
        return []
    return [site.finding(kind, f"The op stops with: {error}", fix)]


def batches_itself(eqn: Any) -> bool:
    """Whether this is an op whose code sees one member at a time, and so cannot mix them up."""
    return eqn.primitive is call_p and not eqn.params["call"].instance.signature.whole_batch


def describe(site: Site, config: dict[str, Any]) -> Site:
    """Gives the site the names of its op and of the op's parameters."""
    if not site.target.startswith(TARGET) or "op" not in config:
        return site
    try:
        key = config["op"].value_bytes
        signature = read_key(key)[0].signature
    except (ValueError, AttributeError):
        return site
    sums = [param for param in signature.results if param.role is Role.SUM]
    starts = config["starts"].value if "starts" in config else ""
    started = [param for param, flag in zip(sums, starts, strict=False) if flag == "1"]
    handler = site.handler
    if handler and site.target in SIMULATED_TARGETS.values():
        handler = replace(handler, origin="simulator")
    return replace(
        site,
        handler=handler,
        op_key=key,
        name=signature.name,
        operand_names=tuple(python_name(p.name) for p in (*signature.arguments, *started)),
        result_names=tuple(python_name(p.name) for p in signature.results),
    )


@functools.cache  # It keeps the instrumented libraries loaded.
def instrument(key: bytes) -> Linked:
    """Links a simulated op anew, with every access followed. Runs in a child."""
    observing.start()
    instance, tuning = read_key(key)
    return instance.link_anew(SIMULATOR, tuning)
