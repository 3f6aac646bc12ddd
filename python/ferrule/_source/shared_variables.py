"""Refuses a kernel that shares a changing variable with a function or an effect.

Each build of a kernel is a library of its own, with its own copy of the source's variables.
"""

import re
from collections.abc import Iterator, Sequence

from ferrule._paths import include_dir
from ferrule._source import expansion, tree
from ferrule._source.changes import Declarations, Flow
from ferrule._source.expansion import Expansion
from ferrule._source.tree import Node
from ferrule._source.unit import Unit

_SCOPES = ("TranslationUnitDecl", "NamespaceDecl", "LinkageSpecDecl")


def conflicts(unit: Unit) -> list[str]:
    """A message for each such variable."""
    source = expansion.expand(unit)
    found, _ = tree.read(source.job, source.one_line(), lambda root: [*_find(root, source)], True)
    return list(found)


def _find(root: Node, source: Expansion) -> Iterator[str]:
    known = Declarations(root)
    marks = {mark.parent: mark for mark in root.find('-AnnotateAttr .* "FERRULE_') if mark.parent}
    names = "|".join(set(re.findall(r"\b(?:struct|class) (\w+)", source.own))) or "$^"
    classes = root.find(rf"-CXXRecordDecl .* (struct|class) ({names}) definition")
    methods = [method for each in classes for method in each.find("-CXXMethodDecl ")]
    reached = {op: _reached_from(op, known, methods, source) for op in marks}
    variables = {node for each in reached.values() for node in each if _is_lasting(node)}
    for variable in sorted(variables, key=lambda node: node.start):
        users = [op for op in marks if variable in reached[op]]
        kernel = next((op for op in users if "FERRULE_KERNEL" in marks[op].line), None)
        other = next((op for op in users if "FERRULE_KERNEL" not in marks[op].line), None)
        file = source.place(variable.span[0])[0]
        if not kernel or not other or file.startswith(str(include_dir())):
            continue
        # A library's own function may keep a cache, of which each copy is as good as any.
        is_local = any(each.kind == "CompoundStmt" for each in variable.above())
        if is_local and file != source.place(kernel.span[0])[0]:
            continue
        codes = dict.fromkeys(
            code for op in users for code in reached[op] if code.kind != "VarDecl"
        )
        named = (use for code in codes for use in code.find(f"Expr .*[ .>']{variable.name}[ ']"))
        uses = (use for use in named if variable in known.named_in(use.line.encode()))
        if change := next(filter(Flow(known).changes, uses), None):
            kind = marks[other].line.rpartition("_")[2].rstrip('"').lower()
            yield (
                f"{source.where(variable.span[0])}: the kernel {kernel.name} and the {kind} "
                f"{other.name} both use {variable.name}, which {source.where(change.span[0])} may "
                "change, but a kernel is built apart and would have its own copy; pass the value "
                "to the kernel as an argument, or declare the variable const if it never changes"
            )


def _reached_from(
    op: Node, known: Declarations, methods: Sequence[Node], source: Expansion
) -> dict[Node, None]:
    reached, pending = {op: None}, [op]
    for code in pending:
        # A template does not say whose method it calls, and a virtual call may lead to any.
        words = set(re.findall(r"\w+", source.text[slice(*code.span)].decode(errors="replace")))
        named = " ".join(each.address for each in methods if each.name in words)
        for node in known.named_in(f"{code.text()} {named}".encode()):
            # What an initialiser calls runs in each library alike, as that is loaded.
            pending += [node] * (node not in reached and node.kind != "VarDecl")
            reached[node] = None
    return reached


def _is_lasting(node: Node) -> bool:
    """Whether it is a variable that outlives a call, and is defined in this source."""
    flags = node.line.rpartition("'")[2]
    is_static = " static" in flags or (node.parent and node.parent.kind in _SCOPES)
    is_elsewhere = " extern" in flags and "init" not in flags
    return node.kind == "VarDecl" and bool(is_static) and not (is_elsewhere or " tls" in flags)
