"""Runs the runtime's tests under AddressSanitizer, UndefinedBehaviorSanitizer and ThreadSanitizer.

jaxlib is not instrumented, so ThreadSanitizer cannot see how it orders its threads. The programs
of `tests/runtime/native` have a stand-in for it, and run under all three. The Python tests run
under the first two, with the extension modules and the ops both instrumented.
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "sanitizers"
CXX = shlex.split(os.environ.get("CXX", "g++"))

# The warning comes of building several files as one.
COMMON = ("-O0", "-g1", "-fno-sanitize-recover=all", "-Wno-subobject-linkage")
SANITIZERS = {"address": "-fsanitize=address,undefined", "thread": "-fsanitize=thread"}
MODULES = ("_runtime", "_callback")
PYTHON_TESTS = (
    "--platforms=cpu",
    "-k=not test_700_steps",  # XLA takes minutes to compile it with the sanitizer's allocator.
    "tests/kernels",
    "tests/functions/test_functions.py",
    "tests/callbacks/test_callback_ops.py",
    "tests/callbacks/test_register_callback.py",
)


def run(*command: object, **environment: str) -> None:
    words = list(map(str, command))
    if subprocess.run(words, cwd=ROOT, env=os.environ | environment, check=False).returncode:
        sys.exit(f"failed: {shlex.join(words)}")


def test_natively(sanitizer: str, xla: str) -> None:
    folder = BUILD / sanitizer
    folder.mkdir(parents=True, exist_ok=True)
    includes = ("-Iinclude", "-Isrc", f"-isystem{xla}")
    compiler = (*CXX, "-std=c++20", "-pthread", *COMMON, SANITIZERS[sanitizer], *includes)
    # As one translation unit, the runtime builds several times as quickly.
    sources = sorted(set(ROOT.glob("src/runtime/*.cc")) - {ROOT / "src/runtime/module.cc"})
    (folder / "runtime.cc").write_text("".join(f'#include "runtime/{s.name}"\n' for s in sources))
    run(*compiler, "-c", folder / "runtime.cc", "-o", folder / "runtime.o")
    for source in sorted(ROOT.glob("tests/runtime/native/*.cc")):
        print(f"{source.name}, {SANITIZERS[sanitizer]}", flush=True)
        run(*compiler, source, folder / "runtime.o", "-ldl", "-o", folder / source.stem)
        run(folder / source.stem, ASAN_OPTIONS="detect_stack_use_after_return=1")


def test_in_python(xla: str, arguments: list[str]) -> None:
    folder, flags = BUILD / "modules", " ".join((*COMMON, SANITIZERS["address"]))
    settings = {
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_FLAGS": flags,
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": folder,
        "CMAKE_UNITY_BUILD": "ON",
        "CMAKE_UNITY_BUILD_BATCH_SIZE": 0,
        "FERRULE_XLA_INCLUDE": Path(xla).resolve(),
        "Python_EXECUTABLE": sys.executable,
    }
    run("cmake", "-S.", "-B", folder, *(f"-D{name}={value}" for name, value in settings.items()))
    run("cmake", "--build", folder, "--target", *MODULES)
    # Python does not link the C++ library, whose `throw` the sanitizer must find as it starts.
    preloaded = (
        subprocess.check_output([*CXX, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    run(
        *(sys.executable, "-m", "pytest", "-p", "sanitized", "--capture=sys"),
        *(arguments or PYTHON_TESTS),
        SANITIZED_MODULES=str(folder),
        SANITIZED_FLAGS=flags,
        LD_PRELOAD=" ".join(preloaded),
        # Python and jaxlib free little at exit. The native programs look for leaks.
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--xla", required=True, help="the folder of XLA's headers")
    parser.add_argument("--only", choices=[*SANITIZERS, "python"])
    options, for_pytest = parser.parse_known_args()
    for sanitizer in SANITIZERS:
        if options.only in (None, sanitizer):
            test_natively(sanitizer, options.xla)
    if options.only in (None, "python"):
        test_in_python(options.xla, for_pytest)


if __name__ == "__main__":
    main()
