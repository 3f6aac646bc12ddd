"""Derivatives of kernels equal those of their twins in jax.numpy."""

from functools import partial

import pytest

from derivative_cases import CASES, assert_close, pull_back, push_forward

_SIMULATED = ("rms_norm", "relax", "lookup")
NAMES = [pytest.param(name, marks=[pytest.mark.simulated] * (name in _SIMULATED)) for name in CASES]


@pytest.mark.parametrize("name", NAMES)
def test_tangents_equal_the_twins(ops, name):
    case = CASES[name]
    got = push_forward(partial(case.call, ops), case.inputs())
    assert_close(got, push_forward(case.twin, case.inputs()))


@pytest.mark.parametrize("name", NAMES)
def test_gradients_equal_the_twins(ops, name):
    case = CASES[name]
    got = pull_back(partial(case.call, ops), case.inputs())
    assert_close(got, pull_back(case.twin, case.inputs()))
