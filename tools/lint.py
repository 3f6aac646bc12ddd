"""Runs the formatters, the linters and the type checker on every tracked file.

clang-tidy 14 cannot parse the headers of CUDA 13, or the vectors of masks in emitted code, so those
sources are only formatted here. The tests compile them.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import sysconfig
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNITS = ROOT / "build" / "lint"
INCLUDE = re.compile(r"^#include <.*\n", re.MULTILINE)
# A file of ops with one of these cannot be pasted among the others.
ALONE = re.compile(r'namespace ferrule \{|#include "')
# Headers that go together, and what each set needs ahead of it.
HEADERS = {
    "headers": (r"(?!.*cuda|emitted|reading)", "#include <ferrule/ferrule.h>"),
    "emitted": (r"emitted/(general|numbers)", "#include <ferrule/emitted/cpu.h>"),
    "reading": (
        r"reading/(?!device_code|constant_maths)",
        "#define FERRULE_READING\n#include <ferrule/ferrule.h>\n#include <complex>",
    ),
}


def tracked(*suffixes: str) -> list[str]:
    patterns = [f"*{suffix}" for suffix in suffixes]
    listed = subprocess.check_output(["git", "ls-files", "-z", *patterns], cwd=ROOT, text=True)
    return list(filter(None, listed.split("\0")))


def module(*arguments: str) -> list[str]:
    return [sys.executable, "-m", *arguments]


def passes(*command: str, silent: bool = False) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode and not silent:
        print(f"failed: {' '.join(command[:4])}\n{done.stdout}{done.stderr}", flush=True)
    return not done.returncode


def tidy(xla: str, path: str, *more: str, silent: bool = False) -> bool:
    packages = {name: Path(distribution(name).locate_file(name)) for name in ("nanobind", "numpy")}
    system = (
        xla,
        packages["nanobind"] / "include",
        packages["numpy"] / "_core/include",
        sysconfig.get_path("include"),
    )
    flags = ["-std=c++20", "-Iinclude", "-Isrc", *(f"-isystem{folder}" for folder in system)]
    return passes("clang-tidy", "--quiet", path, "--", *flags, *more, silent=silent)


def groups() -> dict[str, list[str]]:
    """The sources of each module, the files of ops, and each other source by itself."""
    found = defaultdict(list)
    for path in tracked(".cc"):
        text = (ROOT / path).read_text()
        if path.startswith("src/"):
            found[Path(path).parent.name].append(path)
        elif "#include <ferrule/ferrule.h>" in text and not ALONE.search(text):
            found["ops"].append(path)
        else:
            found[path].append(path)
    return found


def joined(name: str, paths: list[str]) -> str:
    """Pasted, not included: some checks look only at the main file."""
    texts = [(ROOT / path).read_text() for path in paths]
    if name != "ops":
        return "".join(texts)
    # Files of ops use the same names, so each gets a namespace.
    includes = dict.fromkeys(line for text in texts for line in INCLUDE.findall(text))
    bodies = (f"namespace file{i} {{\n{INCLUDE.sub('', text)}}}\n" for i, text in enumerate(texts))
    return "".join([*includes, *bodies])


def write_unit(name: str, text: str) -> str:
    UNITS.mkdir(parents=True, exist_ok=True)
    (UNITS / f"{name}.cc").write_text(text)
    return str(UNITS / f"{name}.cc")


def tidy_group(xla: str, name: str, paths: list[str]) -> bool:
    """Most of clang-tidy's time goes on the standard headers, so a group is first tried whole."""
    if len(paths) > 1:
        unit = write_unit(name, joined(name, paths))
        if tidy(xla, unit, silent=True):
            return True
        print(f"{unit} is not clean, so its files are checked one by one", flush=True)
    return not [path for path in paths if not tidy(xla, path)]


def tidy_headers(xla: str, name: str) -> bool:
    """Many headers are otherwise included only by generated code."""
    pattern, start = HEADERS[name]
    headers = [path for path in tracked(".h") if re.match(f"include/ferrule/{pattern}", path)]
    lines = (f"#include <{path.removeprefix('include/')}>\n" for path in headers)
    unit = write_unit(name, "".join([start, "\n", *lines]))
    # Ferrule's own maths needs a fused multiply-add. The other units see its fall-back.
    machine = ["-mfma"] if platform.machine() == "x86_64" else []
    # Clang 14 lacks the two types in which narrow floats are read.
    return tidy(
        xla, unit, *machine, *["-D_Float16=int16_t", "-D__bf16=uint16_t"] * (name == "reading")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--fix", action="store_true", help="format files in place")
    choice.add_argument("--xla", help="the folder of XLA's headers")
    options = parser.parse_args()
    native = tracked(".h", ".cc", ".cu", ".cuh")
    if options.fix:
        fixes = [module("ruff", "format"), module("ruff", "check", "--fix")]
        results = [passes(*command) for command in (*fixes, ["clang-format", "-i", *native])]
    else:
        commands = [
            module("mypy"),
            [str(Path(sys.executable).with_name("lint-imports")), "--no-cache"],
            module("ruff", "check"),
            module("ruff", "format", "--check"),
            ["clang-format", "--dry-run", "--Werror", *native],
        ]
        largest_first = sorted(groups().items(), key=lambda group: -len(group[1]))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            checks = [
                *(pool.submit(passes, *command) for command in commands),
                *(pool.submit(tidy_headers, options.xla, name) for name in HEADERS),
                *(pool.submit(tidy_group, options.xla, *group) for group in largest_first),
            ]
        results = [check.result() for check in checks]
    print(f"lint: {sum(results)} of {len(results)} checks are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
