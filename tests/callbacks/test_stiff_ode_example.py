"""The SciPy example."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

solve_ivp = pytest.importorskip("scipy.integrate").solve_ivp

RATES = np.array([0.04, 3e7, 1e4])


def robertson(rates):
    def slopes(t, y):
        first, second, third = rates * [y[0], y[1] ** 2, y[1] * y[2]]
        return [third - first, first - second - third, second]

    return solve_ivp(slopes, (0, 40), [1, 0, 0], "LSODA", rtol=1e-11, atol=1e-16).y[:, -1]


def test_amounts_and_their_gradient_equal_a_direct_integration(capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "stiff_ode.py"))
    amounts = example["amounts_after_40s"]
    batch = np.float32([RATES, 2 * RATES])
    np.testing.assert_allclose(jax.jit(amounts)(batch), list(map(robertson, batch)), rtol=1e-5)

    steps = 1e-3 * np.eye(3)
    want = [(robertson(RATES * (1 + h)) - robertson(RATES * (1 - h)))[2] / 2e-3 for h in steps]
    got = jax.grad(lambda scales: amounts(scales * RATES)[2])(np.ones(3))
    np.testing.assert_allclose(got, want, rtol=1e-3)

    example["main"]()
    assert "7.158" in capsys.readouterr().out
