"""The kernels on the suite's platform, in float64, and the method that built each derivative."""

from pathlib import Path

import jax
import pytest

from ferrule._derivatives import building

KERNELS = Path(__file__).parent / "kernels.cc"


@pytest.fixture(scope="module")
def ops(load):
    return load(KERNELS)


@pytest.fixture(scope="module")
def taped_ops(load):
    return load(KERNELS, defines=["FERRULE_ALWAYS_TAPE"])


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def methods(monkeypatch):
    """The names of the methods that have been chosen in this test."""
    chosen, build = [], building.build

    def record(request):
        built = build(request)
        chosen.append(built.method)
        return built

    monkeypatch.setattr(building, "build", record)
    return chosen
