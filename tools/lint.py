"""Runs the formatters, the linters and the type checker on every tracked file."""

import argparse
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]


def tracked(*suffixes: str) -> list[str]:
    patterns = [f"*{suffix}" for suffix in suffixes]
    listed = subprocess.check_output(["git", "ls-files", "-z", *patterns], cwd=ROOT, text=True)
    return list(filter(None, listed.split("\0")))


def module(*arguments: str) -> list[str]:
    return [sys.executable, "-m", *arguments]


def tidy_commands(xla: str) -> list[list[str]]:
    """Headers are checked through the files that include them."""
    nanobind = find_spec("nanobind")
    assert nanobind and nanobind.origin
    system = (xla, str(Path(nanobind.origin).parent / "include"), sysconfig.get_path("include"))
    flags = ["-std=c++20", "-Iinclude", "-Isrc", *(f"-isystem{folder}" for folder in system)]
    return [["clang-tidy", "--quiet", path, "--", *flags] for path in tracked(".cc")]


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"failed: {' '.join(command[:4])}\n{done.stdout}{done.stderr}", flush=True)
    return not done.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--fix", action="store_true", help="format files in place")
    choice.add_argument("--xla", help="the folder of XLA's headers")
    options = parser.parse_args()
    native = tracked(".h", ".cc", ".cu", ".cuh")
    if options.fix:
        fixes = [module("ruff", "format"), module("ruff", "check", "--fix")]
        results = list(map(passes, [*fixes, ["clang-format", "-i", *native]]))
    else:
        commands = [
            module("mypy"),
            module("ruff", "check"),
            module("ruff", "format", "--check"),
            ["clang-format", "--dry-run", "--Werror", *native],
            *tidy_commands(options.xla),
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(passes, commands))
    print(f"lint: {sum(results)} of {len(results)} checks are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
