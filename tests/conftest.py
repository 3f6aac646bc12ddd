"""Settings and fixtures for every test."""

import os
from pathlib import Path

import hypothesis
import jax
import pytest

# For the sharding tests. Subprocesses have one.
jax.config.update("jax_num_cpu_devices", 4)

# Builds go to the checkout, not to the home folder. Subprocesses inherit this.
os.environ.setdefault("FERRULE_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="module", params=["cpu"])
def platform(request):
    """Where the kernel suite runs."""
    return request.param


@pytest.fixture(scope="module")
def load(platform):
    """`ferrule.load` for that platform."""
    import ferrule

    return ferrule.load


@pytest.fixture
def finish():
    """Waits for a result, and raises the failure of the call that made it."""
    return jax.block_until_ready
