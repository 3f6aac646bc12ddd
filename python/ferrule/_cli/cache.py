"""`ferrule cache`."""

import argparse

from ferrule._build import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("place", "size", "clear"),
        help="print only the folder, print only the size in bytes, or remove every build",
    )


def run(arguments: argparse.Namespace) -> int:
    place, size = cache.cache_dir(), cache.cache_size()
    if arguments.action == "clear":
        cache.clear_cache()
        left = cache.cache_size()
        print(f"cleared {in_units(size - left)} from {place}")
        if left:
            print(f"{in_units(left)} remain, of builds that are under way or cannot be removed")
    else:
        both = f"place  {place}\nsize   {in_units(size)}"
        print({"place": place, "size": size}.get(arguments.action, both))
    return 0


def in_units(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> shift > 0:
            return f"{size / (1 << shift):.1f} {unit}"
    return f"{size} bytes"
