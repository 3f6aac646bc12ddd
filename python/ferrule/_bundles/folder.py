"""A bundle on disk: a manifest, and one folder of code that is named for its contents.

A new bundle's code is written beside the old one's. Replacing the manifest then switches from one
to the other in a single step, so that a reader or a crash never meets half of either.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ferrule._build import cache
from ferrule._bundles import machines, manifest
from ferrule._bundles.manifest import Manifest, StoredOp
from ferrule._errors import CompileError

_MAX_MANIFEST_BYTES = 64 << 20
_DRAFT = ".ferrule-draft"
_REMEDY = "install it again, or rebuild it with `ferrule build`"


@dataclass(frozen=True)
class Folder:
    path: Path
    manifest: Manifest
    checksum: str  # It names the bundle, wherever that lies.

    def verified(self, name: str, state: str = "is damaged", remedy: str = _REMEDY) -> Path:
        """The path of a file of code. Raises `CompileError`."""
        shown, fault = f"{self.manifest.folder}/{name}", "is missing"
        try:
            if (path := self.path / shown).is_file():
                with path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == self.manifest.files[name]:
                        return path
                fault = "does not match its checksum"
        except OSError as error:
            fault = f"cannot be read: {error.strerror}"
        raise CompileError(f"{self.path}: this bundle {state}: {shown} {fault}; {remedy}")


def read(path: Path) -> Folder:
    """Checks every file, and loads none. Raises `CompileError`."""
    file = path / manifest.NAME
    try:
        if not file.is_file():
            raise CompileError(
                f"{path}: is a folder, but not a bundle, as it has no {manifest.NAME}; pass a "
                f"source file, or make a bundle with `ferrule build ops.cc -o {path}`"
            )
        if file.stat().st_size > _MAX_MANIFEST_BYTES:
            raise ValueError(f"it is larger than {_MAX_MANIFEST_BYTES >> 20} MiB")
        folder = Folder(path, *manifest.decode(file.read_bytes(), path))
    except OSError as error:
        raise CompileError(f"{file}: cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise CompileError(
            f"{path}: this bundle is damaged, in {manifest.NAME}: {error}; {_REMEDY}"
        ) from None
    if folder.manifest.machine != machines.this_machine():
        raise CompileError(
            f"{path}: this bundle is for {folder.manifest.machine}, but this machine is "
            f"{machines.this_machine()}; build one here with `ferrule build`"
        )
    for name in folder.manifest.files:
        folder.verified(name)
    return folder


def _is_ours(path: Path) -> bool:
    return bool(re.fullmatch(manifest.FOLDER, path.name)) or path.name.startswith(_DRAFT)


def check_destination(path: Path) -> None:
    """Raises `ValueError` unless `path` is new, empty or a bundle, and can be written to."""
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not existing.is_dir():
        raise ValueError(f"{existing} is not a folder; choose another place for the bundle")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise ValueError(f"{existing} cannot be written to; choose another place for the bundle")
    if existing == path and not (path / manifest.NAME).is_file():
        for other in sorted(p.name for p in path.iterdir() if not _is_ours(p)):
            raise ValueError(
                f"{path} is not a bundle, and holds {other}; choose a new or empty folder"
            )


def write(
    path: Path, files: Mapping[str, bytes], ops: tuple[StoredOp, ...], cuda: tuple[str, ...]
) -> None:
    """Replaces the bundle at `path`, if there is one, and leaves its other files alone."""
    checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    code = path / f"code-{cache.digest_of(checksums)[:16]}"
    described = manifest.encode(Manifest(machines.this_machine(), cuda, code.name, checksums, ops))
    check_destination(path)
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock := os.open(path, os.O_RDONLY))
        with contextlib.suppress(OSError):  # Some network file systems lock no folders.
            fcntl.flock(lock, fcntl.LOCK_EX)
        # Nothing moves into place until all is written, so a full disk leaves no trace.
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_DRAFT, dir=path)))
        for name, content in {**files, manifest.NAME: described}.items():
            mode = 0o777 if name in files else 0o666
            with open(os.open(draft / name, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        code.mkdir(exist_ok=True)
        for target in (*(code / name for name in files), path / manifest.NAME):
            (draft / target.name).replace(target)
        for old in set(filter(_is_ours, path.iterdir())) - {code, draft}:
            shutil.rmtree(old, ignore_errors=True)
