"""Tells a cache, of which each copy is as good as any, from a variable that keeps a history.

It goes by how the code looks: a cache is filled only after a test of what is already kept.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from ferrule._source.changes import ASSIGNS, Declarations, is_lasting
from ferrule._source.tree import Node

_Test = Callable[[Node], bool]

_APPENDS = re.compile(r"[.>](push\w*|emplace_back|append|store|exchange) ")
_COUNTS = re.compile(r" '(\+\+|--|[-+*/]=)'|[.>]fetch_\w+ ")
_EMPTIES = re.compile(r"\.(assign|clear|resize) ")
_BRANCH = "-(IfStmt|WhileStmt|ConditionalOperator) "


def counts(change: Node) -> bool:
    """Whether this use steps the variable, or a field of it, from its last value."""
    above = change.above()
    step = next(e for e in above if _COUNTS.search(e.line) or e.kind != "MemberExpr")
    return bool(_COUNTS.search(step.line))


def lasting(
    changes: list[Node], uses: Mapping[Node, list[Node]], known: Declarations, is_own: _Test
) -> list[Node]:
    """The `changes` that a later call may tell. `uses` has all of the variable's, by function."""
    if all(_empties(found[0], code) for code, found in uses.items()):
        return []
    return [each for each in changes if counts(each) or not _fills(each, known, is_own)]


def _empties(use: Node, code: Node) -> bool:
    is_optional = any(each.start < use.start < each.end for each in code.find(_BRANCH))
    return not is_optional and bool(_EMPTIES.search(next(use.above()).line))


def _fills(change: Node, known: Declarations, is_own: _Test) -> bool:
    *_, code = change, *(each for each in change.above() if each.kind == "CompoundStmt")
    parent, tests = next(change.above()), list(_tests(code, known))
    if change.plain_type in ("float", "double"):  # A running maximum is tested too.
        tests = [test for test in tests if not re.search("'[<>]=?'", test.children[0].line)]
    for test in (each for each in tests if each.start < change.start):
        if change.start < test.end or any(test.matches("-ReturnStmt ")):
            return True
    for each in change.above():
        target = each.children[each.kind == "CXXOperatorCallExpr"]
        if ASSIGNS.search(each.line) and target.start <= change.start < target.end:
            return False
    # It is a lookup, as in `auto& found = plans[n]`, or the work of the variable's own class.
    methods = filter(is_own, known.named_in(parent.line.encode()))
    tests += (test for method in methods for test in _tests(method, known))
    return bool(tests) and not _APPENDS.search(parent.line)


def _tests(code: Node, known: Declarations) -> Iterator[Node]:
    """What runs only once, and the branches on what is kept."""
    yield from code.find(r"-VarDecl .* static cinit.*\n(?:.*\n){0,8}?.*-LambdaExpr ")
    yield from (call for call in code.find("-CallExpr ") if "call_once" in call.children[0].text())
    for branch in code.find(_BRANCH):
        condition = branch.children[0].text()
        held = (each for each in known.named_in(condition.encode()) if each.kind == "VarDecl")
        text = " ".join((condition, *(each.text() for each in held)))
        kept = (each for each in known.named_in(text.encode()) if is_lasting(each))
        if "CXXThisExpr" in text or any("const " not in each.type for each in kept):
            yield branch
