"""Reads a source file, however its editor saved it."""

import os
import re
import stat

import chardet

from ferrule._errors import CompileError

MAX_FILE_BYTES = 8 << 20

_CXX = (".cc", ".cpp", ".cxx", ".c++", ".cp", ".c", ".h", ".hh", ".hpp", ".hxx", ".h++")
_FRAGMENTS = (".inl", ".ipp", ".tpp", ".tcc", ".inc")
_CUDA = (".cu", ".cuh")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


def language_of(path: str) -> str:
    extension = os.path.splitext(path)[1].lower()
    if extension in _CUDA:
        return "cuda"
    if extension in _CXX + _FRAGMENTS:
        return "c++"
    raise CompileError(
        f"{path}: expected a C++ file (.cc, .cpp, .cxx, .h, .hpp, ...) or a CUDA file (.cu, .cuh), "
        f"got the extension {extension!r}; rename it, or pass its text to load_inline"
    )


def read(path: str) -> str:
    """The file's text, with `\\n` for line ends."""
    try:
        # Opening a pipe would wait for a writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise CompileError(f"{path}: expected a source file, but it is a folder or a device")
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"{path}: cannot read the file: {error.strerror}") from None
    _check_size(path, len(data))
    return normalised(path, _decode(path, data))


def normalised(name: str, text: str) -> str:
    _check_size(name, len(text))
    # Joining files leaves byte order marks at the start of lines, and DOS ended files with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if bad := _NOT_TEXT.search(text):
        line = text.count("\n", 0, bad.start()) + 1
        got = "a NUL byte" if bad[0] == "\0" else f"the lone surrogate {bad[0]!r}"
        raise CompileError(f"{name}:{line}: expected text, got {got}; save it as UTF-8")
    return text


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise CompileError(
            f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a source file; "
            "pass large tables as arguments"
        )


def _decode(path: str, data: bytes) -> str:
    found = chardet.detect(data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS)
    encoding = (found["encoding"] or "utf-8").lower()
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise CompileError(
            f"{path}: looks like {encoding}, but byte {error.start} is not; save it as UTF-8"
        ) from None
