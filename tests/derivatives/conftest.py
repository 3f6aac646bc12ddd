"""Every test of this folder takes its ops from `load`, and so runs on each platform."""

from pathlib import Path

import jax
import pytest


@pytest.fixture(scope="module")
def ops(load):
    return load(Path(__file__).with_name("kernels.cc"))


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield
