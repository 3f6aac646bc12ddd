"""Tries many batches, in processes that may crash or hang without ending the run."""

import collections
import json
import subprocess
import sys
from pathlib import Path

from compiler.fuzzing.batch import draw
from processes import python_command

_BATCHES_FOR_A_PROCESS = 12
_SECONDS_FOR_A_BATCH = 600

_WORKER = """
    import json, signal, sys
    sys.path.insert(0, sys.argv[1])
    from compiler.fuzzing.batch import draw
    from compiler.fuzzing.trial import try_batch

    for seed, numbers in json.loads(sys.argv[2]):
        signal.alarm(int(sys.argv[3]))
        outcome = try_batch(draw(seed), numbers)
        print(json.dumps([outcome.counts, outcome.faults]), flush=True)
"""


def run(seeds, numbers=None, report=lambda fault: None):
    """Gives how many kernels were right, under each label, and the faults of the others."""
    counts, faults = collections.Counter(), []
    left = [(seed, list(numbers or draw(seed).bodies)) for seed in seeds]
    while left:
        tasks = left[:_BATCHES_FOR_A_PROCESS]
        for found, wrong in _work(tasks):
            left.pop(0)
            counts.update(found)
            faults += wrong
            for fault in wrong:
                report(fault)
    return counts, faults


def _work(tasks):
    arguments = (Path(__file__).parents[2], json.dumps(tasks), _SECONDS_FOR_A_BATCH)
    command = [*python_command(_WORKER), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=sys.__stderr__) as worker:
        for seed, _ in tasks:
            line = worker.stdout.readline()
            if not line:
                yield {}, [f"seed {seed}: its process ended with status {worker.wait()}"]
                return
            yield json.loads(line)
