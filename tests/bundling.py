"""Runs the command line in this process, and edits manifests, for tests of bundles."""

import contextlib
import hashlib
import io
import json
import signal

from ferrule._build import process
from ferrule._cli.main import main

MANIFEST = "ferrule-bundle.json"
PLAIN = """
FERRULE_KERNEL void twice(ferrule::In<float> x, ferrule::Out<float> y) { y = FACTOR * x; }
"""


def command(*words):
    """The status, and all that was printed."""
    printed = io.StringIO()
    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)}
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = main(list(map(str, words)))
    finally:  # The command takes the process to be its own.
        process.silent.clear()
        for each, handler in handlers.items():
            if signal.getsignal(each) != handler:
                signal.signal(each, handler)
    return status, printed.getvalue()


def build(source, folder, *words):
    status, printed = command("build", source, "-o", folder, *words)
    assert status == 0, printed
    return printed


def read_manifest(folder):
    return json.loads((folder / MANIFEST).read_text())


def write_manifest(folder, document):
    """With the checksum that the manual specifies."""
    rest = {name: value for name, value in document.items() if name != "checksum"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    checksum = hashlib.sha256(text.encode()).hexdigest()
    (folder / MANIFEST).write_text(json.dumps({**rest, "checksum": checksum}))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
