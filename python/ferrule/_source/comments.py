"""Finds documentation comments in a file as it was written.

The preprocessor could keep them, but then a comment before a directive would disable it.
"""

import re
import textwrap

from ferrule._simulator.tokens import CHARACTER, NUMBER, STRING

_LEXEME = re.compile(
    rf"(?P<comment>//(?:\\\n|.)*+|/\*(?s:.*?)(?:\*/|\Z))|{STRING}|{CHARACTER}|{NUMBER}|\w+|\S"
)
_DOC = re.compile(r"(?:///(?!/)|//!|/\*\*(?![*/])|/\*!)(?!<)")
_RENUMBERS = re.compile(r"^[ \t]*#[ \t]*(line\b|\d)", re.MULTILINE)


def documentation(text: str) -> dict[int, str]:
    """For each line whose code comes straight after `///` or `/** */` comments, their text."""
    # After `#line`, the preprocessor's numbers are no longer this file's.
    renumbered = _RENUMBERS.search(text)
    found: dict[int, str] = {}
    pending: list[str] = []
    line, position, last_line, code_line = 1, 0, 0, 0
    for match in _LEXEME.finditer(text, 0, renumbered.start() if renumbered else len(text)):
        line += text.count("\n", position, match.start())
        position = match.start()
        if line > last_line + 1:
            pending = []
        if not match["comment"]:
            if pending:
                found[line] = textwrap.dedent("\n".join(pending)).strip()
            pending, code_line = [], line
        elif line != code_line and _DOC.match(match[0]):
            pending += _lines(match[0])
        last_line = line + match[0].count("\n")
    return found


def _lines(comment: str) -> list[str]:
    if comment.startswith("//"):
        return [comment[3:].rstrip()]
    first, *rest = comment[3:].removesuffix("*/").rstrip("* \t\n").split("\n")
    if all(line.lstrip().startswith("*") for line in rest if line.strip()):
        rest = [line.lstrip()[1:] for line in rest]
    return [first.strip(), *map(str.rstrip, textwrap.dedent("\n".join(rest)).split("\n"))]
