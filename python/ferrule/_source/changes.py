"""Tells whether a use of a variable may change it, by following where its address can go."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache

from ferrule._source.tree import Node

_CALLS = ("CallExpr", "CXXMemberCallExpr", "CXXOperatorCallExpr")
_CONSTRUCTIONS = ("CXXConstructExpr", "CXXTemporaryObjectExpr")
_NO_ADDRESS = re.compile(r"(const|(un)?signed|bool|char|short|int|long|float|double| )+|.*\)\(.*")
_ASSIGNS = re.compile(r" '(=|\+\+|--|[-+*/%&|^]=|<<=|>>=)'")
# CUDA's API takes a variable that it changes as a constant, in the argument of this number.
_SETS_SYMBOL = {"'cudaMemcpyToSymbol": 1, "'cudaGetSymbolAddress": 2}
_DECLARED = r"Var|VarTemplateSpecialization|Field|Function\w*|CXX(?!Record)\w+"
_DECLARATION = rf"-({_DECLARED})Decl (\w+) (?:parent \w+ )?(?:prev (\w+))?(.*)"


class Declarations:
    """The functions, variables and fields of a tree, by address."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self._definition = cache(self._longest)
        self._starts: dict[bytes, list[int]] = {}
        self._constructors = defaultdict(list)
        for found in root.matches(_DECLARATION):
            self._starts.setdefault(found[2], self._starts.get(found[3], [])).append(found.start())
            if found[1] == b"CXXConstructor" and b" used " in found[4]:
                self._constructors[found[4].split(b"'")[1]].append(found[2])

    def named_in(self, text: bytes) -> list[Node]:
        """The definition of each thing whose address is in `text`, where it has one."""
        addresses = re.findall(rb"(?<!Template )0x\w+", text)  # An instance names its template.
        for spelled in re.findall(rb"(?:Construct|TemporaryObject)Expr .*'(void .*?)'", text):
            addresses += self._constructors[spelled]  # A construction gives only that type.
        return [self._definition(each) for each in set(addresses) if each in self._starts]

    def _longest(self, address: bytes) -> Node:
        return max(map(self.root.at, self._starts[address]), key=lambda n: n.end - n.start)


@dataclass(frozen=True)
class Flow:
    known: Declarations
    is_called: bool = False  # The address came in as an argument, so its caller sees a result.
    seen: set[tuple[Node, bool]] = field(default_factory=set)

    def changes(self, use: Node, is_itself: bool = True) -> bool:
        """`use` is the variable or a part of it if `is_itself`, and else may hold its address."""
        if (use, is_itself) in self.seen:
            return False
        self.seen.add((use, is_itself))
        for parent in use.above():
            spelled, kind = re.sub("<.*>", "", use.plain_type), parent.kind
            is_constant = spelled.startswith("const ") and spelled.count("*") == (not is_itself)
            for name, at in _SETS_SYMBOL.items() if kind == "CallExpr" else ():
                if use in parent.children[at : at + 1] and name in parent.children[0].text():
                    return True
            if is_constant or (not is_itself and _NO_ADDRESS.fullmatch(spelled)):
                return False
            is_open = "<dependent type>" in parent.line  # Its conversions are not shown yet.
            is_operator = kind.endswith("Operator") or (is_open and kind == "CXXOperatorCallExpr")
            operands = parent.children[kind == "CXXOperatorCallExpr" :]
            if kind in ("AtomicExpr", "GCCAsmStmt"):
                return True
            if is_operator and _ASSIGNS.search(parent.line) and use is operands[0]:
                if is_itself:
                    return True
            elif is_operator and is_itself and len(operands) == 2 and spelled[-1:] not in "*]":
                return False
            elif is_operator and " '='" in parent.line:
                targets = self.known.named_in(operands[0].line.encode())
                return not targets or self.reaches(targets[0], _function_of(parent), False)
            elif kind in ("VarDecl", "DecompositionDecl", "CXXCtorInitializer"):
                holders = [parent] if "Decl" in kind else self.known.named_in(parent.line.encode())
                return any(self.reaches(h, _function_of(parent), is_itself) for h in holders)
            elif kind == "ReturnStmt":
                pattern = rf"-(DeclRef|Member)Expr .* {_function_of(parent).address}\b"
                callees = () if self.is_called else self.known.root.find(pattern)
                calls = (
                    next(e for e in c.above() if e.kind != "ImplicitCastExpr") for c in callees
                )
                return any(self.changes(call, " lvalue" in call.line) for call in calls)
            elif kind in _CALLS + _CONSTRUCTIONS:
                if self._is_changed_by(parent, use, is_itself):
                    return True
                is_itself = " lvalue" in parent.line
            elif not parent.plain_type:
                return False
            elif re.search(r"prefix '&'|<LValueToRValue>|<ArrayToPointerDecay>", parent.line):
                is_itself = False
            elif kind == "ArraySubscriptExpr" or re.search(r"prefix '\*'| ->", parent.line):
                is_itself = True
            elif kind == "MemberExpr":
                is_itself |= self._is_reference(parent)
            use = parent
        return False

    def _is_reference(self, member: Node) -> bool:
        named = self.known.named_in(member.line.encode())
        return any(each.kind == "FieldDecl" and each.type.endswith("&") for each in named)

    def reaches(self, holder: Node, code: Node, is_itself: bool) -> bool:
        names = "|".join(each.address for each in (holder, *holder.of_kind("BindingDecl")))
        uses = code.find(rf"-(DeclRef|Member)Expr \S+ .* ({names})\b")
        return any(self.changes(use, is_itself and "&" in holder.plain_type) for use in uses)

    def _is_changed_by(self, call: Node, argument: Node, is_itself: bool) -> bool:
        named = call
        if call.kind in _CALLS:
            named = next(call.children[0].find("-(DeclRef|Member|UnresolvedLookup)Expr "), call)
        callees = self.known.named_in(named.line.encode())
        callees = [(each.of_kind("FunctionDecl") or [each])[0] for each in callees]
        callees = [each for each in callees if each.of_kind("CompoundStmt")]
        if not callees:
            return not (
                "<dependent type>" in call.line and _NO_ADDRESS.fullmatch(argument.plain_type)
            )
        inside = replace(self, is_called=True)
        for callee in callees:
            has_this = call.kind == "CXXOperatorCallExpr" and callee.kind == "CXXMethodDecl"
            position = call.children.index(argument) - (call.kind in _CALLS) - has_this
            if position >= 0:
                params = callee.of_kind("ParmVarDecl")[position : position + 1]
                changes = any(inside.reaches(each, callee, is_itself) for each in params)
            else:  # It is the object. If that only holds the address, so may its members.
                uses = (this if is_itself else this.parent for this in callee.find("-CXXThisExpr "))
                changes = any(inside.changes(use, self._is_reference(use)) for use in uses if use)
            if changes:
                return True
        return False


def _function_of(node: Node) -> Node:
    around = (each for each in node.above() if each.of_kind("CompoundStmt"))
    return next((each for each in around if not each.kind.endswith("Stmt")), node)
