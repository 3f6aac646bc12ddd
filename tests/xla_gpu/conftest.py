import importlib.util
import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import pytest

from ferrule._build import toolchain

SECONDS = 400


@pytest.fixture(scope="session")
def compile_apart():
    """Calls a function of `h100_programs` in another process, which lasts until XLA ends it."""
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        pytest.skip("jax-cuda13-plugin is not installed; run make test-xla-gpu")
    if not toolchain.find_nvcc():
        pytest.skip("nvcc is not installed")
    pools = []

    def stop():
        for process in pools.pop()._processes.values():
            process.kill()

    def call(function, *arguments):
        if any(str(each).startswith("warp") for each in arguments):
            pytest.importorskip("warp.types")
        if not pools:
            pools.append(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        try:
            return pools[0].submit(function, *arguments).result(SECONDS)
        except (BrokenExecutor, TimeoutError):
            stop()
            raise

    yield call
    for pool in pools:
        pool.shutdown()
