"""nvcc has no flag that clears locals, so its copy of a source gets `{}` where one has no value."""

import contextlib
import json
import os
import re
from collections.abc import Callable

from ferrule._build import inputs, jobs
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native import checked, reading, wide_locals
from ferrule._programs.instance import Instance
from ferrule._source import Source

# A variable that a `goto` or a `case` passes may have no initialiser. Its life has no marked start.
_CLEARED = re.compile(
    rb"lifetime\.start.* (%\d+)\).*\n *"
    rb"#dbg_declare\(ptr \1, (!\d+),.*\n.*ptr [\w ]*\1,.*!annotation"
)
_VARIABLE = re.compile(rb'\n(!\d+) = !DILocalVariable\(name: "(\w+)".* file: (!\d+), line: (\d+)')
_FILE = re.compile(rb'\n(!\d+) = !DIFile\(filename: "([^"]*)')
_CODE = rb'(?:"(?:\\.|[^"\\])*+"|/\*.*?\*/|[^"])*?'
_LENGTHS = rb"(?:\s*\[(?:[^][]|\[[^][]*\])*\])*"


def build_library(source: Source, instance: Instance, job: jobs.Job, platform: str) -> Product:
    """As `wide_locals.build_library`. A name from a macro may put `{}` where it is an error."""
    with contextlib.suppress(CompileError):
        if checked.is_safe(source) and (files := _cleared(source, instance, job, platform)):
            return wide_locals.build_library(source, instance, job.plus(files=files), platform)
    return wide_locals.build_library(source, instance, job, platform)


def _cleared(source: Source, instance: Instance, job: jobs.Job, platform: str) -> dict[str, bytes]:
    """Those of the job's files that change."""
    described, _ = reading.job_and_text(source, instance, platform)
    described = described.plus("-g", f"-ftrivial-auto-var-init-max-size={2**31 - 1}")
    found = jobs.optimised_llvm(described, _declarations, inputs.hash_of(__file__))
    files = dict[str, bytes]()
    for path, number, name in json.loads(found.path.read_bytes()):
        lines = files.get(path, job.files.get(path, b"")).split(b"\n")
        declarator = rb"%b(?<![.\w])%b%b(?=\s*[,;])" % (_CODE, name.encode(), _LENGTHS)
        if 0 < number <= len(lines) and (head := re.match(declarator, line := lines[number - 1])):
            lines[number - 1] = head[0] + b"{}" + line[head.end() :]
            files[path] = b"\n".join(lines)
    return files


def _declarations(plain: bytes, _: Callable[[bytes], bytes]) -> bytes:
    """As JSON: the file, line and name of each local that Clang clears."""
    cleared, files = {each for _, each in _CLEARED.findall(plain)}, dict(_FILE.findall(plain))

    def path_of(file: bytes) -> str:
        path = re.sub(rb"\\(\w\w)", lambda code: bytes.fromhex(code[1].decode()), files[file])
        return os.path.normpath(os.fsdecode(path))

    variables = (each for each in _VARIABLE.findall(plain) if each[0] in cleared)
    found = {(path_of(file), int(line), name.decode()) for _, name, file, line in variables}
    return json.dumps(sorted(found)).encode()
