"""Every test of this folder takes its ops from `load`, so one change runs them elsewhere."""

from pathlib import Path

import jax
import pytest

import ferrule


@pytest.fixture(scope="package")
def load():
    def load_file(name, **options):
        return ferrule.load(Path(__file__).parent / name, **options)

    return load_file


@pytest.fixture(scope="package")
def ops(load):
    return load("kernels.cc")


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield
