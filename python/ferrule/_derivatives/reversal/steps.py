"""A kernel as simple steps, with its helpers and lambdas inlined and no jumps.

Types are left to the C++ compiler. What is `active` here may be a `T`, and all else is surely not,
or does not depend on an argument.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ferrule._signature.model import Role

AD = "ferrule_ad"  # The namespace of ferrule/autodiff/reversal/.
# The formulas of `team.min` and `team.max`, which share a derivative equally among all their ties.
TEAM_CHOICE = {
    larger: f"{AD}::TeamChoice<{int(larger)}>()({{0}}, {{1}})" for larger in (False, True)
}

CAST = "static_cast<{type}>({0})"
# The formulas whose reverse needs no value, each with the function that passes on to each operand.
LINEAR = {
    CAST: ("add",),
    "{0}": ("add",),
    "(+{0})": ("add",),
    "(-{0})": ("subtract",),
    "({0} + {1})": ("add", "add"),
    "({0} - {1})": ("add", "subtract"),
}


@dataclass(frozen=True)
class Variable:
    name: str
    active: bool = False
    mutable: bool = False

    @property
    def type(self) -> str:
        return f"{self.name}_t"

    @property
    def adjoint(self) -> str:
        return f"{self.name}_a"


@dataclass(frozen=True)
class Array:
    name: str
    role: Role
    shape: tuple[int | None, ...]  # None for a length that the build does not know.
    active: bool
    local: str = ""  # For one that the kernel declares, the type of its elements.


Storage: TypeAlias = Variable | Array


@dataclass(frozen=True)
class Value:
    """An expression with no effect."""

    text: str
    reads: frozenset[Storage] = frozenset()
    source: Variable | None = None  # What takes its adjoint: it is that variable, and active.
    from_data: bool = False  # As an index, it may be out of range in a kernel that is right.
    integer: bool = False
    constant: int | None = None
    slopes: frozenset[tuple[Variable, int]] = frozenset()  # See `integers`.
    kinks: frozenset["Value"] = frozenset()

    def slope(self, counter: Variable) -> int | None:
        """Where it has kinks, this is a guess."""
        return dict(self.slopes).get(counter) if counter in self.reads else 0


def combined(formula: str, operands: Sequence[Value]) -> Value:
    """A value that has no derivative."""
    text = formula.format(*(operand.text for operand in operands))
    return Value(text, reads_of(operands), None, any(operand.from_data for operand in operands))


def value_of(variable: Variable) -> Value:
    return Value(variable.name, frozenset({variable}), variable if variable.active else None, True)


@dataclass(frozen=True)
class Element:
    array: Array
    index: tuple[Value, ...]

    @property
    def text(self) -> str:
        return ", ".join(part.text for part in self.index)

    @property
    def reads(self) -> frozenset[Storage]:
        return reads_of(self.index)

    def is_apart_from(self, other: "Element") -> bool:
        pairs = ((a.constant, b.constant) for a, b in zip(self.index, other.index, strict=True))
        return any(a is not None and b is not None and a != b for a, b in pairs)


@dataclass(frozen=True)
class Define:
    """`formula` has `{0}`, `{1}` and so on for the operands, and `{type}` for the result's."""

    variable: Variable
    formula: str
    operands: tuple[Value, ...]
    larger: bool | None = None  # Set if it picks the larger or the smaller of two operands.


@dataclass(frozen=True)
class Allocate:
    array: Array


@dataclass(frozen=True)
class Load:
    variable: Variable
    element: Element
    early: bool = False  # It comes before the test that its index is in range.


@dataclass(frozen=True)
class Write:
    target: Variable | Element
    operator: str  # Empty, `+` or `-`.
    value: Value


@dataclass(frozen=True)
class Guard:
    """A call that may fail, and so protects the steps after it."""

    call: Value


@dataclass(frozen=True)
class If:
    condition: Value
    yes: "Steps"
    no: "Steps" = ()


@dataclass(frozen=True)
class For:
    counter: Variable
    begin: Value
    end: Value
    body: "Steps"
    team_sum: Variable | None = None  # For a `team.sum`, what each iteration adds to once.

    @property
    def count(self) -> int | None:
        begin, end = self.begin.constant, self.end.constant
        return None if begin is None or end is None else end - begin


@dataclass(frozen=True)
class While:
    condition: Value
    body: "Steps"


Step: TypeAlias = Define | Allocate | Load | Write | Guard | If | For | While
Steps: TypeAlias = tuple[Step, ...]


def reads_of(values: Iterable[Value]) -> frozenset[Storage]:
    return frozenset(storage for value in values for storage in value.reads)


def blocks(step: Step) -> tuple[Steps, ...]:
    if isinstance(step, If):
        return step.yes, step.no
    return (step.body,) if isinstance(step, For | While) else ()


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in blocks(step):
            yield from walk(block)


def element_of(step: Step) -> Element | None:
    if isinstance(step, Load):
        return step.element
    return step.target if isinstance(step, Write) and isinstance(step.target, Element) else None


def storage_of(write: Write) -> Storage:
    return write.target.array if isinstance(write.target, Element) else write.target


def values_in(step: Step) -> tuple[Value, ...]:
    match step:
        case Define():
            return step.operands
        case Load():
            return step.element.index
        case Write():
            return (step.value, *(step.target.index if isinstance(step.target, Element) else ()))
        case Allocate():
            return ()
        case Guard():
            return (step.call,)
        case For():
            return step.begin, step.end
    return (step.condition,)


def declared(steps: Iterable[Step]) -> set[Storage]:
    found: set[Storage] = set()
    for step in walk(steps):
        match step:
            case Define(variable=each) | Load(variable=each) | For(counter=each):
                found.add(each)
            case Allocate():
                found.add(step.array)
    return found


def read(steps: Steps) -> set[Storage]:
    """What `steps` read from outside. Adding to something does not count."""
    found = set(reads_of(value for step in walk(steps) for value in values_in(step)))
    found |= {step.element.array for step in walk(steps) if isinstance(step, Load)}
    return found - declared(steps)


def written(steps: Steps) -> set[Storage]:
    return {storage_of(step) for step in walk(steps) if isinstance(step, Write)} - declared(steps)
