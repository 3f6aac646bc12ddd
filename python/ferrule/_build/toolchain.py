"""Finds compilers, and learns what they are and where they search.

A warm start must run no process, so what a compiler says of itself is cached like a build.
"""

import functools
import importlib.util
import json
import os
import platform
import re
import shlex
import shutil
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ferrule._build import bundled, cache, process
from ferrule._build.options import refuse_unsafe_math
from ferrule._errors import CompileError

_PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "LD_RUN_PATH")
_OTHER_VARIABLES = (
    "GCC_EXEC_PREFIX",
    "CCC_OVERRIDE_OPTIONS",
    "CCACHE_COMPILER",
    "NIX_CFLAGS_COMPILE",
    "NIX_LDFLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "OMPI_CXX",
    "MPICH_CXX",
)
_SEARCH_FLAGS = ("-stdlib=", "--sysroot=", "--gcc-toolchain=", "--target=", "-B", "-nostdinc")
_BUNDLED = "Ferrule's own Clang"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    family: str  # "gcc", "clang" or "nvcc".
    version: str
    include_dirs: tuple[str, ...]  # Where it looks for system headers, existing or not.
    library_dirs: tuple[str, ...]
    programs: tuple[str, ...]  # The driver and what it runs.
    toolkit_library_dirs: tuple[str, ...] = ()  # Those of `library_dirs` that hold CUDA's.

    @property
    def is_bundled(self) -> bool:
        return self.version == _BUNDLED


def search_path(variable: str) -> list[str]:
    value = os.environ.get(variable)
    return [os.path.abspath(part) for part in value.split(os.pathsep)] if value else []


def settings() -> dict[str, str]:
    """The environment variables that change what a compiler makes."""
    paths = {name: os.pathsep.join(search_path(name)) for name in _PATH_VARIABLES}
    others = {name: os.environ.get(name, "") for name in _OTHER_VARIABLES}
    return {name: value for name, value in (paths | others).items() if value}


def environment() -> dict[str, str]:
    # Messages are parsed, so they must be in English. Temporary files go to the work folder.
    return {**os.environ, **settings(), "LC_ALL": "C", "TMPDIR": "."}


@functools.cache
def cpu_identity() -> str:
    """What `-march=native` depends on."""
    fields = (
        r"vendor_id|cpu family|model|model name|flags|Features|CPU (?:implementer|part)|cpu|isa"
    )
    try:
        text = Path("/proc/cpuinfo").read_text(errors="replace")
    except OSError:
        text = ""
    lines = sorted(set(re.findall(rf"^(?:{fields})\s*:.*", text, re.MULTILINE)))
    return "\n".join([platform.machine(), *(lines or [socket.gethostname()])])


def _from_variable(variable: str) -> tuple[str, ...] | None:
    value = os.environ.get(variable, "").strip()
    if not value:
        return None
    try:
        words = [value] if shutil.which(value) else shlex.split(value)
        refuse_unsafe_math(variable, value)
    except ValueError as error:
        raise CompileError(f"cannot use {variable}={value!r}: {error}") from None
    program = shutil.which(os.path.expanduser(words[0]))
    if program is None:
        raise CompileError(
            f"{variable} names the compiler {words[0]!r}, which was not found or cannot be run; "
            f"install it, or correct or unset {variable}"
        )
    rest = (os.path.abspath(w) if os.sep in w and os.path.isfile(w) else w for w in words[1:])
    return (os.path.abspath(program), *rest)


def _programs(command: Sequence[str]) -> list[str]:
    """Every file that a word of `command` may run: launchers such as ccache search PATH again."""
    names = [word for word in command if not word.startswith("-")]
    names += [os.path.basename(command[0]), "as", "ld"]
    paths = (os.path.join(folder, name) for name in names for folder in os.get_exec_path())
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.isfile(path)))


def host_compiler(flags: Sequence[str] = ()) -> Compiler:
    """The C++ compiler that `CXX` names, the usual one, or Ferrule's; as it is with `flags`."""
    usual = filter(None, map(shutil.which, ("c++", "g++", "clang++")))
    command = _from_variable("CXX") or tuple(map(os.path.abspath, usual))[:1]
    if not command:
        command = (*bundled.driver(), *bundled.header_flags())
        return Compiler(command, "clang", _BUNDLED, bundled.include_dirs(), (), command[:1])
    return _describe(command, [flag for flag in flags if flag.startswith(_SEARCH_FLAGS)])


def _describe(command: tuple[str, ...], flags: Sequence[str]) -> Compiler:
    programs = _programs(command)
    # The compiler would list CPATH's folders among its own, but they are the user's.
    env = {name: value for name, value in environment().items() if name != "CPATH"}

    def ask(work: Path) -> cache.Made:
        def output(*arguments: str) -> str:
            done = process.run([*command, *flags, *arguments], work, env, "trying the compiler")
            if done.returncode or ("-v" in arguments and "search starts here" not in done.stderr):
                raise CompileError(
                    f"{shlex.join([*command, *flags])} does not work as a C++20 compiler; set CXX "
                    f"to g++ 11, clang++ 14 or a later one\n{done.stderr[-1000:]}".rstrip(),
                    done.stderr,
                )
            return f"{done.stderr}{os.fsdecode(done.stdout)}"

        report = output("-std=c++20", "-E", "-v", "-x", "c++", os.devnull)
        version = re.search(r"^.*\b(gcc|clang) version.*", report, re.MULTILINE)
        listed = report.partition("search starts here")[2].partition("End of search list")[0]
        includes = re.findall(r"^ (/.*)$", listed, re.MULTILINE)
        includes += re.findall(r'ignoring nonexistent directory "(.*)"', report)
        found = re.search(r"^libraries: =?(.*)", output("-print-search-dirs"), re.MULTILINE)
        libraries = [*(found[1].split(os.pathsep) if found else ()), "/usr/local/lib"]
        compiler = Compiler(
            command,
            version[1] if version else "clang",
            version[0].strip() if version else "unknown",
            tuple(dict.fromkeys(includes)),
            tuple(dict.fromkeys(map(os.path.realpath, libraries))),
            (*programs, *re.findall(r'^ "?(/[^"\n]*?)"? (?:-E|-cc1) ', report, re.MULTILINE)),
        )
        return cache.Made(json.dumps(vars(compiler)).encode(), compiler.programs)

    key = cache.digest_of("a compiler's fields", command, flags, programs, settings())
    return msgspec.convert(json.loads(cache.fetch(key, "compiler", ask).path.read_text()), Compiler)


def _nvcc_candidates() -> Iterator[str | None]:
    yield shutil.which("nvcc")
    for home in filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))):
        yield shutil.which("nvcc", path=os.path.join(home, "bin"))
    packages = importlib.util.find_spec("nvidia")
    for folder in (packages and packages.submodule_search_locations) or ():
        yield from map(shutil.which, sorted(Path(folder).glob("*/bin/nvcc"), reverse=True))


def find_nvcc() -> tuple[str, ...] | None:
    """The command that runs nvcc, if this machine has one."""
    if command := _from_variable("CUDACXX"):
        return command
    program = next(filter(None, _nvcc_candidates()), None)
    return (os.path.abspath(program),) if program else None


def cuda_compiler() -> Compiler:
    """nvcc, over the host compiler."""
    command = find_nvcc()
    if command is None:
        raise CompileError(
            "building for CUDA needs nvcc, which was not found through CUDACXX, PATH, CUDA_HOME "
            "or NVIDIA's pip packages; install the CUDA toolkit or nvidia-cuda-nvcc, or set CUDACXX"
        )
    host = host_compiler()
    if host.is_bundled:
        raise CompileError(
            "nvcc needs g++ or clang++, and none is on PATH; install one, or set CXX"
        )
    driver = next((w for w in reversed(command) if "nvcc" in os.path.basename(w)), command[0])
    root = Path(os.path.realpath(shutil.which(driver) or driver)).parents[1]
    homes = [root, *sorted(root.glob("targets/*"))]
    tools = ("bin/nvcc.profile", "bin/cudafe++", "bin/ptxas", "bin/nvlink", "nvvm/bin/cicc")
    # Over Clang, nvcc 13 takes `__device__` off every function that has an `auto` parameter.
    keeps_gcc = host.family == "clang" and shutil.which("g++")
    if os.environ.get("CXX") and not os.environ.get("NVCC_CCBIN") and not keeps_gcc:
        words = (shutil.which(word) for word in reversed(host.command))
        command += ("-ccbin", next(filter(None, words)))
    libraries = [str(home / name) for home in homes for name in ("lib64", "lib")]
    return Compiler(
        command,
        "nvcc",
        str(root),
        (
            *(str(home / name) for home in homes for name in ("include", "include/cccl")),
            *host.include_dirs,
        ),
        (*libraries, *host.library_dirs),
        (*_programs([*command, "gcc"]), *(str(root / tool) for tool in tools), *host.programs),
        tuple(filter(os.path.isdir, libraries)),
    )
