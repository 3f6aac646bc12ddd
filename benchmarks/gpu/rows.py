"""The rows that the GPU benchmark times, and their targets."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import workloads
from benchmarks.gpu.cases import CASES, Case, Size, normal
from benchmarks.harness import FERRULE, JNP, Result, Row, in_loop, jitted

HAND, COPY = "hand-written", "copy"
COLUMNS = (FERRULE, JNP, HAND, COPY)

# For the geometric mean of Ferrule's speed as a multiple of the hand-written.
_LEAST_FOR_VALUES, _LEAST_FOR_GRADIENTS = 0.9, 0.8


def _positive_pair(size: int) -> list[jax.Array]:
    return [jnp.abs(normal(size, seed=seed)) for seed in (0, 1)]


_DOT = Case("dot", "dot", lambda a, b: jnp.sum(a * b), _positive_pair)
_KEPLER = Case("kepler", "kepler", workloads.kepler_jnp, lambda n: workloads.kepler_inputs(n // 4))
_ADD = Case("add in a loop", "add", jnp.add, lambda _: _positive_pair(256))
_COPY = Case("copy", "copy", lambda x: x, lambda size: [jnp.zeros(size, jnp.float32)])

# The last three are in no mean, and each has the target of values for itself.
TIMED = (*CASES, _DOT, _KEPLER, _ADD)


@dataclass(frozen=True)
class Setting:
    simulated: bool
    size: Size
    queued: int  # The calls for one wait, so that the device's time counts and the host's does not.
    steps: int  # Of a loop.
    rounds: int


ON_A_GPU = Setting(simulated=False, size=Size.TIMED, queued=20, steps=1000, rounds=11)
REHEARSAL = Setting(simulated=True, size=Size.REHEARSED, queued=2, steps=10, rounds=1)


def build(case: Case, setting: Setting) -> None:
    """Builds Ferrule's side, and takes none of the device's memory."""
    shapes = jax.eval_shape(lambda: case.arguments(setting.size))
    jax.jit(case.with_ferrule(simulated=setting.simulated)).lower(*shapes)


def row(case: Case, setting: Setting) -> Row:
    arguments = case.arguments(setting.size)
    functions = {
        FERRULE: case.with_ferrule(simulated=setting.simulated),
        JNP: case.with_jnp(),
        HAND: case.by_hand(simulated=setting.simulated),
    }
    plain = Row(
        case.name,
        contenders={},
        targets={JNP: 1.0} if case in CASES else {HAND: _LEAST_FOR_VALUES},
        tolerance=max(case.tolerance, 1e-3),
        incomparable=(COPY,),
        rounds=setting.rounds,
    )
    if case is _ADD:
        return replace(
            plain, contenders=_looped(functions, arguments, setting), calls=setting.steps
        )
    contenders = {label: _queued(each, arguments, setting) for label, each in functions.items()}
    copied = _COPY.make_arguments(case.least_bytes(arguments) // 8)
    contenders[COPY] = _queued(_COPY.by_hand(simulated=setting.simulated), copied, setting)
    return replace(plain, contenders=contenders, calls=setting.queued)


def summary(results: Sequence[Result]) -> Iterator[str]:
    """A mean meets its target only if it has all its rows."""
    speeds = {result.row.name: result.speed(HAND) for result in results}
    modes = (("Values", False, _LEAST_FOR_VALUES), ("Gradients", True, _LEAST_FOR_GRADIENTS))
    for title, is_gradient, least in modes:
        names = [case.name for case in CASES if case.is_gradient == is_gradient]
        if found := [speeds[name] for name in names if name in speeds]:
            mean = statistics.geometric_mean(found)
            verdict = (
                "incomplete" if len(found) < len(names) else "met" if mean >= least else "missed"
            )
            yield (
                f"{title}: {mean:.2f}x hand-written, as the geometric mean of {len(found)} of "
                f"{len(names)} rows. Target {least}x: {verdict}."
            )
    slower = [result.row.name for result in results if JNP in result.missed]
    yield f"Slower than jax.numpy: {', '.join(slower) or 'none'}."


def _queued(
    function: Callable[..., Any], arguments: Sequence[jax.Array], setting: Setting
) -> Callable[[], Any]:
    run = jitted(function, *arguments)

    def many() -> Any:
        for _ in range(setting.queued - 1):
            run()
        return run()

    return many


def _looped(
    functions: Mapping[str, Callable[..., Any]], arguments: Sequence[jax.Array], setting: Setting
) -> dict[str, Callable[[], Any]]:
    step, start = arguments
    return {
        label: in_loop(partial(add, step), start, setting.steps) for label, add in functions.items()
    }
