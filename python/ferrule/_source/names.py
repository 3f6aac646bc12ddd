"""Namespaces and what they declare, with C++'s rules for looking a name up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ferrule._source.tokens import Tokens


@dataclass(eq=False)
class Namespace:
    name: str = ""  # Empty for the global namespace and for anonymous ones.
    parent: "Namespace | None" = None
    inline: bool = False
    # Each with the position from which it is visible.
    members: dict[str, tuple[int, "Entity"]] = field(default_factory=dict)
    directives: list[tuple[int, "Namespace"]] = field(default_factory=list)

    def chain(self) -> list["Namespace"]:
        """This namespace and those around it, innermost first."""
        chain = [self]
        while chain[-1].parent:
            chain.append(chain[-1].parent)
        return chain

    def path(self) -> tuple[str, ...]:
        """The names that qualify what it declares, outermost first."""
        return tuple(namespace.name for namespace in reversed(self.chain()) if namespace.name)

    def child(self, name: str, position: int, inline: bool = False) -> "Namespace":
        found = self.members.get(name, (0, None))[1]
        if not isinstance(found, Namespace):
            found = Namespace(name, self, inline)
            self.members[name] = (position, found)
            if inline or not name:
                self.directives.append((position, found))
        return found

    def declare(self, name: str, position: int, entity: "Entity") -> None:
        self.members.setdefault(name, (position, entity))


@dataclass(frozen=True)
class Place:
    """A point in the source, which sees only what was declared before it."""

    namespace: Namespace
    position: int


@dataclass(frozen=True)
class Alias:
    target: Tokens
    place: Place
    # For an alias template, each parameter's name and default.
    parameters: tuple[tuple[str, Tokens], ...] = ()


@dataclass(frozen=True)
class Opaque:
    """Something that only the compiler can tell more of. It still hides outer names."""

    concept: bool = False


# A string is a name of Ferrule's or of the standard library's: a dtype, or such as `In` and `Team`.
Entity: TypeAlias = Namespace | str | Alias | Opaque

_INTEGERS = {f"{u}int{bits}_t": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_SIZES = {"size_t": "uint64", "ptrdiff_t": "int64", "intptr_t": "int64", "uintptr_t": "uint64"}
_FERRULE = ("In", "Out", "InOut", "Sum", "Scratch", "Index", "Team", "Context", "Complex")
_CONCEPTS = ("floating_point", "integral", "signed_integral", "unsigned_integral")


def global_namespace() -> Namespace:
    root = Namespace()
    std, ferrule = root.child("std", -1), root.child("ferrule", -1)
    for namespace, names in (
        (root, _INTEGERS | _SIZES),
        (std, _INTEGERS | _SIZES | {"string_view": "str"}),
        (ferrule, _INTEGERS | {"half": "float16", "bfloat16": "bfloat16"}),
        (ferrule, {name: name for name in _FERRULE}),
    ):
        for name, meaning in names.items():
            namespace.declare(name, -1, meaning)
    for name in _CONCEPTS:
        std.declare(name, -1, Opaque(concept=True))
    return root


def look_up(path: Sequence[str], place: Place) -> Entity | None:
    """What `a::b::c` names, if it is known here. A leading `::` is an empty first part."""
    found = _unqualified(path[0], place) if path[0] else place.namespace.chain()[-1]
    for name in path[1:]:
        if not isinstance(found, Namespace):
            return None
        found = _first(_nominated(found, place.position), name, place.position)
    return found


def _unqualified(name: str, place: Place) -> Entity | None:
    used: list[Namespace] = []
    for namespace in place.namespace.chain():
        used += _nominated(namespace, place.position)
        # A using-directive shows its names in the nearest namespace that holds both ends.
        visible = (other for other in (namespace, *used) if namespace in other.chain())
        if found := _first(visible, name, place.position):
            return found
    return None


def _nominated(namespace: Namespace, position: int) -> Iterator[Namespace]:
    reached = [namespace]
    for current in reached:
        yield current
        for since, other in current.directives:
            if since < position and other not in reached:
                reached.append(other)


def _first(namespaces: Iterator[Namespace], name: str, position: int) -> Entity | None:
    entries = (namespace.members[name] for namespace in namespaces if name in namespace.members)
    return next((entity for since, entity in entries if since < position), None)


def read_path(words: Sequence[str]) -> list[str] | None:
    """The parts of a qualified name, or `None` if `words` are anything else."""
    parts = ["", *words] if words and words[0] == "::" else list(words)
    names, separators = parts[::2], parts[1::2]
    sound = len(parts) % 2 and set(separators) <= {"::"} and names[-1]
    return names if sound and all(name.isidentifier() for name in names if name) else None
