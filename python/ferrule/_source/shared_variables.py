"""Refuses a kernel that shares a changing variable with a function or an effect.

Each build of a kernel is a library of its own, with its own copy of the source's variables.
"""

import itertools
import re
from collections.abc import Iterator

from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._source import expansion, tree
from ferrule._source.changes import Declarations, is_constant, may_change
from ferrule._source.expansion import Expansion
from ferrule._source.tree import Node
from ferrule._source.unit import Unit

_SCOPES = ("TranslationUnitDecl", "NamespaceDecl", "LinkageSpecDecl")


def conflicts(unit: Unit) -> list[str]:
    """A message for each such variable."""
    source = expansion.expand(unit)
    found = tree.read(source.job, source.one_line(), lambda root: [*_find(root, source)], True)
    return list(found)


def check(unit: Unit) -> None:
    for message in conflicts(unit):
        raise CompileError(message)


def _find(root: Node, source: Expansion) -> Iterator[str]:
    declarations = Declarations(root)
    marks = {mark.parent: mark for mark in root.find('-AnnotateAttr .* "FERRULE_') if mark.parent}
    used = {op: _variables_used(op, declarations) for op in marks}
    kernels = [op for op, mark in marks.items() if "FERRULE_KERNEL" in mark.line]
    for variable in dict.fromkeys(itertools.chain(*used.values())):
        users = [op for op in marks if variable in used[op]]
        kernel = next((op for op in users if op in kernels), None)
        other = next((op for op in users if op not in kernels), None)
        if not kernel or not other:
            continue
        file = source.place(variable.span[0])[0]
        # A library's own function may keep a cache, of which each copy is as good as any.
        is_local = any(each.kind == "CompoundStmt" for each in variable.above())
        if file.startswith(str(include_dir())) or (
            is_local and file != source.place(kernel.span[0])[0]
        ):
            continue
        uses = (use for op in users for use in used[op][variable])
        if change := next((use for use in uses if may_change(use, declarations)), None):
            kind = marks[other].line.rpartition("_")[2].rstrip('"').lower()
            yield (
                f"{source.where(variable.span[0])}: the kernel {kernel.name} and the {kind} "
                f"{other.name} both use {variable.name}, which {source.where(change.span[0])} may "
                "change, but a kernel is built apart and would have its own copy; pass the value "
                "to the kernel as an argument, or declare the variable const if it never changes"
            )


def _variables_used(op: Node, declarations: Declarations) -> dict[Node, list[Node]]:
    """The uses of each lasting variable, in all the code that an op reaches."""
    reached, found = {op: None}, dict[Node, list[Node]]()
    pending = [op]
    for code in pending:
        for use in code.find(r"-(?:DeclRef|Member|UnresolvedLookup|CXX\w*Construct)Expr "):
            for named in declarations.named_by(use):
                if named.kind == "VarDecl" and _is_lasting(named):
                    found.setdefault(named, []).append(use)
                elif named.kind.endswith(("FunctionDecl", "MethodDecl", "TemplateDecl", "orDecl")):
                    pending += [named] * (named not in reached)
                    reached[named] = None
    return found


def _is_lasting(variable: Node) -> bool:
    """Whether it outlives a call, can change, and is defined in this source."""
    flags = variable.line.rpartition("'")[2].split()
    is_static = "static" in flags or (variable.parent and variable.parent.kind in _SCOPES)
    is_elsewhere = "extern" in flags and not variable.children
    is_fixed = is_constant(variable.plain_type) and not re.search(r"[*&]", variable.plain_type)
    return bool(is_static) and not (is_elsewhere or is_fixed or "tls" in " ".join(flags))
