"""Installs from the GPU kit, then runs the tests or the benchmark with a deadline and a log."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gpu_kit

SITE = gpu_kit.ROOT / "build" / "gpu-site"
# Once interrupted, a run has this long to print its summary.
GRACE_S = 15


def arguments_for(work: str, platform: str) -> list[str]:
    if work == "bench":
        return ["-m", "benchmarks.gpu", *(["--simulated"] if platform == "simulator" else [])]
    return [
        *("-m", "pytest", "-p", "tests.gpu_run", f"--platforms={platform}"),
        # One test at a time to each worker, so that they start in their order.
        *("-n", "auto", "--dist=load", "--maxschedchunk=1"),
        *("-v", "-rsfE", "--tb=short", "--durations=15", "-o", "faulthandler_timeout=150"),
    ]


def environment(platform: str) -> dict[str, str]:
    path = filter(None, (str(SITE), os.environ.get("PYTHONPATH")))
    settings = {
        "PYTHONPATH": os.pathsep.join(path),
        "PYTHONUNBUFFERED": "1",
        # The first worker would otherwise take most of the device's memory.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    only_cpu = {"JAX_PLATFORMS": "cpu"} if platform == "simulator" else {}
    cache = {"FERRULE_CACHE_DIR": str(gpu_kit.ROOT / "build" / "test-cache")}
    return {**cache, **os.environ, **settings, **only_cpu}


def run(command: list[str], env: dict[str, str], log: Path, deadline: float) -> int:
    """Each line is in the log as soon as it is printed, so that it outlives any kind of end."""
    child = subprocess.Popen(
        command,
        cwd=gpu_kit.ROOT,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    )

    def say(line: bytes) -> None:
        for file in (record, sys.stdout.buffer):
            file.write(line)
            file.flush()

    def copy() -> None:
        for line in child.stdout or ():
            say(line)

    with log.open("ab") as record:
        copier = threading.Thread(target=copy, daemon=True)
        copier.start()
        try:
            return child.wait(deadline - GRACE_S - time.monotonic())
        except subprocess.TimeoutExpired:
            say(b"\nThe time is up, and the run is incomplete.\n")
            child.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_S)
            return 124
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            copier.join(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("work", choices=("test", "bench"))
    parser.add_argument("--platform", choices=("gpu", "simulator"), required=True)
    parser.add_argument("--logs", type=Path, required=True, help="a folder for the log")
    parser.add_argument("--seconds", type=float, required=True, help="the most for all of it")
    options, more = parser.parse_known_args()
    deadline = time.monotonic() + options.seconds
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the children end too.

    gpu_kit.install(SITE)
    options.logs.mkdir(parents=True, exist_ok=True)
    log, env = options.logs / f"{options.work}-gpu.log", environment(options.platform)
    log.write_bytes(b"")
    # The versions and devices lead the log. A fault that this finds need not stop the run.
    run([sys.executable, "-m", "ferrule", "doctor"], env, log, min(deadline, time.monotonic() + 75))
    command = [sys.executable, *arguments_for(options.work, options.platform), *more]
    sys.exit(run(command, env, log, deadline))


if __name__ == "__main__":
    main()
