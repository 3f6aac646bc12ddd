"""Gives all the builds of one load the same copy of its static libraries and files with no ops.

The library of the first source's functions and effects keeps that code, and exports it. Any other
build links that library, and so sees what an effect did to the code's variables.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ferrule._build import cache, exposing, jobs
from ferrule._build.cache import Product
from ferrule._build.flags import matching
from ferrule._build.options import BuildOptions
from ferrule._native import cuda, host_ops
from ferrule._signature.model import Kind
from ferrule._source import Source

# Without a version, a call of the user's `step` would find the C library's first.
_EXPORTS = {"ferrule-keeps": b"FERRULE { global: *; };"}

# The first source of the latest load, and the log and the bytes of its library.
_built: dict[object, tuple[Source, str, bytes]] = {}


def keeper(source: Source, platform: str) -> Source | None:
    """The source whose library keeps the code for `platform`, if there is any to share."""
    on_cuda, options = platform != "cpu", source.options
    # Device code that is linked must lie in each library that calls it.
    if on_cuda and matching(options.nvcc_flags, "-rdc|--relocat"):
        return None
    for each in source.loaded_with:
        has_host_ops = any(op.kind is not Kind.KERNEL for op in each.signatures)
        if has_host_ops and on_cuda == (each.language == "cuda"):
            placed = replace(each.options, relocatable=options.relocatable)
            return replace(each, options=placed, loaded_with=source.loaded_with)
    return None


def library(keeper: Source, platform: str) -> Product:
    """It is built once for a load. A second build may differ, and would be a second copy."""
    key, load = (keeper.digest, keeper.options, platform), keeper.loaded_with[0]
    if key not in _built or _built[key][0] is not load:
        product = _build(keeper, platform)
        _built[key] = load, product.log, product.path.read_bytes()
    _, log, image = _built[key]
    return Product(cache.stored("linked.so", image), log)


def _build(keeper: Source, platform: str) -> Product:
    job = host_ops.job(keeper, host_ops.plain_instances(keeper))
    files = [jobs.build_object(each) for each in job.options.linked_for(job.target)]
    libraries, used = [], set(_used_apart(keeper))
    linker = ["-Bsymbolic", "--version-script=ferrule-keeps"]
    for name in (*files, *job.options.libraries):
        path = job.options.static_file(name)
        name, symbols = exposing.exposed(path, used) if path else (name, [])
        libraries.append(name)
        linker += (f"--undefined={symbol}" for symbol in symbols if name.endswith(".a"))
    job = job.plus(*(word for flag in linker for word in ("-Xlinker", flag)), files=_EXPORTS)
    return cuda.build_library(job.with_options(libraries=tuple(libraries), linked=()), platform)


def _used_apart(keeper: Source) -> Iterator[str]:
    """What other builds of functions may call, as a static library gives only what is asked for."""
    for source in keeper.loaded_with:
        ops = [op for op in source.signatures if op.kind is not Kind.KERNEL]
        if any(op.written_template or source.snapshot != keeper.snapshot for op in ops):
            # A name that stands once in a header is only declared, and may need what is not there.
            words = re.findall(r"\w+", f"{source.expanded} {source.snapshot.texts[0][1]}")
            yield from (word for word, count in Counter(words).items() if count > 1)


def options_for(source: Source, options: BuildOptions, platform: str) -> BuildOptions:
    """`options`, for a build of `source` that is not the keeper's."""
    if not (kept := keeper(source, platform)):
        return options
    given = (str(library(kept, platform).path), *options.libraries)
    libraries, flags = (matching(each, r"(?!/.*\.o$)") for each in (given, options.cxx_flags))
    return replace(options, libraries=libraries, cxx_flags=flags, linked=())
