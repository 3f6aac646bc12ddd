"""Tells whether a use of a variable may change it, by following where its address can go."""

import re
from collections import defaultdict

from ferrule._source.tree import Node

_CALLS = ("CallExpr", "CXXMemberCallExpr", "CXXOperatorCallExpr")
_CONSTRUCTIONS = ("CXXConstructExpr", "CXXTemporaryObjectExpr")
_NUMBER = re.compile(r"(?:const |unsigned |signed |long |bool|char|short|int|long|float|double)+")
_ASSIGNS = re.compile(r"'(?:=|\+\+|--|[-+*/%&|^]=|<<=|>>=)'")


class Declarations:
    """A tree's declarations by address. Of several for one thing, it gives the definition."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._starts: dict[bytes, int] = {}
        self._constructors = defaultdict(list)
        for found in root.matches(r"-(\w+)Decl (0x\w+) (?:parent \w+ )?(?:prev (\w+))?(.*)"):
            self._starts.setdefault(found[2], found.start())
            if found[3] and (found[1] != b"Var" or b" extern" not in found[4]):
                earlier = self._starts.get(found[3])
                self._starts[found[3]] = found.start() if earlier else found.start()
            if found[1] == b"CXXConstructor" and b"used " in found[4]:
                self._constructors[found[4].split(b"'")[1].decode()].append(found[2])

    def named_by(self, node: Node) -> list[Node]:
        addresses = [each.encode() for each in re.findall(r"0x\w+", node.line)[1:]]
        if node.kind in _CONSTRUCTIONS:  # It gives only the constructor's type.
            addresses = self._constructors[re.findall("'(void .*?)'", node.line)[-1]]
        return [self._root.at(self._starts[each]) for each in addresses if each in self._starts]


def is_constant(spelled: str) -> bool:
    """Whether nothing can be changed through a value of this type."""
    return spelled.startswith("const ") and not re.search(r"\*(?!const)", spelled[:-1])


def may_change(
    use: Node, known: Declarations, is_itself: bool = True, seen: set[Node] | None = None
) -> bool:
    """`use` is the variable or a part of it if `is_itself`, and else may point there."""
    seen = set() if seen is None else seen

    def flows_into(holder: Node, scope: Node) -> bool:
        if holder in seen:
            return False
        seen.add(holder)
        holds_itself = is_itself and holder.type.endswith("&")
        names = [holder, *holder.of_kind("BindingDecl")]
        uses = (use for each in names for use in scope.find(rf"-DeclRefExpr .* {each.address} "))
        return any(may_change(each, known, holds_itself, seen) for each in uses)

    for parent in use.above():
        spelled, kind, is_first = use.plain_type, parent.kind, use is parent.children[0]
        is_value = not re.search(r"' [lx]value", use.line)
        if (is_value or not is_itself) and _NUMBER.fullmatch(spelled):
            return False
        if is_itself != is_value and spelled.startswith("const ") and is_value == ("*" in spelled):
            return False
        if kind.endswith("Operator") and is_first and _ASSIGNS.search(parent.line):
            if is_itself:
                return True
        elif kind == "BinaryOperator" and " '='" in parent.line:  # The address is put somewhere.
            target = known.named_by(parent.children[0])
            is_local = target and target[0].kind != "FieldDecl" and target[0].depth > 3
            return not is_itself and (not is_local or flows_into(target[0], _body(parent)))
        elif kind in ("VarDecl", "DecompositionDecl"):
            return flows_into(parent, _body(parent))
        elif kind in _CALLS + _CONSTRUCTIONS:
            callees, params = _callees(parent, use, known)
            if not callees and (not is_itself or "dependent" not in parent.line):
                return True
            for callee, param in zip(callees, params, strict=True):
                uses = callee.find("-CXXThisExpr ") if param is None and callee not in seen else ()
                seen.update([callee] * (param is None))
                if param and flows_into(param, callee):
                    return True
                # To a method of what only points to the variable, its own members do too.
                if any(may_change(e.parent or e, known, is_itself, seen) for e in uses):
                    return True
            is_itself = " lvalue" in parent.line
        elif kind == "ReturnStmt":  # Its caller goes on with the value, if the caller passed it.
            return not seen and ("&" in _body(parent).type.partition("(")[0] or not is_itself)
        elif not parent.plain_type and kind != "CXXCtorInitializer":
            return False
        elif re.search(r"'&'|LValueToRValue|ArrayToPointerDecay", parent.line):
            is_itself = False
        elif kind == "ArraySubscriptExpr" or re.search(r"prefix '\*'| ->", parent.line):
            is_itself = True
        use = parent
    return False


def _body(node: Node) -> Node:
    """The function around it."""
    return next((e for e in node.above() if e.of_kind("CompoundStmt") and "Decl" in e.kind), node)


def _callees(
    call: Node, argument: Node, known: Declarations
) -> tuple[list[Node], list[Node | None]]:
    """Those with a body, each with the parameter that takes the argument, or None for `this`."""
    named = call
    if call.kind in _CALLS:
        named = next(call.children[0].find("-(?:DeclRef|Member)Expr "), call)
    callees = [each for each in known.named_by(named) if each.of_kind("CompoundStmt")]
    params: list[Node | None] = []
    for callee in callees:
        has_this = call.kind == "CXXOperatorCallExpr" and callee.kind == "CXXMethodDecl"
        position = call.children.index(argument) - (call.kind in _CALLS) - has_this
        listed = callee.of_kind("ParmVarDecl")
        params.append(listed[position] if 0 <= position < len(listed) else None)
    return callees, params
