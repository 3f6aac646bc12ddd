"""Estimates whether lanes beat the plain loop. It reads the code alone, so that bits repeat."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ferrule._source.tokens import Token

_TRIPS = 8  # What a loop is taken to run.
_FEW_FUNCTIONS = 3  # With more, they overlap each other, and take long to compile.
_MUCH_SHARED = 0.3
_WORTHWHILE = 0.75
_BRIEF_CYCLES = 1000


class Work(enum.Enum):
    """Rough cycles for each invocation: in a loop that stayed scalar, and by lanes."""

    UNIFORM = (0.25, 0.03)
    ARITHMETIC = (0.75, 0.15)
    DIVISION = (4.0, 1.0)
    LONG_REMAINDER = (4.0, 8.0)
    FUNCTION = (15.0, 2.5)
    BY_LANE = (20.0, 40.0)  # Idle lanes pay too.
    BRANCH = (3.0, 0.3)
    RUN = (0.75, 0.2)
    GATHER = (1.5, 1.5)
    OWN_ROW = (0.75, 4.0)
    STAGING = (0, 0.4)
    CHAIN = (3.0, 0.1)  # The wait for the last step's result.
    SCATTER = (1.5, 4.0)


class Obstacle(enum.Enum):
    """What stops a compiler from vectorising the plain loop well. The first ones cost the most."""

    EXIT = "a loop exits on data"
    TRIPS = "a loop's length is known only at run time"
    LOOP = "it has a long loop"
    TEAM = "its Team's loops are short"
    ROWS = "each invocation has a short row"
    PERIODIC = "a loop takes sines or cosines"
    REQUIRE = "it has a `require`"
    INDEX = "an index is computed"
    GUARD = "costly work is under a condition"
    GATHER = "an index comes from data"


class RowAccess(NamedTuple):
    token: Token
    array: str
    indices: str
    writes: bool


@dataclass
class Cost:
    plain: float = 0
    lanes: float = 0
    obstacles: dict[Obstacle, Token] = field(default_factory=dict)
    own_rows: list[RowAccess] = field(default_factory=list)  # Those that may walk along a row.
    swept: set[str] = field(default_factory=set)  # Arrays of which each lane visits a whole row.
    carries: bool = False  # Whether a loop hands a value from step to step.
    chained: bool = False  # Whether a loop along a row waits for its last step.
    steps: float = 0  # Operations of any kind,
    shared: float = 0  # and those of them that are done once for the gang.
    veto: str = ""  # It counts unless another loop is chained.
    functions: int = 0  # The maths functions that it calls, each of which is inlined.
    worst: tuple[float, str] = (0, "")  # The access on which lanes lose the most.

    def diverge(self, since: float) -> None:
        """For a loop, begun when `lanes` was `since`, in which lanes wait for the slowest."""
        self.lanes += self.lanes - since

    def add(self, work: Work, level: int, token: Token) -> None:
        plain, lanes = (cycles * _TRIPS**level for cycles in work.value)
        self.plain += plain
        self.lanes += lanes
        self.steps += _TRIPS**level
        self.shared += _TRIPS**level * (work is Work.UNIFORM)
        self.functions += work is Work.FUNCTION
        if work in _LOSSES:
            self.worst = max(self.worst, (lanes, f"{_LOSSES[work]} at {token.place}"))

    def meet(self, obstacle: Obstacle, token: Token) -> None:
        self.obstacles.setdefault(obstacle, token)

    def include(self, callee: "Cost", level: int) -> None:
        weight = _TRIPS**level
        self.plain += callee.plain * weight
        self.lanes += callee.lanes * weight
        self.steps += callee.steps * weight
        self.shared += callee.shared * weight
        self.obstacles = callee.obstacles | self.obstacles
        self.own_rows += callee.own_rows
        self.swept |= callee.swept
        self.carries |= callee.carries
        self.chained |= callee.chained
        self.functions += callee.functions
        self.veto = self.veto or callee.veto
        self.worst = max(self.worst, (callee.worst[0] * weight, callee.worst[1]))

    def registers(self, large: bool) -> int:
        """For each value. Several keep the processor busy while each waits for its last result.

        More also share out what a loop does once for the gang, but they take longer to compile,
        and more of their lanes wait where the loop exits on data.
        """
        waits_long = 0 < self.functions <= _FEW_FUNCTIONS and Obstacle.GUARD not in self.obstacles
        in_step = Obstacle.EXIT not in self.obstacles or self.shared > _MUCH_SHARED * self.steps
        return 4 if waits_long or (large and in_step and not self.is_brief()) else 2

    def is_brief(self) -> bool:
        """Whether an invocation is sure to be short, as it has no loop that remains one."""
        loops = (Obstacle.EXIT, Obstacle.TRIPS, Obstacle.LOOP)
        return not any(loop in self.obstacles for loop in loops) and self.plain < _BRIEF_CYCLES

    def verdict(self, large: bool) -> tuple[bool, str]:
        """Whether to use lanes, and why. A small call is not worth a slower build for less."""
        if self.veto and not self.chained:
            return False, self.veto
        obstacle = next((o for o in Obstacle if o in self.obstacles), None)
        if obstacle is None:
            return False, "it is straight-line code once unrolled, which the compiler vectorises"
        if self.lanes > _WORTHWHILE * self.plain:
            return False, self.worst[1] or "it does too little work for each invocation"
        if not large and obstacle not in (Obstacle.EXIT, Obstacle.TRIPS):
            return False, "the call is small, and no loop's length depends on data"
        return True, f"{obstacle.value} at {self.obstacles[obstacle].place}"


_LOSSES = {
    Work.BY_LANE: "much of its work is a function that has no vector form",
    Work.LONG_REMAINDER: "much of its work is dividing 64-bit integers",
    Work.GATHER: "most of its work is reading scattered elements",
    Work.OWN_ROW: "most of its work is on each invocation's own row",
    Work.SCATTER: "most of its work is writing scattered elements",
}
