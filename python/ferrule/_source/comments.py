"""Finds documentation comments in a file as it was written.

The preprocessor could keep them, but then a comment before a directive would disable it.
"""

import re
import textwrap

_COMMENT = re.compile(r"//(?:\\\n|.)*+|/\*(?s:.*?)(?:\*/|\Z)")
# Comments from the start of a line, up to code or a blank line.
_RUN = re.compile(rf"^[ \t]*(?:(?:{_COMMENT.pattern})[ \t]*\n?[ \t]*)+", re.MULTILINE)
_DOC = re.compile(r"(?:///(?!/)|//!|/\*\*(?![*/])|/\*!)(?!<)")
_RENUMBERS = re.compile(r"^[ \t]*#[ \t]*(line\b|\d)", re.MULTILINE)


def documentation(text: str) -> dict[int, str]:
    """For each line that comes straight after comments, the text of the `///` and `/** */` ones."""
    # After `#line`, the preprocessor's numbers are no longer this file's.
    renumbered = _RENUMBERS.search(text)
    found: dict[int, str] = {}
    line, position = 1, 0
    for run in _RUN.finditer(text, 0, renumbered.start() if renumbered else len(text)):
        line += text.count("\n", position, run.end())
        position = run.end()
        docs = filter(_DOC.match, _COMMENT.findall(run[0]))
        found[line] = textwrap.dedent("\n".join(row for doc in docs for row in _lines(doc))).strip()
    return found


def _lines(comment: str) -> list[str]:
    if comment.startswith("//"):
        return [comment[3:].rstrip()]
    first, *rest = comment[3:].removesuffix("*/").rstrip("* \t\n").split("\n")
    if all(line.lstrip().startswith("*") for line in rest if line.strip()):
        rest = [line.lstrip()[1:] for line in rest]
    return [first.strip(), *map(str.rstrip, textwrap.dedent("\n".join(rest)).split("\n"))]
