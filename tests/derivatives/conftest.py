"""The kernels on the suite's platform, in float64."""

from pathlib import Path

import jax
import pytest


KERNELS = Path(__file__).parent / "kernels.cc"


@pytest.fixture(scope="module")
def ops(load):
    return load(KERNELS)


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield
