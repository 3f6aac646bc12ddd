"""Settings and fixtures for every test."""

import functools
import os
from pathlib import Path

import hypothesis
import jax
import pytest

# For the sharding tests. Subprocesses have one.
jax.config.update("jax_num_cpu_devices", 4)

# On a GPU, a reference's products would otherwise keep only ten bits of each factor.
jax.config.update("jax_default_matmul_precision", "highest")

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


PLATFORMS = ("cpu", "simulator", "gpu")

# These start first, so that no worker is left with one while the others have nothing to do.
LONG_FILES = (
    "check/test_more_faults.py",
    "manual/test_pages.py",
    "derivatives/test_ordinary_code.py",
    "derivatives/test_against_twins.py",
    "warp/test_warps_own_tests.py",
)


def slow_tests():
    lines = (Path(__file__).parent / "slow.txt").read_text().splitlines()
    return tuple(f"tests/{line}" for line in lines if not line.startswith("#"))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leaves out those of tests/slow.txt.")
    parser.addoption("--slow", action="store_true", help="Leaves out all the others.")
    parser.addoption(
        "--platforms",
        help="Runs the whole kernel suite on these, of cpu,simulator,gpu. By default it runs on "
        "the CPU and on a GPU, and its tests that are marked `simulated` on the simulator too.",
    )


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("platforms")
    if chosen and not set(chosen.split(",")) <= set(PLATFORMS):
        raise pytest.UsageError(f"--platforms takes some of {','.join(PLATFORMS)}, got {chosen}")

    slow = slow_tests()

    def is_wanted(item):
        if config.getoption("quick" if item.nodeid.startswith(slow) else "slow"):
            return False
        platform = item.callspec.params.get("platform") if hasattr(item, "callspec") else None
        if platform is None or chosen:
            return platform is None or platform in chosen.split(",")
        return platform != "simulator" or item.get_closest_marker("simulated")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    items.sort(key=lambda item: not item.path.as_posix().endswith(LONG_FILES))


def default_device(device):
    """Unlike `jax.default_device`, this also holds on other threads."""
    previous = jax.config.jax_default_device
    jax.config.update("jax_default_device", device)
    yield device
    jax.config.update("jax_default_device", previous)


@pytest.fixture(scope="session")
def gpus(request):
    try:
        return jax.devices("cuda")
    except RuntimeError as error:
        reason = f"JAX has no CUDA device: {error}"
    # A run that asked for a GPU must not pass without one.
    (pytest.fail if "gpu" in (request.config.getoption("platforms") or "") else pytest.skip)(reason)


@pytest.fixture(scope="module", params=PLATFORMS)
def platform(request):
    """Where the kernel suite runs."""
    on_gpu = request.param == "gpu"
    for _ in default_device(request.getfixturevalue("gpus")[0] if on_gpu else "cpu"):
        yield request.param


@pytest.fixture(scope="module")
def load(platform):
    """`ferrule.load` for that platform."""
    import ferrule

    return functools.partial(ferrule.load, simulate_cuda=platform == "simulator")


@pytest.fixture
def finish():
    """Waits for a result, and raises the failure of the call that made it."""
    import ferrule

    return ferrule.block_until_ready
