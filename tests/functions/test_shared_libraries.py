"""An op runs the shared library that it was linked to, or is refused."""

import ctypes
import itertools
import shutil
import subprocess

import jax
import jax.numpy as jnp
import pytest

import ferrule
from processes import run_python

SOURCE = """
#include <ferrule/ferrule.h>
extern "C" float model(float);
FERRULE_FUNCTION void f(ferrule::In<float> x, ferrule::Out<float> y) { y = model(x); }
"""
CLASH = r"it needs \S+/v2/lib\w+\.so, but this process has \S+/v1/lib\w+\.so"
_numbers = itertools.count()


@pytest.fixture
def name():
    """A library may stay loaded after its test."""
    return f"model{next(_numbers)}"


def library(folder, name, text, *flags):
    folder.mkdir(exist_ok=True)
    command = ["cc", "-xc", "-", "-shared", "-fPIC", "-o", f"lib{name}.so", *flags]
    subprocess.run(command, input=text, text=True, cwd=folder, check=True)
    return folder / f"lib{name}.so"


def versions(tmp_path, name, soname=False):
    """In the folders v1 and v2, which multiply by 1 and by 2."""
    flags = [f"-Wl,-soname,lib{name}.so"] * soname
    text = "float model(float x) {{ return {} * x; }}"
    return [library(tmp_path / f"v{by}", name, text.format(by), *flags) for by in (1, 2)]


def by_name(path):
    name = path.stem.removeprefix("lib")
    return ferrule.load_inline(SOURCE, libraries=[name], library_dirs=[path.parent]).f


def by_path(path):
    return ferrule.load_inline(SOURCE, libraries=[path]).f


@pytest.mark.parametrize(("link", "soname"), [(by_name, False), (by_path, True)])
def test_a_second_library_of_one_name_is_refused(tmp_path, name, link, soname):
    first, second = map(link, versions(tmp_path, name, soname))
    assert first(10.0) == 10
    with pytest.raises(ferrule.CompileError, match=CLASH):
        second(10.0)
    assert first(jnp.ones(2)).tolist() == [1, 1]


def test_libraries_that_are_linked_by_path_and_have_no_soname_run_side_by_side(tmp_path, name):
    first, second = map(by_path, versions(tmp_path, name))
    assert jax.jit(lambda x: (first(x), second(x)))(10.0) == (10, 20)
    assert first(jnp.ones(2)).tolist() == [1, 1]


def test_an_equal_copy_serves_even_when_the_loaded_file_is_gone(tmp_path, name):
    path, _ = versions(tmp_path, name)
    first = by_name(path)
    assert first(10.0) == 10
    copy = shutil.copytree(path.parent, tmp_path / "copy")
    shutil.rmtree(path.parent)
    assert by_name(copy / path.name)(3.0) == 3


def test_a_namesake_that_other_code_loaded_is_noticed(tmp_path, name):
    first, second = versions(tmp_path, name, soname=True)
    assert ctypes.CDLL(str(first)).model
    with pytest.raises(ferrule.CompileError, match=CLASH):
        by_name(second)(10.0)


def test_a_namesake_of_what_a_library_needs_is_noticed(tmp_path, name):
    ops = []
    for by in (1, 2):
        folder = tmp_path / f"v{by}"
        library(folder, name, f"float factor(void) {{ return {by}; }}")
        text = "float factor(void); float model(float x) { return factor() * x; }"
        flags = ("-L.", f"-l{name}", "-Wl,-rpath,$ORIGIN")
        ops.append(by_name(library(folder, f"{name}_outer{by}", text, *flags)))
    assert ops[0](10.0) == 10
    with pytest.raises(ferrule.CompileError, match=CLASH):
        ops[1](10.0)


def test_a_namesake_on_the_loaders_path_is_noticed(tmp_path, name):
    first, second = versions(tmp_path, name)
    code = """
        import sys, ferrule
        source, name, folder = sys.argv[1:]
        try:
            print(ferrule.load_inline(source, libraries=[name], library_dirs=[folder]).f(10.0))
        except ferrule.CompileError as error:
            print(error)
    """
    done = run_python(code, SOURCE, name, second.parent, env={"LD_LIBRARY_PATH": first.parent})
    # Some linkers give the op's own folders the first turn.
    assert done.stdout == "20.0\n" or f"it needs {second}, but" in done.stdout


def test_an_op_on_the_machines_library_does_not_get_another_ops(tmp_path, name, monkeypatch):
    own, machines = versions(tmp_path, name)
    first = by_name(own)
    assert first(10.0) == 10
    for variable in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(variable, str(machines.parent))
    with pytest.raises(ferrule.CompileError, match=CLASH):
        ferrule.load_inline(SOURCE, libraries=[name]).f(10.0)


def test_a_library_that_was_rebuilt_after_it_was_loaded_is_refused(tmp_path, name):
    path, newer = versions(tmp_path, name)
    first = by_name(path)
    assert first(10.0) == 10
    newer.replace(path)
    with pytest.raises(ferrule.CompileError, match="has changed since this process loaded it"):
        by_name(path)
