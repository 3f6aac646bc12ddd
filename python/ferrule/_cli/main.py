"""Reads the command line, runs a command, and turns what goes wrong into a message and a status."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from ferrule._build import bundled, toolchain
from ferrule._cli import build, cache, doctor
from ferrule._errors import CompileError
from ferrule._paths import include_dir

_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    # With abbreviations, every later option could break somebody's script.
    parser = argparse.ArgumentParser(
        prog="ferrule",
        description="Run your own C++ and CUDA code inside JAX programs.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ferrule {version('ferrule')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, run, summary in (
        ("build", build.run, "build ops into a bundle that needs no compiler"),
        ("cache", cache.run, "show the build cache's place and size, or clear it"),
        ("doctor", doctor.run, "check this installation, and say what to fix"),
        ("flags", _print_flags, "print the flags that clangd needs, one to a line"),
    ):
        command = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False
        )
        command.set_defaults(run=run)
    build.add_arguments(commands.choices["build"])
    cache.add_arguments(commands.choices["cache"])
    commands.choices["doctor"].epilog = "The status is 1 if there is anything to fix."
    commands.choices["flags"].epilog = "Example: ferrule flags > compile_flags.txt"
    return parser


def _print_flags(arguments: argparse.Namespace) -> int:
    print("-xc++", "-std=c++20", f"-I{include_dir()}", "-includeferrule/ferrule.h", sep="\n")
    if toolchain.host_compiler().is_bundled:
        print("-nostdinc", *bundled.header_flags(), sep="\n")
    return 0


def main(words: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(words)
    if "run" not in arguments:
        parser.print_help()
        return 0
    # Compilers have process groups of their own, so they must be stopped by hand.
    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) == signal.SIG_DFL:
            signal.signal(each, signal.default_int_handler)
    try:
        return int(arguments.run(arguments))
    except (CompileError, OSError, TypeError, ValueError) as error:
        print(f"ferrule: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ferrule: interrupted", file=sys.stderr)
        return _INTERRUPTED
