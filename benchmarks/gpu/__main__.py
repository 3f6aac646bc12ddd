"""Usage: python -m benchmarks.gpu [--only TEXT] [--simulated]"""

import argparse
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import jax

from benchmarks import harness
from benchmarks.gpu import by_hand, rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this text")
    parser.add_argument("--simulated", action="store_true", help="try it out on the simulator")
    options = parser.parse_args()
    try:
        device = jax.devices("cpu" if options.simulated else "cuda")[0]
    except RuntimeError as error:
        sys.exit(f"JAX has no CUDA device: {error}")
    jax.config.update("jax_default_device", device)

    setting = rows.REHEARSAL if options.simulated else rows.ON_A_GPU
    chosen = [case for case in rows.TIMED if options.only in case.name]
    # Builds take most of the time. They are all done before any timing, which they would disturb,
    # and a failure comes again when its row is measured.
    with ThreadPoolExecutor() as pool:
        pool.submit(by_hand.register, simulated=options.simulated)
        for case in chosen:
            pool.submit(rows.build, case, setting)

    results = []
    for case in chosen:
        try:
            results.append(harness.measure(rows.row(case, setting)))
            print(harness.table(results[-1:], rows.COLUMNS).splitlines()[-1], flush=True)
        except Exception:
            print(f"{case.name} failed:\n{traceback.format_exc()}", flush=True)
    place = "the simulator, whose times mean nothing" if options.simulated else device.device_kind
    print(f"\nJAX {jax.__version__}, {place}. In brackets: Ferrule's relative speed.\n")
    print(harness.table(results, rows.COLUMNS), "", *rows.summary(results), sep="\n")
    sys.exit(len(results) < len(chosen))


main()
