"""Takes the source's line numbers out of emitted code, so that moving a kernel builds nothing.

Each becomes a mark, which the runtime turns back in a failure's message.
"""

import re

_FIRST_MARK = 1_987_650_000
_IN_A_FAILURE = re.compile(
    r'(fail\("%s \(a require failed .*, int\(u32\((?=\d)|fail\(".* at .*:(?=\d))(\d+)'
)
_DIRECTIVE = re.compile(r"^ *#line .*\n", re.MULTILINE)


def marked(code: str) -> tuple[str, dict[str, str]]:
    """The code, and the line for each mark."""
    marks: dict[str, str] = {}

    def mark(found: re.Match[str]) -> str:
        return found[1] + marks.setdefault(found[2], str(_FIRST_MARK + len(marks)))

    code = _IN_A_FAILURE.sub(mark, _DIRECTIVE.sub("", code))
    return code, {mark: line for line, mark in marks.items()}
