"""Runs one compiler under limits, and leaves none of its children running."""

import atexit
import contextlib
import errno
import math
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from ferrule._errors import CompileError

Finished = subprocess.CompletedProcess[Any]  # Its stdout is bytes, and its stderr text.

DEFAULT_TIMEOUT_S = 600.0
ANNOUNCE_AFTER_S = 5.0
MAX_MEMORY_BYTES = 16 << 30
MAX_OUTPUT_BYTES = 64 << 20

# A quoted line of the user's source may hold the same words, but does not end with them.
_NO_ROOM = re.compile(r": '?(No space left on device|Disk quota exceeded)'?$", re.MULTILINE)
# Not every tool says why it could not write. With less than this, none can have had room.
_LEAST_FREE_BYTES = 1 << 20

# Set by a caller that shows its own progress.
silent = threading.Event()

_running: set[int] = set()
os.register_at_fork(after_in_child=_running.clear)


def say(message: str) -> None:
    print(f"ferrule: {message}", file=sys.stderr, flush=True)


def run(
    command: Sequence[str], folder: Path, env: Mapping[str, str], activity: str, limit: int = 0
) -> Finished:
    """Runs `command` in `folder`. `activity`, such as "building kepler", is for messages.

    Raises `OSError` if it failed because the disk is full, which says nothing about its input.
    """
    timeout = _timeout()
    with _output_file(folder) as out, _output_file(folder) as err:
        try:
            # A group of its own lets one signal reach the driver's children too.
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                process_group=0,
            )
        except OSError as error:
            raise CompileError(f"{activity}: cannot run {command[0]}: {error.strerror}") from None
        waiter = threading.Thread(target=child.wait, daemon=True)
        try:
            _running.add(child.pid)
            # Set from outside, as `preexec_fn` is not safe in a parent with threads. The limit on
            # CPU time ends a runaway compiler even if this process is killed.
            lower_limit(child.pid, resource.RLIMIT_DATA, MAX_MEMORY_BYTES)
            lower_limit(child.pid, resource.RLIMIT_CPU, math.ceil(timeout) + 5)
            waiter.start()
            _watch(waiter, (out, err), timeout, activity, limit or MAX_OUTPUT_BYTES)
        finally:
            if child.returncode is None:
                _kill(child.pid)
                child.wait()
            _running.discard(child.pid)
        out.seek(0)
        err.seek(0)
        done = Finished(command, child.returncode, out.read(), err.read().decode(errors="replace"))
    if done.returncode and (_NO_ROOM.search(done.stderr) or _is_full(folder)):
        code = errno.EDQUOT if "quota exceeded" in done.stderr else errno.ENOSPC
        raise OSError(code, os.strerror(code))
    return done


def output_of(*command: str) -> str:
    """Of a tool that only reports. Empty if it is missing or fails."""
    try:
        return os.fsdecode(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=60))
    except (OSError, subprocess.SubprocessError):
        return ""


def _output_file(folder: Path) -> IO[bytes]:
    """In memory where that is possible, as a full disk would swallow the complaint about it."""
    with contextlib.suppress(AttributeError, OSError):
        return open(os.memfd_create("ferrule-output"), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def _is_full(folder: Path) -> bool:
    usage = shutil.disk_usage(folder)
    # Some network file systems report no sizes at all.
    return usage.total > 0 and usage.free < _LEAST_FREE_BYTES


def _watch(
    waiter: threading.Thread,
    outputs: Sequence[IO[bytes]],
    timeout: float,
    activity: str,
    limit: int,
) -> None:
    start, announced = time.monotonic(), False
    while True:
        waiter.join(0.1)
        if any(os.fstat(file.fileno()).st_size > limit for file in outputs):
            raise CompileError(
                f"{activity}: the compiler's output passed the limit of {limit >> 20} "
                "MiB; look for a macro or an #include that expands without end"
            )
        if not waiter.is_alive():
            return
        elapsed = time.monotonic() - start
        if elapsed > timeout:
            raise CompileError(
                f"{activity}: the compiler was stopped after {timeout:g} s; "
                "set FERRULE_BUILD_TIMEOUT to a number of seconds to allow more"
            )
        if elapsed > ANNOUNCE_AFTER_S and not announced and not silent.is_set():
            say(f"still {activity}; the result is cached for later runs")
            announced = True


def _timeout() -> float:
    text = os.environ.get("FERRULE_BUILD_TIMEOUT") or str(DEFAULT_TIMEOUT_S)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1e9:
            return float(text)
    raise CompileError(f"FERRULE_BUILD_TIMEOUT must be a positive number of seconds, got {text!r}")


def lower_limit(pid: int, kind: int, value: int) -> None:
    """Of a process that has this one's limits. A stricter limit stays."""
    soft, hard = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or value < soft:
        with contextlib.suppress(OSError):
            resource.prlimit(pid, kind, (value, hard))


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


@atexit.register
def stop_all() -> None:
    # Ctrl-C interrupts the main thread alone; a daemon thread may still be building.
    for group in list(_running):
        _kill(group)
