"""Builds generated files through the cache: into a library, or as far as a caller needs."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ferrule._build import bundled, cache, clang, command, diagnostics, inputs, process, toolchain
from ferrule._build.cache import Product
from ferrule._build.flags import cuda_machine, matching
from ferrule._build.options import BuildOptions, is_library
from ferrule._errors import CompileError

# A user's files are copied below this folder, at their absolute paths. Messages leave it out.
MIRROR = "ferrule-src"
# The name of a source that came as a string.
INLINE = "<inline>"

_MIRRORED_INLINE = re.compile(rf"{MIRROR}/[^\n:]*?{INLINE}")
_UNSPEAKABLE = '"\\\n\r'
_DEFINES = "ferrule-defines.h"
_DEPFILE = "ferrule.d"
_MAX_DUMP_BYTES = 2 << 30
CONSTANT_MATHS = "-includeferrule/reading/constant_maths.h"


@dataclass(frozen=True)
class Job:
    """A translation unit and how to compile it. It is compiled in an empty folder."""

    text: str
    label: str  # For messages and file names: "kepler".
    options: BuildOptions
    target: str = "cpu"  # Or "cuda", or "clang" for the CPU by Ferrule's own Clang.
    flags: Sequence[str] = ()  # They come after the default flags and before the user's.
    files: Mapping[str, bytes] = field(default_factory=dict)  # More files, by relative path.
    origin: str = ""  # What leads an error that has no line of the user's; else the label.

    def plus(self, *flags: str, files: Mapping[str, bytes] | None = None) -> "Job":
        return replace(self, flags=(*self.flags, *flags), files={**self.files, **(files or {})})

    def with_options(self, **changes: Any) -> "Job":
        return replace(self, options=replace(self.options, **changes))

    def preprocessed(self) -> "Job":
        """For the preprocessor's output, on which these options would act a second time."""
        late = r"(?!-[DU]|-include$|-imacros$)"
        options = replace(
            self.options, defines=(), cxx_flags=matching(self.options.cxx_flags, late)
        )
        return replace(self, text="", flags=matching(self.flags, late), options=options)

    def error(self, log: str, more_files: Iterable[str] = ()) -> CompileError:
        own = {unmirrored(name) for name in self.files if name.startswith(MIRROR)}
        own |= {*map(os.path.normpath, own), *more_files}
        return CompileError(diagnostics.summarise(log, self.origin or self.label, own), log)


def mirrored(path: str) -> str:
    """Where in a job's `files` to put the user's file `path`, so that errors give its own name."""
    # An #include cannot spell every character that a path can hold.
    return MIRROR + "".join(f"%{ord(c):02x}%" if c in _UNSPEAKABLE else c for c in path)


def unmirrored(text: str) -> str:
    for character in _UNSPEAKABLE:
        text = text.replace(f"%{ord(character):02x}%", character)
    text = re.sub(rf"(\./)?{MIRROR}/", "/", _MIRRORED_INLINE.sub(INLINE, text))
    return text.replace(f"./{INLINE}", INLINE)


def build_library(job: Job) -> Product:
    """A shared library, with the compiler's warnings."""
    return _run(job, "building", ["-shared", "-o", "out.so"], "out.so", link=True)


def build_object(job: Job) -> str:
    return str(_run(job, "building", ["-c", "-o", "out.o"], "out.o").path)


def check(job: Job) -> Product:
    """Raises the errors of the text itself, and for a missing library, at less cost than a build.

    The product holds only the compiler's warnings.
    """
    options, on_cuda = job.options, job.target == "cuda"
    if options.libraries or any(map(is_library, options.cxx_flags)):
        toolkit = toolchain.cuda_compiler().toolkit_library_dirs if on_cuda else ()
        # As nvcc does, so that the driver's library links where there is no driver.
        folders = (*options.library_dirs, *toolkit, *(f"{each}/stubs" for each in toolkit))
        linking = replace(job, text="", target="cpu").with_options(library_dirs=folders, linked=())
        _run(linking, "checking", ["-O0", "-shared", "-o", "out.so"], link=True)
    # Making PTX parses the host's code too and is quicker, but takes only one architecture.
    step = "-ptx" if cuda_machine([*job.flags, *options.nvcc_flags]) else "-c"
    return _run(job, "checking", [step, "-o", "out"] if on_cuda else ["-fsyntax-only"])


def preprocess(job: Job, keep: Callable[[bytes], bytes], version: int | str) -> bytes:
    """What `keep` takes from the preprocessor's output. `version` changes whenever it does."""
    return _run(job, "reading", ["-E"], lambda _, out: keep(out), salt=version).path.read_bytes()


def printed(job: Job, step: list[str], keep: Callable[[bytes], bytes], version: int) -> Product:
    """What `keep` takes from what Clang prints. Errors are only in the product's log."""
    return _run(job, "reading", step, lambda _, out: keep(out), salt=version, is_dump=True)


def optimised_llvm(
    job: Job, finish: Callable[[bytes, Callable[[bytes], bytes]], bytes], version: str
) -> Product:
    """What `finish` makes of LLVM's plain text and an optimiser. `version` is that of `finish`."""
    emitting = ["-S", "-emit-llvm", "-o"]

    def optimise(work: Path, text: bytes) -> bytes:
        (work / "prepared.ll").write_bytes(text)
        driver = clang.compiler(job.options.cxx_flags).command
        arguments = [*driver, *clang.OPTIMISING, *emitting, "-", "prepared.ll"]
        done = process.run(arguments, work, toolchain.environment(), f"reading {job.label}")
        if done.returncode:
            raise CompileError(f"{job.label}: LLVM failed on it: {done.stderr[:1000]}")
        return bytes(done.stdout)

    def finished(work: Path, _: bytes) -> bytes:
        return finish((work / "plain.ll").read_bytes(), lambda text: optimise(work, text))

    step = ["-O2", "-fno-jump-tables", "-Xclang", "-disable-llvm-passes", *emitting, "plain.ll"]
    salt = cache.digest_of(version, clang.OPTIMISING)
    return _run(job, "reading", step, finished, salt=salt)


def debug_ptx(job: Job) -> Product:
    """What nvcc makes of the device code, for one architecture, when it does not optimise."""
    return _run(job, "checking", ["-G", "-ptx", "-o", "out.ptx"], "out.ptx")


def program_output(job: Job) -> bytes:
    """Runs its `ferrule_evaluate` once, in a child, and returns the file `answers` it writes."""

    def execute(work: Path, _: bytes) -> bytes:
        program = [sys.executable, "-Sc", "import ctypes; ctypes.CDLL('./out').ferrule_evaluate()"]
        done = process.run(program, work, os.environ, f"evaluating {job.label}")
        if done.returncode or not (work / "answers").is_file():
            raise CompileError(
                f"{job.origin or job.label}: the program that evaluates it ended with status "
                f"{done.returncode}\n{done.stderr[-1000:]}".rstrip(),
                done.stderr,
            )
        return (work / "answers").read_bytes()

    only_used = ("-O0", "-ffunction-sections", "-Wl,--gc-sections") * (job.target != "cuda")
    step = [*only_used, "-shared", "-o", "out"]
    return _run(job, "evaluating", step, execute, link=True).path.read_bytes()


def _run(
    job: Job,
    verb: str,
    step: list[str],
    product: str | Callable[[Path, bytes], bytes] = lambda work, stdout: b"",
    *,
    link: bool = False,
    salt: int | str = 0,
    is_dump: bool = False,
) -> Product:
    """Caches the file named `product`, or what that makes of the work folder and stdout."""
    objects = [build_object(each) for each in job.options.linked_for(job.target) if link]
    compiler, main, arguments = _command(job, [*step, *objects], link)
    files = {**job.files, main: job.text.encode(errors="surrogateescape")}
    files[_DEFINES] = command.define_lines(job.options.defines).encode(errors="surrogateescape")
    files |= command.RELOCATING if job.options.relocatable else {}
    verbose = os.environ.get("FERRULE_VERBOSE", "0") not in ("", "0")
    if verbose:
        process.say(f"{verb} {job.label}; {main} is:\n{job.text}\n$ {shlex.join(arguments)}")

    def attempt(work: Path, *more: str) -> process.Finished:
        env, limit = toolchain.environment(), _MAX_DUMP_BYTES * ("-ast-dump" in step)
        done = process.run([*arguments, *more], work, env, f"{verb} {job.label}", limit)
        as_gcc = (compiler.is_bundled or job.target == "clang") and CONSTANT_MATHS not in more
        again = as_gcc and not is_dump and re.search("error: .*constant expression", done.stderr)
        return attempt(work, *more, CONSTANT_MATHS) if again else done

    def make(work: Path) -> cache.Made:
        for name, content in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_bytes(content)
        for more in _attempts(work) if compiler.is_bundled and link else [()]:
            done = attempt(work, *more)
            if not re.search(r"undefined (hidden )?symbol: [\w ]*std::", done.stderr):
                break
        libraries = _outside(work, _traced(done.stdout * link))
        if compiler.is_bundled:
            bundled.check_libraries(libraries, job.origin or job.label)
        log, listed = unmirrored(done.stderr), inputs.read_depfile(work / _DEPFILE)
        is_made = listed and (callable(product) or (work / product).is_file())
        has_tree = is_dump and done.returncode == 1 and done.stdout  # Clang prints it after errors.
        if (done.returncode or not is_made) and not has_tree:
            silent = f"{compiler.command[0]} ended with status {done.returncode} and made nothing"
            raise job.error(log or silent)
        read = _dependencies(compiler, arguments, files, _outside(work, listed), libraries)
        if callable(product):
            return cache.Made(product(work, done.stdout), read, log=log)
        return cache.Made((work / product).read_bytes(), read, Path(product).suffix, log)

    native = any(word.endswith("=native") for word in arguments)
    machine = toolchain.cpu_identity() if native else ""
    identity = (compiler.version, compiler.programs, toolchain.settings(), machine)
    found = cache.fetch(cache.digest_of(verb, salt, arguments, files, identity), job.label, make)
    if verbose:
        process.say(f"{found.log}the result is {found.path}")
    return found


def _attempts(work: Path) -> Iterator[Sequence[str]]:
    """The last arguments of a link by Ferrule's own toolchain, with ever more of libc++."""
    bundled.put_linker(work)
    more = list(bundled.LINKING)
    flags = (*bundled.LIBRARY_FLAGS, f"-I{bundled.path('lib/libcxx/src')}")
    for names in bundled.LIBRARY_PARTS:
        text = "".join(f"#include <{name}.cpp>\n" for name in names.split())
        more.append(build_object(Job(text, "libc++", BuildOptions(), flags=flags)))
        yield more


def _command(job: Job, step: list[str], link: bool) -> tuple[toolchain.Compiler, str, list[str]]:
    if job.target == "cuda":
        compiler, main = toolchain.cuda_compiler(), "ferrule-generated.cu"
    else:
        find = {"cpu": toolchain.host_compiler, "clang": clang.compiler}[job.target]
        compiler, main = find(job.options.cxx_flags), "ferrule-generated.cc"
    # `__FILE__` is then the user's own path.
    renaming = f"{'-Xcompiler=' * (job.target == 'cuda')}-ffile-prefix-map={MIRROR}/=/"
    arguments = [
        *compiler.command,
        *("-include", _DEFINES, renaming),
        *command.compile_arguments(compiler, job.options, job.flags),
        *("-MD", "-MF", _DEPFILE, *step, main),
        *(command.link_arguments(compiler, job.options) if link else ()),
    ]
    if job.target == "cuda":
        command.check_for_nvcc(arguments[1:])
    return compiler, main, arguments


def _traced(linker_trace: bytes) -> Iterator[str]:
    # A member of an archive is listed as `archive(member)` or `(archive)member`.
    for line in os.fsdecode(linker_trace).splitlines():
        yield re.sub(r"^(?:-l\S+ )?\((.*)\).*|(.*)\(.*\.o\)$", r"\1\2", line)


def _outside(work: Path, paths: Iterable[str]) -> set[str]:
    inside = (str(work), os.path.realpath(work))
    return {path for path in paths if os.path.isabs(path) and not path.startswith(inside)}


def _dependencies(
    compiler: toolchain.Compiler,
    arguments: Sequence[str],
    files: Mapping[str, bytes],
    headers: set[str],
    libraries: set[str],
) -> set[str]:
    includes = [*command.named_folders(arguments, "-I"), *compiler.include_dirs]
    includes += toolchain.search_path("CPATH")
    folders = [*command.named_folders(arguments, "-L"), *compiler.library_dirs]
    return {
        *compiler.programs,
        *headers,
        *inputs.header_rivals(headers, files.values(), includes),
        *libraries,
        *inputs.library_rivals(libraries, [*folders, *toolchain.search_path("LIBRARY_PATH")]),
    }
