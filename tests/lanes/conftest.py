import functools
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule


@functools.cache
def _load(source, setting, flags):
    # An op keeps its builds, so each setting of FERRULE_LANES needs an op of its own.
    options = {"defines": {"SETTING": f'"{setting}"'}, "cxx_flags": flags}
    if "\n" in source:
        return ferrule.load_inline(source, **options)
    return ferrule.load(Path(__file__).parent / source, **options)


@pytest.fixture
def find(monkeypatch):
    """From a file or a text and a kernel's name to the op, under a setting of FERRULE_LANES."""

    def find(source, name, setting="", flags=()):
        monkeypatch.setenv("FERRULE_LANES", setting)
        return getattr(_load(source, setting, tuple(flags)), name)

    return find


@pytest.fixture
def kernel(find, request):
    """An op of mechanisms.cc that no other test has built, so the compiler is sure to see it."""

    def kernel(name, setting="always", machine=None):
        flags = [f"-DTEST={zlib.crc32(request.node.name.encode())}"]
        return find("mechanisms.cc", name, setting, flags + [f"-march={machine}"] * bool(machine))

    return kernel


@pytest.fixture
def by_lanes(find):
    """Calls a kernel, having made sure that it runs by lanes."""

    def call(source, name, *args, setting="always", flags=(), **kwargs):
        op = find(source, name, setting, flags)
        explanation = op.explain(*args, **kwargs)
        assert explanation.lanes, explanation
        return jax.tree.map(np.asarray, op(*args, **kwargs))

    return call


@pytest.fixture
def plainly(find):
    """Calls a kernel in the plain loop, unoptimised, which is quick to build."""

    def call(source, name, *args, **kwargs):
        return jax.tree.map(np.asarray, find(source, name, "0", ["-O0"])(*args, **kwargs))

    return call
