"""A pytest plugin for `make test-gpu`, whose time on a machine is short and may be cut off."""

import os
import re

import pytest

# By the start of their ids. A first run learns most from what no simulator can show.
MOST_TELLING = (
    "tests/cuda/test_slices.py",
    "tests/cuda/test_on_gpu.py",
    "tests/cuda/test_cupy.py",
    "tests/cuda/",
    "tests/kernels/",
)
# After one of these, every later CUDA call of the process fails.
STICKY = re.compile(
    r"ILLEGAL_(ADDRESS|INSTRUCTION)|MISALIGNED_ADDRESS|LAUNCH_FAILED|CUDA_ERROR_ASSERT"
    r"|cudaError(Illegal|Misaligned|LaunchFailure|Assert)"
)


def pytest_ignore_collect(collection_path):
    """These have no test for a GPU, and import packages that its machine need not have."""
    return collection_path.name in ("manual", "warp", "workflow") or None


def rank(item):
    starts = [item.nodeid.startswith(start) for start in MOST_TELLING]
    return [*starts, True].index(True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A test that takes no platform runs as well on any other machine."""

    def takes_platform(item):
        return hasattr(item, "callspec") and "platform" in item.callspec.params

    config.hook.pytest_deselected(items=[item for item in items if not takes_platform(item)])
    items[:] = sorted(filter(takes_platform, items), key=rank)


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    if not report.failed:
        return
    if "PYTEST_XDIST_WORKER" not in os.environ:
        # The summary may never come.
        print(f"\n{report.longreprtext}\n", flush=True)
    elif STICKY.search(report.longreprtext):
        os._exit(1)  # A new worker takes its place, and so the other tests still count.
