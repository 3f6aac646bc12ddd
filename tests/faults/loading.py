"""Builds and registers files of plain XLA FFI handlers, as their authors would."""

import ctypes
import hashlib
import os
import re
import subprocess
from pathlib import Path

import jax


def build(source, *flags):
    """The shared library of `source`, which is kept for later runs."""
    flags = ["-std=c++17", "-O0", "-shared", "-fPIC", "-pthread", *flags]
    key = hashlib.sha256(repr((source.read_text(), flags, jax.__version__)).encode()).hexdigest()
    folder = Path(os.environ["FERRULE_CACHE_DIR"]) / "plain-handlers" / key[:16]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{source.stem}.so"
    if not path.exists():
        partial = folder / f"{os.getpid()}.tmp"
        include = ["-isystem", jax.ffi.include_dir()]
        subprocess.run(["g++", *flags, *include, source, "-o", partial], check=True)
        partial.replace(path)
    return path


def load_handlers(source, *flags, prefix="", skip=()):
    """Registers each handler in `source` under `prefix` and its symbol's name."""
    library = ctypes.CDLL(str(build(source, *flags)))
    names = re.findall(
        r"^(?:XLA_FFI_DEFINE_HANDLER_SYMBOL|HANDLER)\(\s*(\w+)", source.read_text(), re.M
    )
    for name in set(names) - set(skip):
        jax.ffi.register_ffi_target(prefix + name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return library
