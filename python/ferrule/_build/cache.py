"""The folder of finished builds.

An entry is a folder named for a key. It holds products, named for their contents, and a manifest
that says which one is current and which outside files it depends on. Both arrive by rename, so a
reader needs no lock, and both are verified on every use. The manifest's time of modification is
that of the last use.
"""

import contextlib
import errno
import hashlib
import json
import math
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ferrule._build import inputs, process
from ferrule._errors import CompileError

_FORMAT = "builds-v1"
_MANIFEST = "manifest"
_TRIMMED = "trimmed"  # An empty file, as new as the last trim.
_ATTEMPTS = 4

MAX_BYTES = 2 << 30
_TRIM_EVERY_S = 24 * 3600
# A running process may read a product again by its path, so what was used lately always stays.
_KEPT_S = 7 * 24 * 3600


@dataclass(frozen=True)
class Product:
    path: Path
    log: str  # What the compiler printed when it made the file: its warnings.


@dataclass(frozen=True)
class Made:
    """A new file, and the outside paths whose state it depends on."""

    content: bytes
    depends_on: Collection[str] = ()
    suffix: str = ""
    log: str = ""


def cache_dir() -> Path:
    """Where builds are kept. The folder may not exist yet."""
    chosen = os.environ.get("FERRULE_CACHE_DIR") or platformdirs.user_cache_dir("ferrule")
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def cache_size() -> int:
    """The bytes that builds take up."""
    return sum(map(_size, _entries()))


def _size(entry: Path) -> int:
    total = 0
    for path in (Path(folder, name) for folder, _, names in os.walk(entry) for name in names):
        with contextlib.suppress(FileNotFoundError):
            total += path.lstat().st_size
    return total


def clear_cache() -> None:
    """Removes every build, but for those under way, and nothing else that the folder holds."""
    for entry in _entries():
        _remove(entry)
    (cache_dir() / _FORMAT / _TRIMMED).unlink(missing_ok=True)


def _trim() -> None:
    """Now and then, removes the least recently used builds until the rest fit `MAX_BYTES`."""
    stamp, now = cache_dir() / _FORMAT / _TRIMMED, time.time()
    if abs(now - _modified(stamp)) < _TRIM_EVERY_S:
        return
    stamp.touch(mode=0o600)
    sizes = {entry: _size(entry) for entry in _entries()}
    excess = sum(sizes.values()) - MAX_BYTES
    for used, entry in sorted((_modified(e / _MANIFEST) or _modified(e), e) for e in sizes):
        if excess <= 0 or used > now - _KEPT_S:
            break
        if _remove(entry, unless_used_since=now - _KEPT_S):
            excess -= sizes[entry]


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


def _remove(entry: Path, unless_used_since: float = math.inf) -> bool:
    import filelock

    lock = filelock.FileLock(entry / "lock", timeout=0, mode=0o600)
    with contextlib.suppress(filelock.Timeout, FileNotFoundError), lock:
        # A reader touches the manifest before it reads it. So once that is out of reach, either
        # its time shows the reader, or the reader misses it and waits for this lock.
        withdrawn = entry / "withdrawn"
        with contextlib.suppress(FileNotFoundError):
            (entry / _MANIFEST).replace(withdrawn)
        if _modified(withdrawn) <= unless_used_since:
            shutil.rmtree(entry, ignore_errors=True)
            return True
        withdrawn.replace(entry / _MANIFEST)
    return False


def _entries() -> list[Path]:
    return [entry for entry in cache_dir().glob("builds-v[0-9]*/*") if entry.is_dir()]


def digest_of(*parts: object) -> str:
    """A hash of anything that JSON can hold, and of bytes."""
    text = json.dumps(parts, sort_keys=True, default=lambda data: [_sha256(data)])
    return _sha256(text.encode())


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fetch(key: str, label: str, make: Callable[[Path], Made]) -> Product:
    """The product stored under `key`. If need be, `make` makes it in an empty work folder."""
    try:
        entry = _private(_private(cache_dir()) / _FORMAT) / key[:40]
        if found := _verified(entry):
            return found
        with _locked(entry, label):
            _private(entry).chmod(0o700)  # The cache may have been cleared meanwhile.
            product = _verified(entry) or _fill(entry, label, make)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CompileError(
                f"{label}: the disk that holds the build cache, {cache_dir()}, is full "
                f"({error.strerror}); free some space, as `ferrule cache clear` does, or set "
                "FERRULE_CACHE_DIR to a folder on another disk"
            ) from None
        raise CompileError(
            f"{label}: cannot use the build cache in {cache_dir()}: {error}; "
            "set FERRULE_CACHE_DIR to a folder that you can write to"
        ) from None
    with contextlib.suppress(OSError):
        _trim()
    return product


def stored(name: str, content: bytes) -> Path:
    """A file with this content. Its path is the same after the cache was cleared."""
    stem, suffix = os.path.splitext(name)
    return fetch(digest_of(content), stem, lambda _: Made(content, suffix=suffix)).path


def _private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid():
        fault, remedy = "belongs to another user", "set"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        fault, remedy = "can be written to by others", "run `chmod go-w` on it, or set"
    else:
        return folder
    raise CompileError(
        f"the build cache {folder} {fault}, who could have this process load their code; "
        f"{remedy} FERRULE_CACHE_DIR to a folder of your own"
    )


def _locked(entry: Path, label: str) -> contextlib.AbstractContextManager[object]:
    import filelock  # It is slow to import, and a warm start takes no lock.

    lock = filelock.FileLock(_private(entry) / "lock", mode=0o600)
    try:
        return lock.acquire(timeout=process.ANNOUNCE_AFTER_S)
    except filelock.Timeout:
        process.say(f"waiting for another build of {label}")
        return lock.acquire()


def _verified(entry: Path) -> Product | None:
    with contextlib.suppress(OSError):  # A cache that is read-only still serves what it has.
        os.utime(entry / _MANIFEST)
    try:
        checksum, _, body = (entry / _MANIFEST).read_bytes().partition(b"\n")
        if checksum != _sha256(body).encode():
            return None
        manifest = json.loads(body)
        path = entry / manifest["file"]
        intact = _sha256(path.read_bytes()) == manifest["sha256"]
    except OSError:
        return None
    current = intact and inputs.unchanged(manifest["inputs"])
    return Product(path, manifest["log"]) if current else None


def _fill(entry: Path, label: str, make: Callable[[Path], Made]) -> Product:
    for abandoned in entry.glob("work-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    before: dict[str, inputs.State] = {}
    for _ in range(_ATTEMPTS):
        with tempfile.TemporaryDirectory(
            prefix="work-", dir=entry, ignore_cleanup_errors=True
        ) as work:
            started = os.stat(work).st_ctime_ns
            made = make(Path(work))
            states = {path: inputs.state_of(path) for path in made.depends_on}
            # The compiler may have seen either version of a file that changed as it ran. A file
            # that only seems new, as its clock runs ahead, is the same after a second attempt.
            steady = before.keys() == states.keys() and inputs.unchanged(before)
            if steady or not inputs.changed_since(states, started):
                return _publish(Path(work), label, made, states)
            before = states
    raise CompileError(f"{label}: its headers or libraries kept changing as it built; try again")


def _publish(work: Path, label: str, made: Made, states: dict[str, inputs.State]) -> Product:
    checksum = _sha256(made.content)
    # `dlopen` knows a library by its path, so other contents must have another name.
    stem = re.sub(r"\W+", "_", label, flags=re.ASCII)[:60]
    path = work.with_name(f"{stem}-{checksum[:16]}{made.suffix}")
    manifest = {"file": path.name, "sha256": checksum, "log": made.log, "inputs": states}
    body = json.dumps(manifest).encode()
    signed = _sha256(body).encode() + b"\n" + body
    for name, content, mode in ((path.name, made.content, 0o700), (_MANIFEST, signed, 0o600)):
        (work / name).write_bytes(content)
        (work / name).chmod(mode)
        (work / name).replace(work.with_name(name))
    return Product(path, made.log)
