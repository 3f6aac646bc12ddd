"""Calls a real handler on guarded buffers. Everything here runs in a child process."""

import contextlib
import gc
import os
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ferrule import _probe
from ferrule._check import images, own_ops
from ferrule._check.calls import Buffer, Call, Fault, Outcome, Values
from ferrule._check.values import poison
from ferrule._simulator import observing

_PAGE = os.sysconf("SC_PAGESIZE")
_SCALAR_ATTRIBUTE, _INT64_CODES = 3, (5, 9)


copied: set[str] = set()  # The handlers of these libraries run in fresh copies of them.
_instances: dict[tuple[Any, ...], _probe.Instance] = {}


def _locate(call: Call) -> tuple[int, int, int]:
    """The instantiate and execute stages, and the legacy version of the latter."""
    handler = call.site.handler
    assert handler is not None
    if handler.origin == "simulator" and call.site.op_key:
        own_ops.instrument(call.site.op_key)
    elif handler.origin == "simulator":
        return *observing.instrumented(call.site.target), 0
    moved = 0
    if handler.library in copied:
        moved = images.load_copy(handler.library, handler.base) - handler.base
    instantiate = handler.instantiate and handler.instantiate + moved
    return instantiate, handler.execute + moved, handler.legacy


class _Stage:
    """The buffers of one call."""

    def __init__(self, call: Call) -> None:
        shared = {operand: ~result for operand, result in call.aliases}
        self.inputs = [i for i in range(len(call.operands)) if i not in shared]
        self.outputs = [~j for j in range(len(call.results))]
        self.own = {
            label: _probe.allocate(call.buffer(label).size, call.flush_end, label)
            for label in self.inputs + self.outputs
        }
        self.address = self.own | {operand: self.own[label] for operand, label in shared.items()}
        labels = [*range(len(call.operands)), *self.outputs]
        buffers = [(call.buffer(i).code, call.buffer(i).shape, self.address[i]) for i in labels]
        self.error: str | None = None
        key = (call.signature, call.device)
        if call.recompiled:
            _instances.pop(key, None)
        instance = _instances.get(key)
        if instance is None:
            instance = _probe.Instance(*_locate(call), call.attributes, call.device)
            self.error = instance.instantiate(buffers, len(call.operands))
            if self.error is None:
                _instances[key] = instance
        self.frame = _probe.Frame(instance, buffers, len(call.operands))
        self.load(call)

    def contents(self, label: int) -> Values:
        return np.asarray(_probe.view(self.address[label], self.call.buffer(label).size))

    def _slack(self, label: int) -> Values:
        end = self.address[label] + self.call.buffer(label).size
        return np.asarray(_probe.view(end, -end % _PAGE))

    def load(self, call: Call) -> None:
        self.call = call
        for label, address in self.own.items():
            _probe.set_writable(address, True)
            self._slack(label)[:] = self.call.slack
        for label in self.outputs:
            dtype = call.buffer(label).dtype
            self.contents(label).view(dtype)[:] = poison(dtype, self.call.fill)
        for label, operand in enumerate(call.operands):
            self.contents(label)[:] = np.frombuffer(operand.data, np.uint8)
        for label in self.inputs:
            _probe.set_writable(self.address[label], False)

    def execute(self) -> Outcome:
        if self.error is not None:
            return self.collect(self.error)
        if self.call.stalled:
            _probe.start_stalling()
        _probe.hold_tasks(self.call.held)
        tasks, others = _probe.tasks_scheduled(), _nanoseconds_on_other_threads()
        start = time.perf_counter()
        error = self.frame.run()
        seconds = time.perf_counter() - start
        _probe.hold_tasks(False)
        _probe.wait_for_tasks()
        threaded = (
            _probe.tasks_scheduled() > tasks
            or _thread_count() > 1
            or _nanoseconds_on_other_threads() - others > 10_000
        )
        if self.call.stalled:
            _probe.stop_stalling()
        return replace(self.collect(error), threaded=threaded, seconds=seconds)

    def collect(self, error: str | None) -> Outcome:
        call, faults = self.call, []
        for label in self.outputs:
            if (written := np.flatnonzero(self._slack(label) != self.call.slack)).size:
                offset = call.buffer(label).size + int(written[0])
                faults.append(Fault(label, offset, True, True, False, 0))
        results = (replace(call.buffer(i), data=self.contents(i).tobytes()) for i in self.outputs)
        changed = (i for i in self.inputs if self.contents(i).tobytes() != call.operands[i].data)
        observed = observing.take_findings()
        # The simulator works on copies of the operands.
        modified = (each.operand for each in observed if each.kind == "input-modified")
        return Outcome(
            results=tuple(results),
            error=error,
            faults=tuple(faults),
            changed=frozenset(i for i in (*changed, *modified) if i is not None),
            simulated=tuple(each for each in observed if not each.is_hint),
            hints=tuple(each for each in observed if each.is_hint),
        )

    def retire(self) -> None:
        for address in self.own.values():
            _probe.retire(address)


def _nanoseconds_on_other_threads() -> int:
    """The CPU time that they have used, whether or not they still live."""
    own = time.thread_time_ns()
    return time.process_time_ns() - own


def _thread_count() -> int:
    return len(os.listdir("/proc/self/task"))


def run(call: Call) -> Outcome:
    """Makes the call on buffers at addresses that were never used before."""
    if call.dirty_heap:
        _probe.dirty_the_heap()
    stage = _Stage(call)
    outcome = stage.execute()
    stage.retire()
    return outcome


def run_in_same_buffers(first: Call, second: Call) -> Outcome:
    """The outcome of `second` at the addresses that `first` has just used."""
    stage = _Stage(first)
    stage.execute()
    stage.load(second)
    return stage.execute()


def run_and_free(call: Call) -> Outcome:
    """Frees the buffers the moment that the handler returns, then lets its threads go on."""
    with contextlib.suppress(OSError):
        # On one core and without preemption, a new thread waits until the handler does.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    stage = _Stage(call)
    time.sleep(0.001)  # Starts a new time slice.
    _probe.hold_tasks(True)
    error = stage.frame.run()
    stage.retire()
    own_threads = _thread_count() > 1 and not _probe.tasks_scheduled()
    _probe.hold_tasks(False)
    _probe.wait_for_tasks()
    deadline = time.monotonic() + 0.15
    while own_threads and _thread_count() > 1 and time.monotonic() < deadline:
        time.sleep(0.005)
    return Outcome(error=error)


def repeat(
    jobs: Sequence[tuple[Call, tuple[Buffer, ...]]], calls: int, seconds: float
) -> list[tuple[int, Outcome]] | None:
    """Repeats the calls side by side until one does not give exactly the results paired with it.

    Returns how often each ran and its last outcome, or None if the results never changed.
    """
    stages = [_Stage(call) for call, _ in jobs]
    plans = []
    for stage, (_, results) in zip(stages, jobs, strict=True):
        places = (stage.address[label] for label in stage.outputs)
        pairs = zip(places, results, strict=True)
        plans.append((stage.frame, [(at, r.values.ctypes.data, r.size) for at, r in pairs]))
    same, ends = _probe.repeat(plans, calls, seconds)
    found = [(n, stage.collect(error)) for stage, (n, error) in zip(stages, ends, strict=True)]
    for stage in stages:
        stage.retire()
    return None if same else found


def find_effect(calls: Sequence[Call]) -> str | None:
    """What the last call does besides filling its results, once the others have warmed it up."""
    for call in calls[:-1]:
        run(call)
    call = calls[-1]
    stage = _Stage(call)
    ranges = [
        (int.from_bytes(value, sys.byteorder), 16)
        for _, kind, code, value in call.attributes
        if kind == _SCALAR_ATTRIBUTE and code in _INT64_CODES
    ]
    if call.site.origin == "user" and (base := _probe.library_at(_locate(call)[1])[1]):
        ranges += images.variables(base)
    writes, memory = _count_io("syscw"), _digest(ranges)
    stage.frame.run()
    if _digest(ranges) != memory:
        return "changes memory that outlives the call"
    if _count_io("syscw") != writes:
        return "prints or writes to a file"
    if call.site.origin == "simulator":
        return None  # It keeps records of every launch.
    gc.freeze()
    sizes = []
    for _ in range(3):
        _probe.repeat([(stage.frame, [])], 2000, 0.05)
        gc.collect()
        sizes.append(_probe.heap_bytes_in_use() + 16 * sys.getallocatedblocks())
    # A pool or a bounded cache stops growing, and a log does not.
    return "keeps adding to the heap" if min(np.diff(sizes)) >= 4096 else None


def does_io(call: Call) -> bool:
    """Whether the call, when it is not the first, reads or writes a file."""
    run(call)
    stage = _Stage(call)
    counts = [_count_io("syscr", "syscw") for _ in range(2)]  # Counting is a read too.
    stage.frame.run()
    return _count_io("syscr", "syscw") - counts[1] > counts[1] - counts[0]


def _count_io(*counters: str) -> int:
    _probe.flush_streams()
    sys.stdout.flush()
    try:
        with open("/proc/self/io", "rb", buffering=0) as file:
            counts = dict(line.split(": ") for line in file.read(4096).decode().splitlines())
    except OSError:
        return 0
    return sum(int(counts[counter]) for counter in counters)


def _digest(ranges: Sequence[tuple[int, int]]) -> int:
    """A checksum of those ranges that are readable memory."""
    digest = 0
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        for start, size in ranges:
            with contextlib.suppress(OSError, OverflowError):
                digest = zlib.crc32(os.pread(memory.fileno(), size, start), digest)
    return digest
