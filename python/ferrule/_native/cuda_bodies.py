"""Hides the code that only nvcc takes, so that Clang can read the kernels of a CUDA source."""

import re

_NOT_CODE = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\n|.)*""",
    re.MULTILINE,
)
_BODY_START = re.compile(r"\)\s*(?:(?:const|noexcept|override)\s*)*\{")
_CUDA_ONLY = re.compile(
    r"<<<|\bcuda[A-Z]|\b(?:thread|block)Idx\b|\b(?:__global__|FERRULE_FUNCTION|FERRULE_EFFECT)\b"
)
# The compiler refuses a kernel that reaches this.
_HIDDEN = '{ asm volatile("hidden"); __builtin_trap(); '


def hidden(text: str) -> str:
    """Lines keep their numbers, and directives stay."""
    code = _NOT_CODE.sub(lambda found: " " * len(found[0]), text)
    parts, copied, position = [], 0, 0
    while found := _BODY_START.search(code, position):
        start = found.end() - 1
        position = _past_braces(code, start)
        function = code[max(code.rfind(mark, 0, start) for mark in ";{}") + 1 : position]
        if "FERRULE_KERNEL" not in function and _CUDA_ONLY.search(function):
            rest = text[start:position].split("\n")[1:]
            lines = (line if line.lstrip().startswith("#") else "" for line in rest)
            parts += [text[copied:start], "\n".join([_HIDDEN, *lines]), "}"]
            copied = position
    return "".join([*parts, text[copied:]])


def _past_braces(code: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(code)
