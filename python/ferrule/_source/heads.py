"""Finds the marked functions of a source, and what their declarations say, as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from ferrule._errors import CompileError
from ferrule._signature.model import python_name
from ferrule._simulator.tokens import CHARACTER, NUMBER, STRING
from ferrule._source import tree
from ferrule._source.expansion import MARKER, Expansion
from ferrule._source.tree import Node

_TOKEN = re.compile(rf"{STRING}\w*|{CHARACTER}|{NUMBER}|[\w$\x80-\xff]+|\+\+|--|.".encode())
_BODY = re.compile(rb"[^;{]*\{")
_FUNCTIONS = ("FunctionDecl", "FunctionTemplateDecl")
_TEMPLATE_PARAMS = ("TemplateTypeParmDecl", "NonTypeTemplateParmDecl", "TemplateTemplateParmDecl")


@dataclass(frozen=True)
class Written:
    name: str  # Empty if it has none.
    type: str  # Empty for a type parameter.
    default: str
    offset: int
    gap: int = 0  # As a head's, but before the declaration that has the default.
    rival: str = ""  # A name in the default that is declared anew after it.


@dataclass(frozen=True)
class Head:
    name: str
    marker: str  # Such as "KERNEL".
    scope: tuple[str, ...]
    returns: str
    template: tuple[Written, ...]
    params: tuple[Written, ...]
    offset: int  # Of its marker.
    starts: tuple[int, ...]  # Of each declaration, and of each marker.
    gap: int  # Where another declaration could go, and see the names that this one does.
    doubts: bool = False  # Clang met a constant that only g++ folds, and may have made one up.


def heads_in(source: Expansion) -> list[Head]:
    """Raises `CompileError`."""
    found, log = tree.read(
        source.job, source.one_line(), lambda root: msgspec.to_builtins(_heads(root, source))
    )
    doubts = bool(re.search(r"error: .*\bconstant\b", log))
    return [replace(head, doubts=doubts) for head in msgspec.convert(found, list[Head])]


def _heads(root: Node, source: Expansion) -> list[Head]:
    text = source.code()
    marks = {node.span[0]: node for node in root.find('-AnnotateAttr .*(?<!Inherited) "FERRULE_')}
    ops: dict[str, Head] = {}
    for marker in MARKER.finditer(text):
        where, macro = source.where(marker.start()), f"FERRULE_{marker[1].decode()}"
        function = marks[marker.start()].parent if marker.start() in marks else None
        if function is None or function.kind != "FunctionDecl" or _is_member(function):
            raise CompileError(
                f"{where}: expected a named function after {macro}, as in `{macro} void name("
                "In<float> x, Out<float> y) { ... }`; an op must be a free function, so move it "
                "out of any class or function, or mark a helper with FERRULE_INLINE"
            )
        try:
            head = _head(root, function, text, marker)
        except ValueError as error:
            raise CompileError(f"{where}: {function.name}: {error}") from None
        first = ops.setdefault(python_name(head.name), head)
        if (first.scope, first.name, first.marker) != (head.scope, head.name, head.marker):
            raise CompileError(
                f"{where}: two ops are named {python_name(head.name)}: this one and the one at "
                f"{source.where(first.offset)}; Python sees no namespaces, so rename one"
            )
    return list(ops.values())


def _is_member(function: Node) -> bool:
    return any("Record" in node.kind for node in function.above())


def _scope(root: Node, node: Node) -> tuple[str, ...]:
    """Of what is defined outside its namespace too."""
    if parent := re.match(r"\S+ \S+ parent (\S+)", node.line):
        node = (root.declaration(parent[1]) or root).children[0]
    spaces = (each.words for each in node.above() if each.kind == "NamespaceDecl")
    names = (w[0] for words in spaces if (w := [x for x in words if x not in ("used", "inline")]))
    return tuple(names)[::-1]


def _namesakes(root: Node, function: Node) -> Iterator[Node]:
    """The user's declarations of its name, each as the outermost node."""
    for node in root.find(rf"-Function(?:Template)?Decl .* {re.escape(function.name)}(?:\n| ')"):
        is_outermost = node.parent and node.parent.kind != "FunctionTemplateDecl"
        if is_outermost and not _is_member(node) and _scope(root, node) == _scope(root, function):
            yield node


def _head(root: Node, function: Node, text: bytes, marker: re.Match[bytes]) -> Head:
    chain = _declarations_of(function, list(_namesakes(root, function)))
    functions = [(node.of_kind("FunctionDecl") or [node])[0] for node in chain]
    defined = [
        i
        for i, each in enumerate(functions)
        if each.of_kind("CompoundStmt") or _BODY.match(text, each.span[1])
    ]
    if not defined:
        raise ValueError("declared, but not defined in this source")
    # Only inside its namespace do the names in a declaration mean the same beside it.
    main = 0 if " parent 0x" in functions[defined[0]].line else defined[0]
    if "invalid" in functions[main].words[:-1]:
        raise ValueError("Clang cannot read its declaration; simplify it")
    if "..." in re.sub('".*?"', "", functions[main].type):
        raise ValueError("an op cannot be variadic; list each parameter")

    def merged(lists: Sequence[Sequence[Node]], named: int) -> Iterator[Written]:
        for row in zip(*([_written(node, text) for node in each] for each in lists), strict=True):
            name, default = row[named].name or row[0].name, row[-1].default
            node = next((n for n, p in zip(chain, row, strict=True) if p.default), chain[main])
            rival = _rival(root, node, default)
            yield replace(row[main], name=name, default=default, gap=_gap(text, node), rival=rival)

    template = tuple(merged([node.of_kind(*_TEMPLATE_PARAMS) for node in chain], main))
    params = tuple(merged([node.of_kind("ParmVarDecl") for node in functions], defined[0]))
    spelled = functions[main].type
    is_trailing = spelled.startswith("auto (") and ") -> " in spelled.replace(" noexcept", "")
    return Head(
        function.name,
        marker[1].decode(),
        _scope(root, function),
        spelled.rpartition(" -> ")[2] if is_trailing else _before_parameters(spelled),
        template,
        params,
        marker.start(),
        (*(node.span[0] for node in chain), marker.start()),
        _gap(text, chain[main]),
    )


def _gap(text: bytes, node: Node) -> int:
    return max(text.rfind(end, 0, node.span[0]) for end in b";{}") + 1


def _rival(root: Node, function: Node, default: str) -> str:
    names, scope = re.findall(r"(?<![\w.:\"])(?:::)?[^\W\d][\w:]*", default), _scope(root, function)
    meant = {"::".join((*scope[:i], n)).lstrip(":") for n in names for i in range(len(scope) + 1)}
    # The line of a redeclaration has more after its address.
    pattern = rf"Decl \w+ <.*[ :]({'|'.join(n.rpartition(':')[2] for n in names)})(?: '| def|\n)"
    for found in replace(root, start=function.end - 1).matches(pattern) if names else ():
        node = root.at(found.start())
        is_free = next(node.above()).kind in (*tree.SCOPES, "EnumDecl")
        if is_free and (name := "::".join((*_scope(root, node), found[1].decode()))) in meant:
            return name
    return ""


def _before_parameters(spelled: str) -> str:
    heads = (spelled[: each.start()] for each in re.finditer(r"(?<!decltype)\(", spelled))
    return next((head.strip() for head in heads if head.count("<") == head.count(">")), spelled)


def _declarations_of(function: Node, namesakes: Sequence[Node]) -> list[Node]:
    """In order. Another function may have its name, but no other op."""
    first: dict[str, str] = {}
    for node in namesakes:
        previous = re.search(r" prev (\S+)", node.line)
        first[node.address] = first.get(previous[1], previous[1]) if previous else node.address
    own = function if function.address in first else function.parent
    assert own
    chain = [node for node in namesakes if first[node.address] == first[own.address]]
    for other in namesakes:
        if other not in chain and any(other.matches('"FERRULE_')):
            raise ValueError(
                "differs from another function of that name, but an op cannot be overloaded; "
                "rename one, make the declarations agree, or write one template"
            )
    return chain


def _written(node: Node, text: bytes) -> Written:
    if node.kind == "TemplateTemplateParmDecl":
        raise ValueError("a template is not a parameter that an op can take")
    name, default = node.name, ""
    if node.kind != "ParmVarDecl":
        name = re.sub(r".* index \d+ ?", "", node.line)
    values = [each for each in node.children if not each.kind.endswith(("Attr", "Comment"))]
    values = [each for each in values if each.kind != "ConceptSpecializationExpr"]
    if values and node.kind == "TemplateTypeParmDecl":
        default = values[-1].type
    elif values:
        first, last = values[-1].span
        end = _TOKEN.match(text, last)
        default = text[first : end.end() if end else last].decode(errors="replace")
        default = (default if 'R"' in default else default.replace("\n", " ")).lstrip("= ")
    return Written(name, "" if node.kind[8:16] == "TypeParm" else node.type, default, node.span[0])
