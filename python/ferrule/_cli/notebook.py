"""`%%ferrule`, which makes a notebook's cell a library."""

import argparse
import shlex
import sys
from typing import Any

from ferrule._load import load_inline


def load_ipython_extension(shell: Any) -> None:
    def ferrule(line: str, cell: str) -> None:
        """Loads the cell's C++. It takes a name, and the options that `--help` lists."""
        from ferrule._cli.build import add_options_of_load  # It is slow to import.

        parser = argparse.ArgumentParser("%%ferrule", allow_abbrev=False)
        parser.add_argument("name", nargs="?", help="for the library; else each op gets its own")
        parser.add_argument("--language", choices=("c++", "cuda"), default="c++")
        add_options_of_load(parser)
        options = vars(parser.parse_args(shlex.split(line)))
        if (name := options.pop("name")) and not name.isidentifier():
            parser.error(f"expected a variable's name, got {name!r}")
        ops = load_inline(f"\n{cell}", **options)  # The magic is the cell's first line.
        shell.push({name: ops} if name else {each: getattr(ops, each) for each in dir(ops)})

    shell.register_magic_function(ferrule, "cell")


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)
