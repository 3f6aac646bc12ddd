"""What the pass knows of a function's values, and of which lanes are running."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ferrule._lanes.tree import Lambda, Local

L = "ferrule_lanes::"


class Spread(enum.IntEnum):
    """How a value differs between lanes. Only the step from `UNIFORM` bears on results."""

    UNIFORM = 0
    RAMP = 1  # It goes up by one from lane to lane.
    NEAR = 2  # It mostly does: a ramp that was clamped, wrapped or rounded.
    VARYING = 3


SHORT = 16  # Compilers unroll a loop of up to this many steps.


class Known(enum.IntEnum):
    """Whether the compiler knows a value, and if so whether it is at most `SHORT`."""

    NO = 0
    LARGE = 1
    SMALL = 2


class Shape(enum.Enum):
    NUMBER = "a number"
    ARRAY = "an array"
    VIEW = "a view"
    SUM = "a Sum"
    POINT = "an Index"
    LAMBDA = "a lambda"
    TEAM = "a Team"


Names = frozenset[str]
ROWS = "the Index"  # Among the `sweeps` of a value that changes from row to row of a grid.


@dataclass(frozen=True)
class Array:
    """The parameter behind a view."""

    name: str
    axes: tuple[Names, ...]  # The dim names in each axis that is not known to be short.
    staged: bool = False


@dataclass(frozen=True)
class Kind:
    """All that a helper's twin may assume about an argument."""

    spread: Spread = Spread.UNIFORM  # For a view, whether each lane has its own.
    shape: Shape = Shape.NUMBER
    rank: int = 0
    constant: Known = Known.NO  # For a view, of its size.
    memory: "Variable | None" = None  # Stands for the elements of a view that can be written to.
    array: Array | None = None
    sizes: Names = frozenset()  # The dims from whose lengths a number comes.
    sweeps: Names = frozenset()  # The dims along which it counts, in a loop.


@dataclass(eq=False)
class Variable:
    local: Local | None
    kind: Kind
    text: str = ""
    owner: object = None  # The twin that declares it.
    depth: int = 0  # The number of regions around its declaration.
    level: int = 0  # The most loops around a place where it gets a value.
    modified: bool = False
    started: Known = Known.NO  # Of its first value.
    borrowed: bool = False  # It is the caller's, which goes on with lanes that have left here.
    definition: Lambda | None = None
    # For a lambda, the lines of each form that its calls need, by name.
    forms: dict[str, list[str]] = field(default_factory=dict)


class Sure(NamedTuple):
    """Scalar tests, in C++, that a condition holds in every lane or in none. Both may fail."""

    always: str = "false"
    never: str = "false"


@dataclass(frozen=True)
class Value:
    text: str
    kind: Kind = Kind()
    variable: Variable | None = None  # Set if `text` names it, or an element of it.
    sure: Sure | None = None  # Set for a condition on where a ramp lies.

    @property
    def spread(self) -> Spread:
        return self.kind.spread


class Effect(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    PEEK = enum.auto()  # A read of an element that need not be this lane's own.
    ADD = enum.auto()  # Comes with the `WRITE` of `+=`.
    HAZARD = enum.auto()  # It may fault or fail, so it must not run when no lane asks for it.
    COSTLY = enum.auto()  # It is worth a test to skip it.


Event = tuple[Effect, Variable | None]


def touched(events: list[Event], *effects: Effect) -> set[Variable]:
    return {variable for effect, variable in events if variable and effect in effects}


class Ahead(NamedTuple):
    """The loads that run before their statement. A load branches, and so stands in the way of
    fusing the arithmetic around it and of seeing that another load is the same."""

    start: int  # The statement's first event.
    names: dict[str, str]  # By the text of each load.


@dataclass
class Exits:
    """The ways in which only some lanes leave a loop."""

    breaks: bool = False  # By its condition too.
    continues: bool = False
    end: int = 0
    sizes: Names = field(default=frozenset(), compare=False)  # Of its condition.
    # The variables whose values may differ between the lanes that are still in the loop.
    unlike: set[Variable] = field(default_factory=set, compare=False)
    has_table: bool = field(default=False, compare=False)
    moving: set[Variable] = field(default_factory=set, compare=False)  # Its body changes them.
    hoisted: list[str] = field(default_factory=list, compare=False)  # Lines that go before it.


class Literal(NamedTuple):
    """The last value that a variable was given, unless it is written after event `start`."""

    text: str
    start: int
    level: int


class Counter(NamedTuple):
    """A scalar for a variable that is the same in all lanes until they leave a loop."""

    name: str
    mask: str
    loop: Exits


@dataclass(frozen=True)
class Region:
    """A stretch of code with a mask of its own: a function, a varying branch, or a loop."""

    mask: str
    loop: Exits | None = None
    body_mask: str = ""  # For a loop, the lanes that have not reached a `continue`.

    @property
    def current(self) -> str:
        return self.body_mask or self.mask
