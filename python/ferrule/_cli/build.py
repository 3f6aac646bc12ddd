"""`ferrule build`."""

import argparse
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ferrule._build import process
from ferrule._build.options import BuildOptions
from ferrule._bundles import folder, machines
from ferrule._bundles.building import build_bundle
from ferrule._bundles.request import Request
from ferrule._cli.cache import in_units
from ferrule._native.checked import with_checks

_OF_LOAD = {
    "include_dirs": ("-I", "--include-dir", "DIR", "a folder of headers"),
    "library_dirs": ("-L", "--library-dir", "DIR", "a folder of libraries, which are bundled"),
    "libraries": ("-l", "--library", "NAME", "a library's name or path"),
    "defines": ("-D", "--define", "NAME[=VALUE]", "a macro"),
    "cxx_flags": ("--cxx-flag", "FLAG", "for the host compiler: --cxx-flag=-fopenmp"),
    "nvcc_flags": ("--nvcc-flag", "FLAG", "for nvcc"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: ferrule build ops.cc --types float32,float64 -o my_package/ops"
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="C++ or CUDA files")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="a new or empty folder, or a bundle"
    )
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="builds at once (one a core)")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only skips and errors")
    contents = parser.add_argument_group("contents (each option can be repeated)")
    for flag, metavar, summary in (
        ("--types", "[NAME=]LIST", "for all type parameters (float32,float64), or one"),
        ("--values", "NAME=LIST", "of a template value, or short lengths of a dim"),
        ("--cuda", "LIST", "GPU architectures, such as sm_80,sm_90 (none)"),
        ("--cpu", "LIST", f"levels of CPU ({','.join(machines.levels())})"),
    ):
        contents.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    contents.add_argument("--no-derivatives", action="store_true", help="leave derivatives out")
    add_options_of_load(parser)


def add_options_of_load(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("compiling, as for ferrule.load").add_argument
    for keyword, (*flags, metavar, summary) in _OF_LOAD.items():
        add(*flags, dest=keyword, action="append", default=[], metavar=metavar, help=summary)
    add("--unsafe", dest="safe", action="store_false", help="as safe=False")


def _items(lists: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(item.strip() for each in lists for item in each.split(",")))


def _choices(given: Iterable[str]) -> dict[str, list[str]]:
    choices: dict[str, list[str]] = {}
    for each in given:
        name, _, items = each.rpartition("=")
        choices[name] = _items([*choices.get(name, []), items])
    return choices


def run(arguments: argparse.Namespace) -> int:
    if arguments.jobs is not None and arguments.jobs < 1:
        raise ValueError(f"--jobs must be at least 1, got {arguments.jobs}")
    if not arguments.output:
        raise ValueError("-o needs a folder, got an empty name")
    values = _choices(arguments.values)
    if "" in values:
        raise ValueError(f"--values needs a name, as in Steps={','.join(values[''])}")
    options = BuildOptions.create(**{name: getattr(arguments, name) for name in _OF_LOAD})
    request = Request(
        arguments.sources,
        with_checks(options, arguments.safe, checked=False),
        _choices(arguments.types),
        values,
        _items(arguments.cpu) or list(machines.levels()),
        [f"sm_{name}" if name[:1].isdigit() else name for name in _items(arguments.cuda)],
        not arguments.no_derivatives,
    )

    warn = partial(print, file=sys.stderr, flush=True)
    progress = (lambda message: None) if arguments.quiet else warn
    path = Path(arguments.output).expanduser().absolute()
    process.silent.set()
    build_bundle(request, path, arguments.jobs, progress, warn)
    manifest = folder.read(path).manifest
    if not arguments.quiet:
        names = ", ".join(dict.fromkeys(op.signature.name for op in manifest.ops))
        size = sum((path / manifest.folder / name).stat().st_size for name in manifest.files)
        print(f"wrote {arguments.output}: {names} ({len(manifest.files)} files, {in_units(size)})")
    return 0
