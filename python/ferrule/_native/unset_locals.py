"""nvcc has no flag that clears locals, so its copy of a source gets `{}` where one has no value."""

import json
import os
import re
from collections.abc import Callable

from ferrule._build import inputs, jobs
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native import checked, preparing, reading, wide_locals
from ferrule._programs.instance import Instance
from ferrule._source import Source

# A variable that a `goto` or a `case` passes may have no initialiser. Its life has no marked start.
_CLEARED = re.compile(
    rb"lifetime\.start.* (%\d+)\).*\n *"
    rb"#dbg_declare\(ptr \1, (!\d+),.*\n.*ptr [\w ]*\1,.*!annotation"
)
_VARIABLE = re.compile(rb'\n(!\d+) = !DILocalVariable\(name: "(\w+)".* file: (!\d+), line: (\d+)')
_CODE = rb'(?:"(?:\\.|[^"\\])*+"|/\*.*?\*/|[^"\n])*?'
# What may follow a declared name: space, comments, lengths and attributes.
_TAIL = (
    rb"(?:\s|/\*.*?\*/|//[^\n]*|\[(?:[^][]|\[[^][]*\])*\]"
    rb"|__(?:attribute|align)__\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*+"
)


def build_library(source: Source, instance: Instance, job: jobs.Job, platform: str) -> Product:
    """As `wide_locals.build_library`."""
    try:
        files = _cleared(source, instance, job, platform) if checked.is_safe(source) else {}
    except CompileError:  # Clang cannot read the kernel.
        files = {}
    try:
        return wide_locals.build_library(source, instance, job.plus(files=files), platform)
    except CompileError as error:
        if not files or "error" not in error.log:
            raise
        wide_locals.build_library(source, instance, job, platform)  # For the source's own errors.
        raise CompileError(
            f"{instance}: cannot clear its unset locals for CUDA, as where a macro declares one; "
            f"give them initial values. With {{}} put after their names:\n{error}"
        ) from None


def _cleared(source: Source, instance: Instance, job: jobs.Job, platform: str) -> dict[str, bytes]:
    """Those of the job's files that change."""
    described, _ = reading.job_and_text(source, instance, platform)
    found = jobs.optimised_llvm(described.plus("-g"), _declarations, inputs.hash_of(__file__))
    files = dict[str, bytes]()
    for path, line, name in json.loads(found.path.read_bytes()):
        text = files.get(path, job.files.get(path, b""))
        # Clang also clears a struct that has an initialiser.
        start = rb"(?s)(?:[^\n]*+\n){%d}%b(?<![.\w(])(?<!->|::)" % (line - 1, _CODE)
        head = re.match(start + rb"%b\b%b(?=([,;={(:]))" % (name.encode(), _TAIL), text)
        if head and head[1] in b",;":
            files[path] = head[0] + b"{}" + text[head.end() :]
    return files


def _declarations(plain: bytes, _: Callable[[bytes], bytes]) -> bytes:
    """As JSON: the file, line and name of each local that Clang clears."""
    cleared = {each for _, each in _CLEARED.findall(plain)}
    files = dict(preparing.FILE.findall(plain))

    def path_of(file: bytes) -> str:
        path = re.sub(rb"\\(\w\w)", lambda code: bytes.fromhex(code[1].decode()), files[file])
        return os.path.normpath(os.fsdecode(path))

    variables = (each for each in _VARIABLE.findall(plain) if each[0] in cleared)
    found = {(path_of(file), int(line), name.decode()) for _, name, file, line in variables}
    return json.dumps(sorted(found)).encode()
