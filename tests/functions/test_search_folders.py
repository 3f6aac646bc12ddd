"""Loads that differ only in where they look for a header or a library each run their own code."""

import subprocess

import numpy as np
import pytest

import ferrule
from processes import run_python

SOURCE = """
#include <ferrule/ferrule.h>
#if __has_include(<model.h>)
#include <model.h>
#endif
extern "C" float model(float);
FERRULE_FUNCTION void f(ferrule::In<float> x, ferrule::Out<float> y) { y = model(x); }
"""
WAYS = {
    "-isystem": lambda folder: {"cxx_flags": ["-isystem", folder]},
    "-idirafter": lambda folder: {"cxx_flags": ["-idirafter", folder]},
    "-include": lambda folder: {"cxx_flags": ["-include", folder / "model.h"]},
    "-L": lambda folder: {"cxx_flags": ["-L", folder, "-lmodel"]},
    "library_dirs": lambda folder: {"libraries": ["model"], "library_dirs": [folder]},
    "CPATH": lambda folder: {},
    "CPLUS_INCLUDE_PATH": lambda folder: {},
    "LIBRARY_PATH": lambda folder: {"libraries": ["model"]},
}


def version(root, by):
    """A folder with a header and a static library, either of which multiplies by `by`."""
    folder = root / f"v{by}" / "model"
    folder.mkdir(parents=True)
    function = f"float model(float x) {{ return {by} * x; }}"
    (folder / "model.h").write_text(f'#pragma once\nextern "C" inline {function}')
    (folder / "model.c").write_text(function)
    for command in ("cc -c -fPIC model.c", "ar rc libmodel.a model.o"):
        subprocess.run(command.split(), cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("way", WAYS)
def test_a_later_load_does_not_replace_an_earlier_ones_code(tmp_path, monkeypatch, way):
    ops = {}
    for by in (2, 3):
        folder = version(tmp_path, by)
        if way.endswith("PATH"):
            monkeypatch.setenv(way, str(folder))
        ops[by] = ferrule.load_inline(f"// {way}{SOURCE}", **WAYS[way](folder)).f
        assert ops[by](np.ones(2, np.float32)).tolist() == [by] * 2
    for by, op in ops.items():
        assert op(np.ones(3, np.float32)).tolist() == [by] * 3


def test_exported_programs_find_both_loads_in_a_checkout_that_has_moved(tmp_path):
    code = """
        import pathlib, sys, jax, ferrule
        source, stored = sys.argv[1], pathlib.Path("stored")
        a, b = (ferrule.load_inline(source, cxx_flags=[f"-isystemv{n}/model"]).f for n in (2, 3))
        if not stored.exists():
            stored.write_bytes(ferrule.export(jax.jit(lambda x: (a(x), b(x))))(1.0).serialize())
        print(*jax.export.deserialize(bytearray(stored.read_bytes())).call(1.0))
    """
    here = tmp_path / "here"
    for by in (2, 3):
        version(here, by)
    assert run_python(code, SOURCE, cwd=here).stdout == "2.0 3.0\n"
    assert run_python(code, SOURCE, cwd=here.rename(tmp_path / "there")).stdout == "2.0 3.0\n"
