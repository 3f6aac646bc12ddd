"""Compares random kernels with their reference: `PYTHONPATH=tests python -m compiler.fuzzing 0 50`.

Each seed gives one op, which holds up to 120 kernels.
"""

import argparse
import sys

from compiler.fuzzing import campaign
from compiler.fuzzing.batch import draw
from compiler.fuzzing.bodies import Body, op_source

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("end", type=int, nargs="?", help="the seed after the last")
parser.add_argument("--bodies", type=int, nargs="+", help="takes only these kernels of each op")
parser.add_argument("--show", action="store_true", help="prints the first op, and runs nothing")
options = parser.parse_args()

if options.show:
    batch = draw(options.first)
    bodies = {number: Body(batch, number).lines() for number in options.bodies or batch.bodies}
    print(f"// {batch}\n{op_source(batch, bodies)}")
    sys.exit()

seeds = range(options.first, options.end or options.first + 1)
counts, faults = campaign.run(seeds, options.bodies, lambda fault: print(fault, flush=True))
for label, count in sorted(counts.items()):
    print(f"{count:7}  {label}")
print(f"{len(faults):7}  faults")
sys.exit(bool(faults))
