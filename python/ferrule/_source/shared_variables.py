"""Refuses a kernel or a template that shares a changing variable with other code.

Each of its builds is a library of its own, with its own copy of the source's variables.
"""

import itertools
import re
from collections.abc import Container, Iterator, Sequence
from functools import partial

from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._source import expansion, tree
from ferrule._source.changes import Declarations, Flow
from ferrule._source.expansion import Expansion
from ferrule._source.tree import Node
from ferrule._source.unit import Unit

_SCOPES = ("TranslationUnitDecl", "NamespaceDecl", "LinkageSpecDecl")
_FUNCTIONS = ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl")
_LENDS = re.compile(r"(?!const )[^(]*[&*]\(")  # The type of a function whose result can be changed.
_LOCK = re.compile(r"(mutex(_t)?|once_flag)$")
# The standard library, CUB and Thrust keep only constants, allocators and caches.
_OF_TOOLS = re.compile(r"/include/(c\+\+|(cccl/)?(cub|thrust))/|/libcxx/include/")


def check(unit: Unit, linked: Container[str] = ()) -> None:
    for message in conflicts(unit, linked):
        raise CompileError(message)


def conflicts(unit: Unit, linked: Container[str] = ()) -> list[str]:
    """A message for each such variable. `linked` has the headers and externs of linked code."""
    sides = expansion.sides(unit)
    found = (tree.read(s.job, s.one_line(), partial(_find, s), bodies=True)[0] for s in sides)
    return [message for way, message in itertools.chain(*found) if not way or way in linked]


def _find(source: Expansion, root: Node) -> Iterator[tuple[str, str]]:
    """Each message, after any header or name that linked code must have for it to hold."""
    known = Declarations(root)
    marks = {mark.parent: mark for mark in root.find('-AnnotateAttr .* "FERRULE_') if mark.parent}
    kinds = {op: mark.line.rpartition("_")[2].rstrip('"').lower() for op, mark in marks.items()}
    for op in marks:
        if kinds[op] != "kernel" and op.parent and op.parent.kind == "FunctionTemplateDecl":
            kinds[op] += " template"
    names = "|".join(set(re.findall(r"\b(?:struct|class) (\w+)", source.own))) or "$^"
    classes = root.find(rf"-CXXRecordDecl .* (struct|class) ({names}) definition")
    methods = [method for each in classes for method in each.find("-CXXMethodDecl ")]
    reached = {op: _reached_from(op, known, methods, source) for op in marks}
    variables = {node for each in reached.values() for node in each if _is_lasting(node)}
    for variable in sorted(variables, key=lambda node: node.start):
        users = [op for op in marks if variable in reached[op]]
        apart = next((op for op in users if kinds[op] == "kernel"), None)
        apart = apart or next((op for op in users if "template" in kinds[op]), None)
        file, place = source.place(variable.span[0])[0], source.where(variable.span[0])
        if not apart or file.startswith(str(include_dir())) or _OF_TOOLS.search(file):
            continue
        owner = next((each for each in variable.above() if each.kind.endswith(_FUNCTIONS)), None)
        is_open = not variable.type.startswith("const ") and " constexpr" not in variable.line
        has_linkage = " inline" in variable.line or " static" not in variable.line
        is_open &= bool(_LENDS.match(owner.type)) if owner else has_linkage
        # A library's own function may keep a cache, of which each copy is as good as any.
        if owner and not is_open and file != source.place(apart.span[0])[0]:
            continue
        user = f"the {kinds[apart]} {apart.name}"
        why = f"{apart.name} is built apart and would have its own copy; pass the value as an "
        why += "argument, define the variable in a file with no ops, or declare it const"
        if is_open:
            way = file if owner or " inline" in variable.line else variable.name
            yield (
                way,
                f"{place}: linked code may change {variable.name}, but the {kinds[apart]} {why}",
            )
        other = next((op for op in users if kinds[op] != "kernel" and op.name != apart.name), None)
        if not other or re.fullmatch("const [^*]*", variable.plain_type):
            continue
        codes = (code for op in users for code in reached[op] if code.kind != "VarDecl")
        uses = {code: _uses(variable, code, known) for code in codes}
        # So may a template's helper, if the ops do nothing else with it. Each copy needs its lock.
        helpers = (code for code in uses if uses[code])
        is_cache = all(
            code in reached[op] and not _LENDS.match(code.type) for code in helpers for op in users
        )
        if "template" in kinds[apart] and (is_cache or _LOCK.search(variable.type)):
            continue
        if change := next(filter(Flow(known).changes, itertools.chain(*uses.values())), None):
            both = f"{user} and the {kinds[other]} {other.name} both use {variable.name}"
            yield "", f"{place}: {both}, which {source.where(change.span[0])} may change, but {why}"


def _uses(variable: Node, code: Node, known: Declarations) -> list[Node]:
    named = code.find(f"Expr .*[ .>']{variable.name}[ ']")
    return [use for use in named if variable in known.named_in(use.line.encode())]


def _reached_from(
    op: Node, known: Declarations, methods: Sequence[Node], source: Expansion
) -> dict[Node, None]:
    reached, pending = {op: None}, [op]
    for code in pending:
        # A template does not say whose method it calls, and a virtual call may lead to any.
        words = set(re.findall(r"\w+", source.text[slice(*code.span)].decode(errors="replace")))
        named = " ".join(each.address for each in methods if each.name in words)
        for node in known.named_in(f"{code.text()} {named}".encode()):
            if "Context" in op.type and (node.kind == "FieldDecl" or " state '" in node.line):
                continue  # All ops share a state, which is made once, by whichever comes first.
            # What a variable's initialiser calls runs in each library alike, as that is loaded.
            pending += [node] * (node not in reached and node.kind != "VarDecl")
            reached[node] = None
    return reached


def _is_lasting(node: Node) -> bool:
    """Whether it is a variable that outlives a call, and is defined in this source."""
    flags = node.line.rpartition("'")[2]
    is_static = " static" in flags or (node.parent and node.parent.kind in _SCOPES)
    is_elsewhere = " extern" in flags and "init" not in flags
    if node.kind != "VarDecl" or not is_static or is_elsewhere or " tls" in flags:
        return False
    return not any(mark.line.endswith('"__shared__"') for mark in node.of_kind("AnnotateAttr"))
