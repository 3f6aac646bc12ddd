"""Turns what the CUDA simulator observes into findings."""

from ferrule._check.calls import Call, Outcome
from ferrule._check.report import Finding, Unchecked
from ferrule._simulator.observing import UNCHECKED, Observation


def is_hint(observation: Observation) -> bool:
    """A read of an unwritten result is a fault only if the value reaches the function's results."""
    is_plain_read = observation.seen.endswith("which nothing has written")
    return observation.kind == "output-read" and observation.result is not None and is_plain_read


def _sentence(observation: Observation) -> str:
    place = f"At {observation.location}, " if observation.location else "On the simulator, "
    return f"{place}{observation.seen}."


def findings(call: Call, outcome: Outcome) -> list[Finding]:
    """One finding for each kind, which lists the first few places where it was seen."""
    seen: dict[str, dict[str | None, str]] = {}
    for each in outcome.simulated:
        if each.kind != UNCHECKED:
            seen.setdefault(each.kind, {}).setdefault(each.location, _named(call, each))
    return [call.site.finding(kind, " ".join([*at.values()][:4])) for kind, at in seen.items()]


def _named(call: Call, observation: Observation) -> str:
    sentence = _sentence(observation)
    roles = [
        ("operand", observation.operand, call.site.operand_names),
        ("result", observation.result, call.site.result_names),
    ]
    for role, index, names in roles:
        if index is not None and index < len(names):
            sentence = sentence.replace(f"{role} {index}", f"{role} {index}, {names[index]},", 1)
    return sentence


def unchecked(call: Call, outcome: Outcome) -> list[Unchecked]:
    lacks = (each for each in outcome.simulated if each.kind == UNCHECKED)
    return [call.site.unchecked(_sentence(each)) for each in lacks]


def first_read(outcome: Outcome) -> str:
    """A sentence on where a result was first read before it was written, if that is known."""
    return next((f" {_sentence(hint)}" for hint in outcome.hints), "")
