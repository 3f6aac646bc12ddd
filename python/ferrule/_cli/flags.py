"""`ferrule flags`."""

import argparse

from ferrule._build import bundled, toolchain
from ferrule._paths import include_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: ferrule flags > compile_flags.txt"


def run(arguments: argparse.Namespace) -> int:
    print("-xc++", "-std=c++20", f"-I{include_dir()}", "-includeferrule/ferrule.h", sep="\n")
    if toolchain.host_compiler().is_bundled:
        print("-nostdinc", *bundled.header_flags(), sep="\n")
    return 0
