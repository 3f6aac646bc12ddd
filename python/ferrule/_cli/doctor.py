"""`ferrule doctor`."""

import argparse
import importlib.metadata
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jaxlib.version
import numpy as np

from ferrule import _runtime
from ferrule._build import cache, process, toolchain
from ferrule._bundles import machines
from ferrule._cli.cache import in_units
from ferrule._errors import CompileError
from ferrule._jax.compat import local_devices
from ferrule._load import load_inline

_GPU_QUERY = ("--query-gpu=name,driver_version", "--format=csv,noheader")
_TRIAL = "FERRULE_KERNEL void trial(ferrule::In<float> x, ferrule::Out<float> y) { y = 2 * x + 1; }"


class Line(NamedTuple):
    subject: str
    state: str
    problem: str = ""  # With its remedy.


def run(arguments: argparse.Namespace) -> int:
    problems: list[str] = []
    for line in _examine():
        print(f"{line.subject:16}{line.state}", flush=True)
        if line.problem and not any(line.problem in known for known in problems):
            problems.append(line.problem)
    print("\nTo fix:" if problems else "\nAll is well.")
    for problem in problems:
        print(f"- {problem}")
    return 1 if problems else 0


def _examine() -> Iterator[Line]:
    yield Line("ferrule", f"{importlib.metadata.version('ferrule')} in {Path(__file__).parents[1]}")
    yield Line("Python", f"{platform.python_version()} on {machines.this_machine()}")
    yield Line("jax", jax.__version__)
    yield Line("jaxlib", jaxlib.version.__version__)
    yield _ffi()
    yield Line("CPU level", machines.usable_levels()[0])
    yield Line("cache", f"{cache.cache_dir()} ({in_units(cache.cache_size())})")
    yield _compiler()
    gpus = process.output_of("nvidia-smi", *_GPU_QUERY).strip()
    yield _nvcc(needed=bool(gpus))
    yield Line("GPUs", "; ".join(gpus.splitlines()) or "none")
    yield from _trial(has_gpus=bool(gpus))


def _ffi() -> Line:
    """If jaxlib refuses Ferrule's version, the trial kernel says so."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h")
    text = header.read_text() if header.is_file() else ""
    found = ".".join(re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", text)) or "unknown"
    return Line("XLA FFI", f"{found} in jaxlib; Ferrule was built for {_runtime.FFI_VERSION}")


def _compiler() -> Line:
    try:
        compiler = toolchain.host_compiler()
    except CompileError as error:
        return Line("C++ compiler", "not usable, so only bundles can be loaded", str(error))
    return Line("C++ compiler", f"{compiler.version} at {' '.join(compiler.command[:2])}")


def _nvcc(needed: bool) -> Line:
    try:
        if not needed and not toolchain.find_nvcc():
            return Line("nvcc", "none, and only CUDA builds need it")
        command = toolchain.cuda_compiler().command
    except CompileError as error:
        return Line("nvcc", "not usable", str(error))
    if release := re.search(r"release [\d.]+", process.output_of(*command, "--version")):
        return Line("nvcc", f"{release[0]} at {command[0]}")
    return Line("nvcc", "not usable", f"{command[0]} does not run; reinstall it, or set CUDACXX")


def _trial(has_gpus: bool) -> Iterator[Line]:
    """Builds and runs a kernel on each of JAX's platforms."""
    try:
        jax.devices()
    except Exception as error:
        remedy = "check JAX_PLATFORMS and XLA_FLAGS, or reinstall jax and ferrule"
        yield Line("kernel", "fails", f"JAX does not start; {remedy}\n  {error!r}")
        return
    devices = {platform: local_devices(platform) for platform in ("cpu", "cuda")}
    seen = ", ".join(device.device_kind for device in devices["cuda"])
    remedy = "JAX sees no GPU; run: pip install -U 'jax[cuda13]', and check JAX_PLATFORMS"
    yield Line("GPUs in JAX", seen or "none", remedy if has_gpus and not seen else "")
    for name in filter(devices.get, devices):
        x = np.arange(100, dtype=np.float32)
        try:
            y = np.asarray(load_inline(_TRIAL).trial(jax.device_put(x, devices[name][0])))
            fault = "" if np.array_equal(y, 2 * x + 1) else f"wrong results: {y[:4]}"
        except Exception as error:
            fault = str(error)
        yield Line(f"kernel on {name}", "fails" if fault else "built and ran", fault)
