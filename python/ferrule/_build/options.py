"""What a user may say about how their source is built."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from ferrule._build.jobs import Job

StrPath: TypeAlias = str | os.PathLike[str]

_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", re.ASCII)
_LIBRARY_FILE = re.compile(r".*\.(a|o|so(\.\d+)*)")
_UNSAFE_MATH = re.compile(
    r"(?<![^\s,=])(-Ofast|--optimize=fast|(-f|--)(fast-math|unsafe-math-optimizations"
    r"|finite-math-only|associative-math|no-honor-nans|no-honor-infinities|fp-model=fast\w*"
    r"|fp-model=aggressive)|-mdaz-ftz|-mpc(32|64)|--?use_fast_math)(?![^\s,])"
)
# Compilers run in a folder of their own, so these flags' paths are made absolute.
_PATH_FLAGS = ("-isystem", "-idirafter", "-iquote", "-include", "-imacros", "-I", "-L")


@dataclass(frozen=True)
class BuildOptions:
    """Checked options, with absolute paths. `create` makes them from what a user passed."""

    include_dirs: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # Names, as for `-l`, or absolute paths.
    library_dirs: tuple[str, ...] = ()
    relocatable: bool = field(default=False, kw_only=True)  # Libraries will lie beside the code.
    defines: tuple[tuple[str, str], ...] = ()
    cxx_flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    simulate_cuda: bool = False
    linked: tuple["Job", ...] = field(default=(), compare=False, repr=False)  # Files with no ops.

    @classmethod
    def create(
        cls,
        include_dirs: Iterable[StrPath] = (),
        libraries: Iterable[StrPath] = (),
        library_dirs: Iterable[StrPath] = (),
        defines: Mapping[str, object] | Iterable[str] | None = None,
        cxx_flags: Iterable[str] = (),
        nvcc_flags: Iterable[str] = (),
    ) -> "BuildOptions":
        """Raises `TypeError` or `ValueError`, naming the option."""
        includes = [absolute(path) for path in _strings("include_dirs", include_dirs)]
        folders = [absolute(path) for path in _strings("library_dirs", library_dirs)]
        names = [_library(name) for name in _strings("libraries", libraries)]
        macros = dict(_defines(defines))
        flags: dict[str, list[str]] = {"cxx_flags": [], "nvcc_flags": []}
        for option, given in (("cxx_flags", cxx_flags), ("nvcc_flags", nvcc_flags)):
            for flag, value in _flags(option, given):
                # Headers and libraries are followed only through their own options.
                if flag in ("-I", "-iquote"):
                    includes.append(value)
                elif flag == "-L":
                    folders.append(value)
                elif flag.startswith("@"):
                    raise ValueError(f"{option}: {flag} hides flags in a file; list them instead")
                else:
                    flags[option] += [flag, value] if value else [flag]
        return cls(
            tuple(dict.fromkeys(includes)),
            tuple(names),
            tuple(dict.fromkeys(folders)),
            tuple(sorted(macros.items())),
            tuple(flags["cxx_flags"]),
            tuple(flags["nvcc_flags"]),
        )

    @property
    def links_code(self) -> bool:
        return bool(self.libraries or self.linked or any(map(is_library, self.cxx_flags)))

    def linked_for(self, target: str) -> list["Job"]:
        return [each for each in self.linked if each.target in ("cpu", target)]

    def static_file(self, library: str) -> str:
        """The user's own file that the linker takes for it, or "" if that is shared."""
        found = replace(self, libraries=(library,), cxx_flags=()).library_files(".so", ".a", ".o")
        return next((path for path in found[:1] if path.endswith((".a", ".o"))), "")

    def library_files(self, *kinds: str) -> list[str]:
        """The user's own libraries of these kinds, such as ".a": not those of the system."""
        paths = [word for word in (*self.libraries, *self.cxx_flags) if os.path.isabs(word)]
        for name in self.libraries:
            files = [name[1:]] if name.startswith(":") else [f"lib{name}{kind}" for kind in kinds]
            paths += [os.path.join(folder, file) for folder in self.library_dirs for file in files]
        unversioned = ((path, re.sub(r"(\.\d+)+$", "", path)) for path in paths)
        return [path for path, name in unversioned if name.endswith(kinds) and os.path.isfile(path)]


def is_library(flag: str) -> bool:
    return flag.startswith("-l") or (os.path.isabs(flag) and bool(_LIBRARY_FILE.fullmatch(flag)))


def refuse_unsafe_math(option: str, flags: str) -> None:
    if unsafe := _UNSAFE_MATH.search(flags):
        raise ValueError(
            f"{option}: {unsafe.group()} is refused, as flags of its kind break the handling "
            "of NaN and infinity and can change the floating-point mode of the whole process; "
            "remove it (kernels' maths vectorises without it)"
        )


def check_encodable(subject: str, text: str) -> None:
    """Only the surrogates that stand for a file name's stray bytes can be written out."""
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{subject} holds the lone surrogate {text[error.start]!r}, which has no UTF-8 form; "
            "remove it"
        ) from None


def absolute(path: str) -> str:
    path = os.path.expanduser(path)
    # `..` after a link leads elsewhere than it seems to.
    return os.path.realpath(path) if ".." in path.split(os.sep) else os.path.abspath(path)


def _strings(option: str, given: Any) -> list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        raise TypeError(f"{option} must be a list, got {given!r}; write {option}=[{given!r}]")
    if given is not None and not isinstance(given, Iterable):
        raise TypeError(f"{option} must be a list of strings, got {given!r}")
    items = [] if given is None else list(given)
    strings = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    for item in strings:
        if not isinstance(item, str):
            raise TypeError(f"{option} must hold strings, got {item!r}")
        if not item or "\0" in item:
            raise ValueError(f"{option} holds {item!r}, which is empty or has a NUL; remove it")
        check_encodable(option, item)
    return strings


def _library(name: str) -> str:
    if name.startswith("-"):
        raise ValueError(
            f"libraries takes names or paths, got the flag {name!r}; write 'fftw3' for -lfftw3"
        )
    if os.sep in name:
        return absolute(name)
    if _LIBRARY_FILE.fullmatch(name) and not name.startswith(":"):
        return absolute(name) if os.path.exists(name) else f":{name}"
    return name


def _defines(given: Any) -> Iterator[tuple[str, str]]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        parts = (item.partition("=") for item in _strings("defines", given))
        pairs = [(name, value if equals else None) for name, equals, value in parts]
    for name, value in pairs:
        if not isinstance(name, str) or not _MACRO.fullmatch(name):
            raise ValueError(f"defines: {name!r} is not a macro's name; write {{'NAME': value}}")
        if isinstance(value, bytes | list | tuple | set | dict):
            raise TypeError(f"defines: {name} must be a string, number or None, got {value!r}")
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if re.search(r"[\0\r\n]|\\\s*$", text):
            raise ValueError(f"defines: the value of {name} must be one line, got {text!r}")
        check_encodable(f"defines: the value of {name}", text)
        yield name, text


def _flags(option: str, given: Any) -> Iterator[tuple[str, str]]:
    """Each flag, with its absolute path if it takes one."""
    flags = iter(_strings(option, given))
    for flag in flags:
        refuse_unsafe_math(option, flag)
        name = next((name for name in _PATH_FLAGS if flag.startswith(name)), None)
        if name is None or flag.startswith(f"{name}-"):
            is_file = not flag.startswith("-") and _LIBRARY_FILE.fullmatch(flag)
            yield absolute(flag) if is_file else flag, ""
            continue
        path = flag.removeprefix(name).lstrip("= ") or next(flags, "")
        if not path:
            raise ValueError(f"{option}: {name} needs a path after it")
        searched = name in ("-include", "-imacros") and not os.path.exists(path)
        yield name, path if searched else absolute(path)
