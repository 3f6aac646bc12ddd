"""What it costs a function to take a state."""

from collections.abc import Iterator
from pathlib import Path

import ferrule
from benchmarks import handlers, workloads
from benchmarks.harness import FERRULE, PLAIN, Row, in_loop

_CALLS = 20_000
_FIXED = "handler with one fixed state"


def rows() -> Iterator[Row]:
    x = workloads.normal(16)
    steps = {
        FERRULE: ferrule.load(Path(__file__).parents[1] / "functions.cc").add_ramp,
        PLAIN: handlers.handler("stateful.cc", "PlainAddRamp", x),
        _FIXED: handlers.handler("stateful.cc", "FixedAddRamp", x),
    }
    yield Row(
        "function with state, each call in a loop",
        {label: in_loop(step, x, _CALLS) for label, step in steps.items()},
        {PLAIN: 1 / 1.5, _FIXED: 1 / 1.5},
        calls=_CALLS,
    )
