"""Forked processes in which suspect code may crash, hang or corrupt memory.

A fork has every library, registration and Python object of the caller at the same address, so
nothing needs to be imported, pickled or set up again. It has none of the caller's threads, and
therefore never uses XLA.
"""

import contextlib
import ctypes
import gc
import mmap
import os
import pickle
import resource
import signal
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from multiprocessing import connection
from pathlib import Path
from typing import Any, TypeVar

from ferrule import _probe
from ferrule._build import process
from ferrule._check import replay
from ferrule._check.callbacks import Callbacks
from ferrule._check.calls import Call, Death, Fault, Outcome

_T = TypeVar("_T")

# A process whose threads all wait on locks for this long is taken to be deadlocked.
_DEADLOCK_SECONDS = 3.0
_POLL_SECONDS = 0.25
_OUTPUT_KEPT = 600
# Large calls get this much longer before they count as hung.
_SECONDS_PER_BYTE = 1e-6
_SIMULATOR_SLOWDOWN = 3


class _Channel:
    """One end of a conversation. Messages lie in shared memory, as a socket is slow for arrays."""

    def __init__(self, bell: socket.socket, mailbox: int) -> None:
        self.bell, self._mailbox = bell, mailbox

    def send(self, message: object) -> None:
        with open(self._mailbox, "wb", closefd=False) as file:
            file.seek(0)
            pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
        self.bell.sendall(b"!", socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        if not self.bell.recv(1):
            raise EOFError
        with open(self._mailbox, "rb", closefd=False) as file:
            file.seek(0)
            return pickle.load(file)


class Child:
    """A forked process that runs the functions that it is sent."""

    def __init__(self, forker: Executor, copied: frozenset[str]) -> None:
        """Forks on a thread of `forker`, since OpenMP hangs on one that has used it before."""
        self._memory = mmap.mmap(-1, _probe.FAULT_LOG_BYTES)
        self._log = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._mailbox = _probe.memory_file()
        self._channel, theirs = (_Channel(end, self._mailbox) for end in socket.socketpair())
        theirs.bell.settimeout(None)  # whatever the caller's default
        self._output, their_output = os.pipe()
        os.set_blocking(self._output, False)
        self._printed = b""
        self._status: int | None = None
        try:
            self._pid = forker.submit(_fork, theirs, their_output, self._log, copied).result()
        finally:
            theirs.bell.close()
            os.close(their_output)

    def close(self) -> None:
        self._end()
        self._channel.bell.close()
        os.close(self._mailbox)
        os.close(self._output)

    def ask(self, timeout: float, function: Callable[..., _T], *args: Any) -> _T | Death:
        """`function(*args)` as the child computes it, or how the child ended before it answered."""
        if self._status is not None:
            return Death("unsupported", "the checker's child process had ended")
        self._printed = b""
        try:
            self._channel.send((function, args))
            if hang := self._wait(timeout):
                self._end()
                return Death("hang", hang)
            return self._channel.receive()  # type: ignore[no-any-return]
        except (EOFError, OSError, pickle.UnpicklingError):
            return self._autopsy()

    def observe(self, timeout: float, function: Callable[..., Outcome], *args: Any) -> Outcome:
        """The outcome of a function of `replay`, with the faults that it caused and its death."""
        answer = self.ask(timeout, function, *args)
        outcome = Outcome(death=answer) if isinstance(answer, Death) else answer
        return replace(outcome, faults=self.faults() + outcome.faults)

    def run_each(self, timeout: float, calls: Iterable[Call]) -> list[Outcome]:
        """Makes the calls in turn. The list is shorter if the child dies."""
        outcomes = []
        for call in calls:
            outcomes.append(self.observe(timeout, replay.run, call))
            if outcomes[-1].death:
                break
        return outcomes

    def faults(self) -> tuple[Fault, ...]:
        """What the guards caught in the last call, even if the child did not survive it."""
        return tuple(Fault(*fault) for fault in _probe.faults(self._log)[0])

    def _wait(self, timeout: float) -> str | None:
        """Waits for the answer. If none will come, says how the child hangs."""
        watched: list[Any] = [self._channel.bell, self._output]
        start = progressed = time.monotonic()
        activity: list[str] | None = None
        queued = None
        while True:
            ready = connection.wait(watched, _POLL_SECONDS)
            if self._channel.bell in ready:
                return None
            if self._output in ready and not self._read_output():
                watched.remove(self._output)
            now, before = time.monotonic(), activity
            activity = None if ready else _lock_waits(self._pid)
            if activity is None or activity != before:
                progressed = now
            if now - progressed > _DEADLOCK_SECONDS:
                return "never returned: all of its threads wait for a lock, task or future"
            # Time spent waiting for a core is the machine's fault, not the handler's.
            queued = _seconds_queued(self._pid) if queued is None else queued
            if (late := now - start - timeout) > 0 and late > _seconds_queued(self._pid) - queued:
                return f"had not returned after {timeout:.3g} s"

    def _read_output(self) -> bool:
        try:
            text = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return True
        self._printed = (self._printed + text)[-_OUTPUT_KEPT:]
        return bool(text)

    def _end(self) -> int:
        if self._status is None:
            # The group holds whatever the handler started.
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError):
                    kill(self._pid, signal.SIGKILL)
            self._status = -signal.SIGKILL
            with contextlib.suppress(ChildProcessError):  # The caller ignores SIGCHLD.
                self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status

    def _autopsy(self) -> Death:
        status = self._end()
        if status == _probe.EXIT_INTERNAL_API:
            return Death("unsupported", "it uses XLA's internal C++ API, which only XLA provides")
        text = f"ended the process with exit status {status}"
        if status < 0:
            text = f"died of signal {-status} ({signal.strsignal(-status)})"
        _, address, code = _probe.faults(self._log)
        if address is not None:
            text += f" at address {address:#x}" + (", a null pointer" if address < 4096 else "")
        library, base, _ = _probe.library_at(code)
        if library:
            text += f", in {Path(library).name}+{code - base:#x}"
        self._read_output()
        if printed := self._printed.decode(errors="replace").strip():
            text += f", after printing {printed!r}"
        return Death("crash", text)


class Lab:
    """What the experiments of one check share."""

    def __init__(self, timeout: float, forker: Executor) -> None:
        self.timeout, self._forker = timeout, forker
        self.callbacks = Callbacks()
        # Libraries that work in a fork only as a fresh copy, having lost their threads.
        self.copied: frozenset[str] = frozenset()
        # What needs no second look: signatures of calls, texts of rules, keys of instrumented ops.
        self.examined: set[Any] = set()
        self.targets: list[str] = []  # The names of those that ran.

    def patience(self, call: Call) -> float:
        slowdown = _SIMULATOR_SLOWDOWN if call.site.origin == "simulator" else 1
        return slowdown * (self.timeout + call.size * _SECONDS_PER_BYTE)

    def child(self, copied: frozenset[str] = frozenset()) -> contextlib.closing[Child]:
        return contextlib.closing(Child(self._forker, self.copied | copied))


def _seconds_queued(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        return 0.0


def _lock_waits(pid: int) -> list[str] | None:
    """If all threads of the process wait on futexes, a value that changes when one of them runs."""
    with contextlib.suppress(OSError):
        threads = sorted(Path(f"/proc/{pid}/task").iterdir())
        if all("futex" in (thread / "wchan").read_text() for thread in threads):
            return [(thread / "status").read_text().partition("voluntary")[2] for thread in threads]
    return None


def _fork(channel: _Channel, output: int, log: int, copied: frozenset[str]) -> int:
    with warnings.catch_warnings():
        # Python and JAX warn that the child will lack their threads.
        warnings.simplefilter("ignore")
        pid = os.fork()
    if pid == 0:
        try:
            _streams = sys.stdout, sys.stderr  # Finalising them here would flush them.
            _detach(output)
            replay.copied.update(copied)
            _probe.watch(log)
            while True:
                channel.send(_answer(*channel.receive()))
        finally:
            os._exit(1)
    return pid


def _detach(output: int) -> None:
    """Cuts the child off from the caller's terminal, notebook and garbage, and limits it."""
    gc.disable()
    warnings.filterwarnings("ignore", ".*fork")
    os.setsid()
    _probe.die_with_parent()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1, errors="replace")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError, ValueError):
        Path("/proc/self/oom_score_adj").write_text("1000")
        used = int(Path("/proc/self/statm").read_text().split()[5])
        wanted = (used + os.sysconf("SC_PHYS_PAGES") // 2) * os.sysconf("SC_PAGESIZE")
        process.lower_limit(os.getpid(), resource.RLIMIT_DATA, wanted)


def _answer(function: Callable[..., Any], args: Iterable[Any]) -> Any:
    _probe.clear_faults()
    try:
        return function(*args)
    except Exception:
        return Death("unsupported", f"the checker itself failed:\n{traceback.format_exc(limit=-2)}")
