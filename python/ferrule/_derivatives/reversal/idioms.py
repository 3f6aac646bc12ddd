"""Recognises statements whose reverse has a fast form."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ferrule._derivatives.reversal.integers import DECIMAL, PLAIN_TYPE
from ferrule._lanes import tree
from ferrule._lanes.tree import Expression, Local, Statement

FLAT = re.compile(r"l{0,2}(round|rint)|nearbyint|floor|ceil|trunc|logb|is\w+|signbit")

_LARGER = {"max": True, "fmax": True, "min": False, "fmin": False}


@dataclass(frozen=True)
class Counted:
    """`for (int i = begin; i < end; i += stride)`, up or down, with no `break`."""

    local: Local
    begin: Expression
    end: Expression
    stride: int
    beyond: int  # What to add to `end`, so that the loop stops short of it.
    body: tree.Block


@dataclass(frozen=True)
class Extreme:
    """`best = max(best, term)`. In `formula`, `{0}` is `best` and `{1}` the term."""

    best: Local
    term: Expression
    larger: bool
    formula: str
    function: str = ""  # What `{call}` stands for.


def _parts(node: tree.Node) -> Iterator[object]:
    for field in dataclasses.fields(node)[1:]:
        found = getattr(node, field.name)
        yield from found if isinstance(found, list) else [found]


def _is_same(a: object, b: object) -> bool:
    if not (isinstance(a, tree.Node) and isinstance(b, tree.Node)) or a is b:
        return a == b
    first, second = list(_parts(a)), list(_parts(b))
    return type(a) is type(b) and len(first) == len(second) and all(map(_is_same, first, second))


def _nodes(node: tree.Node) -> Iterator[tree.Node]:
    yield node
    for part in _parts(node):
        if isinstance(part, tree.Node) and not isinstance(part, tree.Function):
            yield from _nodes(part)


def is_pure(node: Expression) -> bool:
    """Whether it may be evaluated once, or twice, for the other."""
    for each in _nodes(node):
        match each:
            case tree.Assign() | tree.Call() | tree.Lambda():
                return False
            # It may call a lambda, unless the target has dims in its type.
            case tree.Apply(target=tree.Use(local=local)) if each.token.text == "(":
                if '"' not in local.type:
                    return False
    return True


def decides(function: tree.Function) -> bool:
    """Whether its result may jump for a small change in an argument."""
    for each in _nodes(function.body):
        match each:
            case tree.If() | tree.Choice() | tree.Lambda():
                return True
            case tree.Binary(operator="<" | "<=" | ">" | ">=" | "==" | "!="):
                return True
            case tree.Library() if FLAT.fullmatch(each.name):
                return True
            case tree.Cast() if PLAIN_TYPE.fullmatch(each.type):
                return True
            case tree.Call() if decides(each.function):
                return True
    return False


def may_be_place(node: Expression) -> bool:
    """Whether an expression that is no name or element may still give a reference to one."""
    if isinstance(node, tree.Library):
        return node.name in ("min", "max", "clamp")
    return isinstance(node, tree.Choice | tree.Assign | tree.Call)


def jumps(statement: Statement | None, words: tuple[str, ...] = ("break", "continue")) -> bool:
    """Whether it may return, or leave by one of `words`."""
    match statement:
        case tree.Jump():
            return statement.token.text in ("return", *words)
        case tree.Block():
            return any(jumps(inner, words) for inner in statement.statements)
        case tree.If():
            return jumps(statement.yes, words) or jumps(statement.no, words)
        case tree.Loop():
            return jumps(statement.body, ())
    return False


def counted(block: tree.Block) -> Counted | None:
    match block.statements:
        case [
            tree.Declare(local=local, extents=[], value=begin),
            tree.Loop(
                condition=tree.Binary(
                    operator="<" | "<=" | ">" | ">=", left=tree.Use() as tested
                ) as test,
                step=tree.Assign(
                    operator="+" | "-" as sign,
                    target=tree.Use() as stepped,
                    value=tree.Fixed(text=size),
                ),
                body=body,
            ),
        ] if begin and local is tested.local is stepped.local and not local.reference:
            uses = (node.local for node in _nodes(test.right) if isinstance(node, tree.Use))
            nears_end = (
                size != "0" and DECIMAL.fullmatch(size) and ("<" in test.operator) == (sign == "+")
            )
            if nears_end and local not in uses and not jumps(body, ("break",)):
                beyond = int(f"{sign}1") * ("=" in test.operator)
                return Counted(local, begin, test.right, int(sign + size), beyond, body)
    return None


def as_update(node: tree.Assign) -> tree.Assign:
    """`sum += term` for `sum = sum + term`."""
    if node.operator or not is_pure(node.target):
        return node
    match node.value:
        case tree.Binary(operator="+" | "-" as sign) if _is_same(node.value.left, node.target):
            return tree.Assign(node.token, sign, node.target, node.value.right)
        case tree.Binary(operator="+") if _is_same(node.value.right, node.target):
            return tree.Assign(node.token, "+", node.target, node.value.left)
        case tree.Library(name="fma", arguments=[a, b, c]) if _is_same(c, node.target):
            return tree.Assign(node.token, "+", c, tree.Binary(node.token, "*", a, b))
    return node


def extreme(statement: Statement) -> Extreme | None:
    match statement:
        case tree.Evaluate(value=tree.Assign(operator="", target=tree.Use() as best, value=value)):
            pass
        case tree.If(
            condition=tree.Binary() as test,
            yes=tree.Block(
                statements=[
                    tree.Evaluate(
                        value=tree.Assign(operator="", target=tree.Use() as best, value=term)
                    )
                ]
            ),
            no=None,
        ):
            value = tree.Choice(test.token, test, term, best)
        case _:
            return None
    match value:
        case tree.Library(name=name, arguments=[a, b]) if name in _LARGER:
            pair, larger, formula = (a, b), _LARGER[name], "{{call}}({0}, {1})"
        case tree.Choice(condition=tree.Binary(operator="<" | "<=" | ">" | ">=") as test):
            pair, arms = (test.left, test.right), (value.yes, value.no)
            in_order = all(map(_is_same, pair, arms))
            if not (in_order or all(map(_is_same, pair, arms[::-1]))) or not is_pure(value):
                return None
            larger = (">" in test.operator) == in_order
            formula = f"({{0}} {test.operator} {{1}} ? {'{0} : {1}' if in_order else '{1} : {0}'})"
        case _:
            return None
    function = value.spelled.partition("<")[0] if isinstance(value, tree.Library) else ""
    if _is_same(pair[0], best):
        return Extreme(best.local, pair[1], larger, formula.format("{0}", "{1}"), function)
    if _is_same(pair[1], best):
        return Extreme(best.local, pair[0], larger, formula.format("{1}", "{0}"), function)
    return None
