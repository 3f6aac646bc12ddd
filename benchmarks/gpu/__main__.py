"""Usage: python -m benchmarks.gpu [--only TEXT]"""

import argparse
import sys

import jax

from benchmarks import harness
from benchmarks.gpu.rows import rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this text")
    options = parser.parse_args()
    try:
        gpu = jax.devices("cuda")[0]
    except RuntimeError as error:
        sys.exit(f"JAX has no CUDA device: {error}")

    with jax.default_device(gpu):
        results = [harness.measure(row) for row in rows() if options.only in row.name]
    print(f"\nJAX {jax.__version__}, {gpu.device_kind}. In brackets: Ferrule's relative speed.\n")
    print(harness.table(results))


main()
