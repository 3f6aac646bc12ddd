"""The kernels of `make bench-peers` have their gradients on CUDA, at that benchmark's sizes."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from benchmarks.peers import jitted, with_ferrule, with_jax, workloads

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize("name", workloads.PROBLEMS)
def test_the_result_and_its_gradients_are_those_of_jax_numpy(load, platform, name):
    if platform == "cpu":
        pytest.skip("the benchmark checks these")
    problem = workloads.PROBLEMS[name]()
    ops = load(Path(with_ferrule.__file__).with_name(f"{problem.family}.cc"))
    op = partial(getattr(ops, name), **with_ferrule.SIZES.get(name, {}))
    twin = next(iter(with_jax.variants(problem, True).values()))
    for got, want in zip(jitted.compiled(op, problem, True)(), twin(), strict=True):
        assert np.linalg.norm(got - want) <= problem.tolerance * np.linalg.norm(want)
