"""Counts what XLA itself moves around a program's custom calls, which the simulator cannot see."""

import math
import re

from benchmarks.gpu.counts.counter import SECTOR_BYTES

_INSTRUCTION = re.compile(r"^ +(?:ROOT )?(%\S+) = (.*?) ([a-z-]+)\((.*)", re.MULTILINE)
_ARRAY = re.compile(r"\b[a-z]+(\d*)\[([\d,]*)\]")
_MOVES_NOTHING = {
    *("parameter", "constant", "tuple", "get-tuple-element"),
    *("bitcast", "opt-barrier", "custom-call"),
}


def sectors(hlo: str) -> int:
    """Given compiled HLO. Each operation reads its operands and writes its result once."""
    sizes: dict[str, int] = {}
    total = 0
    for name, kind, operation, rest in _INSTRUCTION.findall(hlo.partition("\nENTRY ")[2]):
        sizes[name] = sum(_sectors_of(*array) for array in _ARRAY.findall(kind))
        if operation not in _MOVES_NOTHING:
            operands = set(re.findall(r"%[\w.-]+", rest))
            total += sizes[name] + sum(sizes.get(operand, 0) for operand in operands)
    return total


def _sectors_of(bits: str, shape: str) -> int:
    elements = math.prod(int(length) for length in shape.split(",") if length)
    return math.ceil(elements * int(bits or 8) / 8 / SECTOR_BYTES)
