"""Usage: python -m benchmarks.gpu [--peers] [--only TEXT] [--simulated]"""

import argparse
import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax

from benchmarks import harness
from benchmarks.gpu import by_hand, peers, rows
from benchmarks.harness import Result, Row


def build(only: str, setting: rows.Setting) -> list[Callable[[], Row]]:
    """A failure comes again when its row is measured."""
    chosen = [case for case in rows.TIMED if only in case.name]
    with ThreadPoolExecutor() as pool:
        pool.submit(by_hand.register, simulated=setting.simulated)
        for case in chosen:
            pool.submit(rows.build, case, setting)
    return [functools.partial(rows.row, case, setting) for case in chosen]


def measure_all(
    built: Sequence[Callable[[], Row]], measure: Callable[[Row], Result], columns: Sequence[str]
) -> list[Result]:
    results = []
    for make in built:
        try:
            results.append(measure(make()))
            print(harness.table(results[-1:], columns).splitlines()[-1], flush=True)
        except Exception:
            print(f"A row failed:\n{traceback.format_exc()}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--peers", action="store_true", help="time the kernels of bench-peers")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this text")
    parser.add_argument("--simulated", action="store_true", help="try it out on the simulator")
    options = parser.parse_args()
    try:
        device = jax.devices("cpu" if options.simulated else "cuda")[0]
    except RuntimeError as error:
        sys.exit(f"JAX has no CUDA device: {error}")
    jax.config.update("jax_default_device", device)

    setting = rows.REHEARSAL if options.simulated else rows.ON_A_GPU
    # Builds take most of the time. They are all done before any timing, which they would disturb.
    built = (peers.build if options.peers else build)(options.only, setting)
    columns = rows.COLUMNS[:2] if options.peers else rows.COLUMNS
    results = measure_all(built, peers.measure if options.peers else harness.measure, columns)
    summary = (peers if options.peers else rows).summary(results)
    place = "the simulator, whose times mean nothing" if options.simulated else device.device_kind
    print(f"\nJAX {jax.__version__}, {place}. In brackets: Ferrule's relative speed.\n")
    print(harness.table(results, columns), "", *summary, sep="\n")
    sys.exit(len(results) < len(built))


main()
