"""Refuses a kernel or a template that shares a changing variable with other code.

Each of its builds is a library of its own, with its own copy of the source's variables.
"""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._source import expansion, tree
from ferrule._source.changes import Declarations, Flow
from ferrule._source.expansion import Expansion
from ferrule._source.tree import Node
from ferrule._source.unit import Unit

_FUNCTIONS = ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl")
_LENDS = re.compile(r"(?!const )[^(]*[&*]\(")  # The type of a function whose result can be changed.
_COUNTS = re.compile(r" '(\+\+|--|[-+*/]=)'|[.>](fetch_\w+|push_back) ")
_LOCK = re.compile(r"(mutex(_t)?|once_flag)$")
# These libraries keep only constants, allocators, caches and tunings.
_OF_TOOLS = re.compile(r"/include/(c\+\+|(cccl/)?(cub|thrust))/|/libcxx/include/|/Eigen/src/")


class _Op(NamedTuple):
    name: str
    kind: str  # Such as "effect template".
    node: Node
    reached: dict[Node, None]


def check(unit: Unit, linked: Container[str] = (), instances: Mapping[str, str] = {}) -> None:
    """`linked` has the headers and externs of linked code. The error has a line for each conflict.

    With `instances`, one template's by name and in C++, it compares only those.
    """
    uses = "".join(f"auto ferrule_instance{i} = &{e};" for i, e in enumerate(instances.values()))
    for side in (side for each in expansion.passes(unit) for side in each):
        find = partial(_find, side, list(instances))
        found, _ = tree.read(side.job, side.one_line() + uses.encode(), find, bodies=True)
        if conflicts := [message for way, message in found if not way or way in linked]:
            raise CompileError("\n".join(dict.fromkeys(conflicts)))


def _find(source: Expansion, instances: Sequence[str], root: Node) -> Iterator[tuple[str, str]]:
    """Each message, after any header or name that linked code must have for it to hold."""
    known = Declarations(root)
    ops = list(_ops(source, instances, known))
    variables = {node for op in ops for node in op.reached if _is_lasting(node)}
    for variable in sorted(variables, key=lambda node: node.start):
        users = [op for op in ops if variable in op.reached]
        apart = next((op for op in users if op.kind == "kernel"), None)
        apart = apart or next((op for op in users if "template" in op.kind), None)
        file, place = source.place(variable.span[0])[0], source.where(variable.span[0])
        if not apart or file.startswith(str(include_dir())) or _OF_TOOLS.search(file):
            continue
        owner = next((each for each in variable.above() if each.kind.endswith(_FUNCTIONS)), None)
        is_open = not variable.type.startswith("const ") and " constexpr" not in variable.line
        has_linkage = " inline" in variable.line or " static" not in variable.line
        is_open &= bool(_LENDS.match(owner.type)) if owner else has_linkage
        why = f"{apart.name} is built apart and would have its own copy; pass the value as an "
        why += "argument, define the variable in a file with no ops, or declare it const, or "
        why += "thread_local if it is only a cache"
        if is_open:
            way = file if owner or " inline" in variable.line else variable.name
            yield (
                way,
                f"{place}: linked code may change {variable.name}, but the {apart.kind} {why}",
            )
        other = next((op for op in users if op.kind != "kernel" and op.name != apart.name), None)
        if not other or re.fullmatch("const [^*]*", variable.plain_type):
            continue
        # A header's function may keep one to itself, and so may helpers that all these ops call.
        is_private = owner and not is_open and file != source.place(apart.node.span[0])[0]
        is_template = "template" in apart.kind
        if (is_private or is_template) and _LOCK.search(variable.type):
            continue
        if instances and _is_generic(variable):
            continue
        codes = (code for op in users for code in op.reached if _is_code(code))
        uses = {code: found for code in codes if (found := _uses(variable, code, known))}
        changes = [use for each in uses.values() for use in filter(Flow(known).changes, each)]
        is_common = all(c in op.reached and not _LENDS.match(c.type) for c in uses for op in users)
        if instances or is_private or (is_template and is_common):
            # Only an effect may depend on earlier calls. A cache neither counts nor takes values.
            effects = {op.name for op in users if op.kind.startswith(("effect", "object"))}
            is_own = source.is_own(variable)
            if len(effects) < (1 if is_own else 2):
                continue
            if not is_own or (len(effects) == 1 and not (owner and owner.of_kind("ParmVarDecl"))):
                changes = list(filter(_counts, changes))
        if changes:
            both = f"the {apart.kind} {apart.name} and the {other.kind} {other.name} both use"
            change = source.where(changes[0].span[0])
            yield "", f"{place}: {both} {variable.name}, which {change} may change, but {why}"


def _ops(source: Expansion, instances: Sequence[str], known: Declarations) -> Iterator[_Op]:
    names = "|".join(set(re.findall(r"\b(?:struct|class) (\w+)", source.own))) or "$^"
    classes = known.root.find(rf"-CXXRecordDecl .* (struct|class) ({names}) definition")
    # A functor is called without a name, so its class's stands for that.
    methods = [
        (each.name if method.name == "operator()" else method.name, method)
        for each in classes
        for method in each.find("-CXXMethodDecl ")
    ]
    for name, use in zip(instances, known.root.find("-VarDecl .* ferrule_instance"), strict=False):
        for op in known.named_in(use.text().encode()):
            if op.kind == "FunctionDecl":
                yield _Op(name, "effect template", op, _reached_from(op, known, methods, source))
    for mark in () if instances else known.root.find('-AnnotateAttr .* "FERRULE_'):
        op, scope, *_ = mark.above()
        kind = mark.line.rpartition("_")[2].rstrip('"').lower()
        kind += " template" * (kind != "kernel" and scope.kind == "FunctionTemplateDecl")
        yield _Op(op.name, kind, op, _reached_from(op, known, methods, source))


def _is_generic(variable: Node) -> bool:
    """Whether it is of a template itself, and not of one of its instances."""
    around = [variable, *variable.above()]
    is_in_instance = any(re.search("_instantiation|Specialization", each.line) for each in around)
    return not is_in_instance and any(each.kind.endswith("TemplateDecl") for each in around)


def _counts(change: Node) -> bool:
    """Whether this use steps the variable, or a field of it, from its last value."""
    step = next(e for e in change.above() if _COUNTS.search(e.line) or e.kind != "MemberExpr")
    return bool(_COUNTS.search(step.line))


def _is_code(node: Node) -> bool:
    return not node.kind.startswith("Var") or "(lambda at" in node.plain_type


def _uses(variable: Node, code: Node, known: Declarations) -> list[Node]:
    named = code.find(f"Expr .*[ .>']{variable.name}[ ']")
    return [use for use in named if variable in known.named_in(use.line.encode())]


def _reached_from(
    op: Node, known: Declarations, methods: Sequence[tuple[str, Node]], source: Expansion
) -> dict[Node, None]:
    reached, pending = {op: None}, [op]
    for code in pending:
        # A template does not say whose method it calls, and a virtual call may lead to any.
        words = set(re.findall(r"\w+", source.text[slice(*code.span)].decode(errors="replace")))
        # The first line of an instance names its template, which has to do if there is no body.
        text = code.text().partition("\n")[2] if code.of_kind("CompoundStmt") else code.text()
        types = re.findall(r"Expr .*? '(?:const |struct |class |\w+::)*(\w+)", text)
        words.update(types)
        named = " ".join(each.address for name, each in methods if name in words)
        for node in known.named_in(f"{text} {named}".encode()):
            if "Context" in op.type and (node.kind == "FieldDecl" or " state '" in node.line):
                continue  # All ops share a state, which is made once, by whichever comes first.
            # What a variable's initialiser calls runs in each library alike, as that is loaded.
            pending += [node] * (node not in reached and _is_code(node))
            reached[node] = None
    return reached


def _is_lasting(node: Node) -> bool:
    """Whether it is a variable that outlives a call, and is defined in this source."""
    flags = node.line.rpartition("'")[2]
    is_static = " static" in flags or next(node.above()).kind in (*tree.SCOPES, "VarTemplateDecl")
    is_elsewhere = " extern" in flags and "init" not in flags
    if node.kind[:3] != "Var" or not is_static or is_elsewhere or " tls" in flags:
        return False
    return not any(mark.line.endswith('"__shared__"') for mark in node.of_kind("AnnotateAttr"))
