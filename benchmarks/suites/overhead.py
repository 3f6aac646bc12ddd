"""What a call costs besides its work, and what a first build costs."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import ferrule
from benchmarks import handlers, workloads
from benchmarks.harness import FERRULE, PLAIN, Row, in_loop

_CALLS = 20_000
_EXAMPLE = Path(__file__).parents[2] / "examples" / "ops.cc"


def _first_call() -> None:
    """Reads the source, builds `kepler` and runs it, with nothing cached."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, FERRULE_CACHE_DIR=cache),
    ):
        ferrule.load(_EXAMPLE).kepler(1.0, 0.3).block_until_ready()


def _trivial_handler() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, library = handlers.FOLDER / "trivial.cc", Path(folder) / "trivial.so"
        handlers.compile_handlers(source, library, handlers.PLAIN_FLAGS)


def rows() -> Iterator[Row]:
    add, a, b = workloads.ops().add, workloads.normal(16), workloads.normal(16, seed=1)
    plain = handlers.plain("Add", a)
    yield Row(
        "16-element add, each call in a loop",
        {
            FERRULE: in_loop(lambda x: add(x, b), a, _CALLS),
            PLAIN: in_loop(lambda x: plain(x, b), a, _CALLS),
        },
        {PLAIN: 1 / 1.5},
        calls=_CALLS,
    )
    yield Row(
        "16-element add, eager",
        {FERRULE: lambda: add(a, b), PLAIN: lambda: plain(a, b)},
        {PLAIN: 1},
    )
    yield Row(
        "load, first build and call of kepler",
        {FERRULE: _first_call, PLAIN: _trivial_handler},
        {PLAIN: 2},
        incomparable=(PLAIN,),
        rounds=3,
    )
