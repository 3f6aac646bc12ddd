"""Usage: [MARCH=haswell] python -m benchmarks [SUITE ...] [--only TEXT]"""

import argparse
import importlib
import os
import pkgutil
import statistics
import sys

import jax

from benchmarks import harness, suites
from benchmarks.peers.measuring import keep_freed_memory

_FIRST = ("kernels", "growth", "overhead")


def main() -> None:
    found = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    names = [*_FIRST, *(name for name in found if name not in _FIRST)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(names))
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this text")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"no suite {', '.join(unknown)}; there are {', '.join(names)}")

    keep_freed_memory()
    results = []
    with jax.default_device(jax.devices("cpu")[0]):
        for name in options.suites or names:
            for row in importlib.import_module(f"{suites.__name__}.{name}").rows():
                if options.only in row.name:
                    print(f"measuring {row.name}", file=sys.stderr)
                    results.append(harness.measure(row))

    print(
        f"\nJAX {jax.__version__}, {os.cpu_count()} cores. In brackets: Ferrule's relative speed.\n"
    )
    print(harness.table(results))
    for label in (harness.TUNED, harness.UNSAFE):
        if speeds := [result.speed(label) for result in results if result.row.headline]:
            mean = statistics.geometric_mean(speeds)
            print(f"\nGeometric mean of the first {len(speeds)} rows against {label}: {mean:.2f}x")


main()
