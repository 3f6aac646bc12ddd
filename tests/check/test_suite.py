"""`pytest --ferrule-check`, on a package's tests that know nothing of it."""

from pathlib import Path

import pytest

from processes import run_python

PYTEST = """
import sys, pytest
status = pytest.main(["-q", "-p", "ferrule_pytest", "-p", "no:cacheprovider", *sys.argv[1:]])
print("status", int(status), "loaded", [name for name in ("jax", "ferrule") if name in sys.modules])
"""
TESTS = """
import jax, jax.numpy as jnp, pytest
from check.more_cases import X, keep_positive, op, twice

@pytest.mark.parametrize("wrap, size", [(lambda f: f, 10), (jax.jit, 5)])
def test_in_place(wrap, size):
    assert wrap(op("ScaleOperand"))(jnp.array(X[:size])).shape == (size,)

def test_sound():
    assert (jax.vmap(op("Twice", vmap_method="broadcast_all"))(X[None]) == 2 * X).all()
    assert jax.jit(lambda x: keep_positive(x)[1])(X) == (X > 0).sum()

@jax.custom_jvp
def both(x):
    return op("Multiply")(x, x), twice(x)

@both.defjvp
def rule(primals, tangents):
    y, slope = both(*primals)
    return (y, slope), (slope * tangents[0], 0 * tangents[0])

def test_sound_gradient():
    assert (jax.grad(jax.jit(lambda x: both(x)[0].sum()))(X) == 2 * X).all()

def test_sound_workspace():
    assert (jax.jit(both)(X)[0] == X * X).all()

def test_crash():
    op("Abort")(X)
"""


def run(folder, text, *options):
    (folder / "test_package.py").write_text(text)
    path = {"PYTHONPATH": Path(__file__).parents[1]}
    return run_python(PYTEST, *options, cwd=folder, env=path).stdout


def test_without_the_option_nothing_is_imported(tmp_path):
    assert "status 0 loaded []" in run(tmp_path, "def test_nothing(): pass")


@pytest.mark.parametrize("workers", [0, 1])
def test_each_fault_is_reported_once_and_fails_the_run(tmp_path, workers):
    output = run(tmp_path, TESTS, "--ferrule-check", f"-n{workers}", "-k", "not crash")
    assert "5 passed" in output and "status 1" in output, output
    assert "ferrule.check: 2 found" in output, output
    for kind in ("input-modified", "alias-assumed"):
        assert output.count(f"{kind}: more.ScaleOperand") == 1, output


def test_a_call_that_would_end_pytest_fails_its_test(tmp_path):
    output = run(tmp_path, TESTS, "--ferrule-check", "-k", "crash")
    assert "1 failed" in output and "crash: more.Abort" in output, output
