"""Runs a program in this process while a child makes its FFI calls."""

import collections
import contextlib
import itertools
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from ferrule import _probe
from ferrule._check import replay
from ferrule._check.calls import Attributes, Buffer, Call, Outcome, Site, Values
from ferrule._check.children import Child, Lab
from ferrule._check.program import SINK, SITE, Program
from ferrule._check.tracing import TAP

_Raw = Sequence[tuple[int, Sequence[int], int]]

# After a failure the program is fed zeros, on which a loop may never end.
_CALLS_AFTER_FAILURE = 2000


class Turn(NamedTuple):
    """Identifies a call across runs of one program."""

    site: int
    device: int
    number: int


class Event(NamedTuple):
    turn: Turn
    call: Call
    outcome: Outcome


@dataclass
class Run:
    """What happened in one run."""

    results: list[Values] = field(default_factory=list)
    escaped: dict[Turn, tuple[Buffer, ...]] = field(default_factory=dict)  # given to effects
    taps: dict[int, list[Values]] = field(default_factory=dict)
    reached: set[int] = field(default_factory=set)
    counts: collections.Counter[Any] = field(default_factory=collections.Counter)  # by signature
    failure: Event | None = None
    missing: Site | None = None  # a call that has no handler
    error: str | None = None  # from XLA or a Python callback

    @property
    def finished(self) -> bool:
        return self.failure is None and self.missing is None and self.error is None


def digest(buffers: Iterable[Buffer]) -> tuple[int, ...]:
    return tuple(zlib.crc32(buffer.data) for buffer in buffers)


def run_program(
    lab: Lab,
    program: Program,
    args: Sequence[Any],
    *,
    child: Child | None = None,
    fill: int = 0,
    timeout: float | None = None,
    on_call: Callable[[Event], tuple[Buffer, ...] | None] = lambda event: None,
) -> Run:
    """`on_call` sees each call that returns, and may give other results in place of its own."""
    run, lock, skipped = Run(), threading.Lock(), itertools.count(1)
    turns: collections.Counter[tuple[int, int]] = collections.Counter()
    raised: list[BaseException] = []

    def answer(index: int, call: Call) -> tuple[Buffer, ...] | None:
        site, turn = call.site, Turn(index, call.device, turns[index, call.device])
        turns[index, call.device] += 1
        run.reached.add(index)
        if site.target == TAP:
            values = [operand.values.reshape(operand.shape) for operand in call.operands]
            # An operand of zeros, such as a loop's first state, hides the terms that it multiplies.
            tap = _integer(call.attributes, TAP)
            run.taps[tap] = max(
                run.taps.get(tap, values), values, key=lambda v: sum(map(np.any, v))
            )
            return ()
        if not site.pure:
            run.escaped[turn] = call.operands
        arrays = [result for result in call.results if not result.is_token]
        # XLA never makes a pure call whose results are all empty.
        if site.target == SINK or (site.pure and arrays and not any(a.size for a in arrays)):
            return ()
        if site.handler is None:
            run.missing = site
            return None
        run.counts[call.signature] += 1
        outcome = maker.observe(timeout or lab.patience(call), replay.run, replace(call, fill=fill))
        if not outcome.returned:
            run.failure = Event(turn, call, outcome)
            return None
        return on_call(Event(turn, call, outcome)) or outcome.results

    def receive(attributes: Attributes, operands: _Raw, results: _Raw, device: int) -> None:
        """Takes the proxy's calls, on XLA's threads."""
        with lock:
            values = None
            if run.finished and not raised:
                try:
                    index = _integer(attributes, SITE)
                    call = _copy(program.sites[index], attributes, operands, results, device)
                    values = answer(index, call)
                except BaseException as error:  # XLA would turn even Ctrl-C into text.
                    raised.append(error)
            if values is None and (program.may_fail or next(skipped) > _CALLS_AFTER_FAILURE):
                raise RuntimeError("ferrule.check stopped the program")
        for index, (code, shape, address) in enumerate(results):
            if size := Buffer(code, tuple(shape)).size:
                _probe.view(address, size)[:] = values[index].data if values else bytes(size)

    with contextlib.nullcontext(child) if child else lab.child() as maker:
        lab.callbacks.turns.clear()
        _probe.receiver = receive  # type: ignore[assignment]
        try:
            results = jax.block_until_ready(program.compiled(*program.constants, *args))
            run.results = [np.asarray(result) for result in results[:-1]]
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if run.finished:
                run.error = str(error)
        finally:
            _probe.receiver = None
    if raised:
        raise raised[0]
    return run


def _integer(attributes: Attributes, name: str) -> int:
    return next(int.from_bytes(each[3], sys.byteorder) for each in attributes if each[0] == name)


def _copy(site: Site, attributes: Attributes, operands: _Raw, results: _Raw, device: int) -> Call:
    blanks = ((Buffer(code, tuple(shape)), address) for code, shape, address in operands)
    inputs = [replace(b, data=bytes(_probe.view(at, b.size))) if b.size else b for b, at in blanks]
    outputs = tuple(Buffer(code, tuple(shape)) for code, shape, _ in results)
    aliases = tuple(
        (i, j)
        for i, j in itertools.product(range(len(inputs)), range(len(outputs)))
        if operands[i][2] == results[j][2] and inputs[i].size and outputs[j].size
    )
    own = tuple(attribute for attribute in attributes if attribute[0] != SITE)
    return Call(site, own, tuple(inputs), outputs, aliases, device)
