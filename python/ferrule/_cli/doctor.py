"""`ferrule doctor`."""

import argparse
import importlib.metadata
import json
import platform
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import jaxlib.version

from ferrule import _runtime
from ferrule._build import cache, toolchain
from ferrule._bundles import machines
from ferrule._cli.cache import in_units
from ferrule._errors import CompileError

_TRIAL_SECONDS = 300


@dataclass(frozen=True)
class Line:
    subject: str
    state: str
    problem: str = ""  # With its remedy.


def version() -> str:
    try:
        return importlib.metadata.version("ferrule")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 1 if there is anything to fix."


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
    yield Line("ferrule", f"{version()} in {Path(__file__).parents[1]}")
    yield Line("Python", f"{platform.python_version()} on {machines.this_machine()}")
    yield Line("jax", jax.__version__)
    yield Line("jaxlib", jaxlib.version.__version__)
    yield _ffi()
    yield Line("CPU level", machines.usable_levels()[0])
    yield Line("cache", f"{cache.cache_dir()} ({in_units(cache.cache_size())})")
    yield _compiler()
    gpus = _output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    yield _nvcc(needed=bool(gpus))
    yield Line("GPUs", "; ".join(gpus.splitlines()) or "none")
    for line in _trial():
        unseen = gpus and (line.subject, line.state) == ("GPUs in JAX", "none")
        remedy = "JAX sees no GPU; run: pip install -U 'jax[cuda13]', and check JAX_PLATFORMS"
        yield Line(line.subject, line.state, remedy) if unseen else line


def _ffi() -> Line:
    ours = "{}.{}".format(*_runtime.FFI_VERSION)
    try:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    except OSError:
        header = ""
    found = tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))
    state = f"{'.'.join(map(str, found)) or 'unknown'} in jaxlib; Ferrule was built for {ours}"
    if found and found < _runtime.FFI_VERSION:
        return Line("XLA FFI", state, "jaxlib's FFI is too old; run: pip install -U jax jaxlib")
    if found and found[0] > _runtime.FFI_VERSION[0]:
        return Line("XLA FFI", state, "jaxlib's FFI is too new; run: pip install -U ferrule")
    return Line("XLA FFI", state)


def _compiler() -> Line:
    try:
        compiler = toolchain.host_compiler()
    except CompileError as error:
        return Line("C++ compiler", "not usable, so only bundles can be loaded", str(error))
    return Line("C++ compiler", f"{compiler.version} at {' '.join(compiler.command)}")


def _nvcc(needed: bool) -> Line:
    try:
        if not needed and not toolchain.find_nvcc():
            return Line("nvcc", "none, and only CUDA builds need it")
        command = toolchain.cuda_compiler().command
    except CompileError as error:
        return Line("nvcc", "not usable", str(error))
    if release := re.search(r"release [\d.]+", _output([*command, "--version"])):
        return Line("nvcc", f"{release[0]} at {command[0]}")
    return Line("nvcc", "not usable", f"{command[0]} does not run; reinstall it, or set CUDACXX")


def _output(command: Sequence[str]) -> str:
    """Empty if the program is missing or fails."""
    try:
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, timeout=30, errors="replace"
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _trial() -> Iterator[Line]:
    command = [sys.executable, "-P", "-m", "ferrule._cli.trial"]
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        problem = f"the trial kernel took over {_TRIAL_SECONDS} s; see why with FERRULE_VERBOSE=1"
        yield Line("kernel", "hangs", problem)
        return
    for subject, outcome, ok in map(json.loads, re.findall(r'^\[".*\]$', done.stdout, re.M)):
        yield Line(subject, outcome) if ok else Line(subject, "fails", outcome)
    if done.returncode != 0:
        last = "\n  ".join(done.stderr.strip().splitlines()[-1:])
        problem = f"JAX ended with status {done.returncode}; check JAX_PLATFORMS and XLA_FLAGS, or "
        yield Line("kernel", "fails", f"{problem}reinstall jax and ferrule\n  {last}")
