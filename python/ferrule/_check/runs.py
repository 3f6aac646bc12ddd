"""Runs a program in this process while a child makes its FFI calls."""

import collections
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
from ferrule._check.children import Child
from ferrule._check.lab import Lab, observe
from ferrule._check.program import SINK, SITE, Program
from ferrule._check.replay import Setup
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
    taps: dict[int, tuple[Buffer, ...]] = field(default_factory=dict)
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
    if child is None:
        with lab.child() as own:
            return run_program(
                lab, program, args, child=own, fill=fill, timeout=timeout, on_call=on_call
            )
    receiver = _Receiver(lab, program, child, Setup(fill=fill), timeout, on_call)
    program.callbacks.rewind()
    _probe.receiver = receiver  # type: ignore[assignment]
    try:
        results = jax.block_until_ready(program.compiled(*program.constants, *args))
        receiver.run.results = [np.asarray(result) for result in results[:-1]]
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if receiver.run.finished:
            receiver.run.error = str(error)
    finally:
        _probe.receiver = None
    if receiver.exception:
        raise receiver.exception
    return receiver.run


@dataclass
class _Receiver:
    """Takes the proxy's calls, on XLA's threads."""

    lab: Lab
    program: Program
    child: Child
    setup: Setup
    timeout: float | None
    on_call: Callable[[Event], tuple[Buffer, ...] | None]
    run: Run = field(default_factory=Run)
    exception: BaseException | None = None
    _turns: collections.Counter[tuple[int, int]] = field(default_factory=collections.Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _skipped: int = 0

    def __call__(self, attributes: Attributes, operands: _Raw, results: _Raw, device: int) -> None:
        with self._lock:
            values = None
            if self.run.finished and self.exception is None:
                try:
                    values = self._call(attributes, operands, results, device)
                except BaseException as error:  # XLA would turn even Ctrl-C into text.
                    self.exception = error
            if values is None:
                self._skipped += 1
                if self.program.may_fail or self._skipped > _CALLS_AFTER_FAILURE:
                    raise RuntimeError("ferrule.check stopped the program")
        for index, (code, shape, address) in enumerate(results):
            if size := Buffer(code, tuple(shape)).size:
                _probe.view(address, size)[:] = values[index].data if values else bytes(size)

    def _call(
        self, attributes: Attributes, operands: _Raw, results: _Raw, device: int
    ) -> tuple[Buffer, ...] | None:
        run, index = self.run, _integer(attributes, SITE)
        site = self.program.sites[index]
        turn = Turn(index, device, self._turns[index, device])
        self._turns[index, device] += 1
        run.reached.add(index)
        if site.target == TAP:
            if (tap := _integer(attributes, TAP)) not in run.taps:
                run.taps[tap] = tuple(map(_copy, operands))
            return ()
        call = Call(
            site,
            tuple(attribute for attribute in attributes if attribute[0] != SITE),
            tuple(map(_copy, operands)),
            tuple(Buffer(code, tuple(shape)) for code, shape, _ in results),
            device=device,
        )
        pairs = ((i, j) for i in range(len(operands)) for j in range(len(results)))
        aliases = (
            (i, j)
            for i, j in pairs
            if operands[i][2] == results[j][2] and call.operands[i].size and call.results[j].size
        )
        call = replace(call, aliases=tuple(aliases))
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
        timeout = self.timeout or self.lab.patience(call)
        event = Event(turn, call, observe(self.child, timeout, replay.run, call, self.setup))
        if not event.outcome.returned:
            run.failure = event
            return None
        return self.on_call(event) or event.outcome.results


def _integer(attributes: Attributes, name: str) -> int:
    return next(int.from_bytes(each[3], sys.byteorder) for each in attributes if each[0] == name)


def _copy(raw: tuple[int, Sequence[int], int]) -> Buffer:
    code, shape, address = raw
    size = Buffer(code, tuple(shape)).size
    return Buffer(code, tuple(shape), bytes(_probe.view(address, size)) if size else b"")
