"""Reads what nvcc makes of kernels for an H100."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from ferrule._build.cache import Product

FLAGS = ("-arch=sm_90", "-Xptxas=-v")
TOOLS = ("cuobjdump", "nvdisasm")

_LOADS, _STORES, _ATOMICS = ("LDG", "LD"), ("STG", "ST"), ("REDG", "RED", "ATOMG", "ATOM")
_ENTRY = re.compile(r"Compiling entry function '(\w+)'")
_FUNCTION = re.compile(r"Function : (\w+)")
_OPCODE = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)", re.MULTILINE)


@dataclass(frozen=True)
class Code:
    registers: int
    local: int  # The bytes of a thread's stack.
    spilled: int  # The bytes of its spill stores.
    instructions: int  # In the code, however often each runs.
    barriers: int  # Likewise.
    widest_load: int  # From global memory, in bytes.
    widest_store: int
    sites: int  # The instructions that may access global memory.


def missing_tools() -> list[str]:
    return [tool for tool in TOOLS if not shutil.which(tool)]


def read(libraries: Iterable[Product], kernels: Iterable[str]) -> Code:
    """The sizes of these kernels added up, and the most that any needs. Built with `FLAGS`."""
    built = [(_sections(_ENTRY, each.log), each) for each in libraries]
    codes = []
    for kernel in set(kernels):
        # The simulator does not tell a template's instances apart, so the longest stands for all.
        instances = [
            _code(report, _disassemble(library, symbol))
            for reports, library in built
            for symbol, report in reports.items()
            if f"{len(kernel)}{kernel}" in symbol
        ]
        if not instances:
            raise LookupError(f"nvcc built no kernel named {kernel}")
        codes.append(max(instances, key=lambda code: code.instructions))
    return Code(
        registers=max(code.registers for code in codes),
        local=max(code.local for code in codes),
        spilled=sum(code.spilled for code in codes),
        instructions=sum(code.instructions for code in codes),
        barriers=sum(code.barriers for code in codes),
        widest_load=max(code.widest_load for code in codes),
        widest_store=max(code.widest_store for code in codes),
        sites=sum(code.sites for code in codes),
    )


def _sections(heading: re.Pattern[str], text: str) -> dict[str, str]:
    _, *parts = heading.split(text)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _disassemble(library: Product, symbol: str) -> list[str]:
    command = ["cuobjdump", "-sass", "-fun", symbol, str(library.path)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [code for code in _OPCODE.findall(_sections(_FUNCTION, text)[symbol]) if code != "NOP"]


def _code(report: str, opcodes: list[str]) -> Code:
    def reported(pattern: str) -> int:
        """The functions that the kernel calls have lines too."""
        return max(map(int, re.findall(pattern, report)))

    def widest(*names: str) -> int:
        parts = (code.split(".") for code in opcodes)
        return max((_width(rest) for name, *rest in parts if name in names), default=0)

    return Code(
        registers=reported(r"Used (\d+) registers"),
        local=reported(r"(\d+) bytes (?:stack frame|cumulative stack size)"),
        spilled=reported(r"(\d+) bytes spill stores"),
        instructions=len(opcodes),
        barriers=sum(code.startswith("BAR.") for code in opcodes),
        widest_load=widest(*_LOADS),
        widest_store=widest(*_STORES),
        sites=sum(code.partition(".")[0] in (*_LOADS, *_STORES, *_ATOMICS) for code in opcodes),
    )


def _width(modifiers: list[str]) -> int:
    sizes = (re.fullmatch(r"[US]?(8|16|64|128)", modifier) for modifier in modifiers)
    return next((int(size[1]) // 8 for size in sizes if size), 4)
