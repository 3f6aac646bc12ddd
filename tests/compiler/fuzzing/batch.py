"""A batch: one op that holds many random bodies, and how it is built and called.

The compiler decides some things for a whole op, such as whether results are read back. So each
batch takes only some of the features, and a rare one does not hide the paths of the others.
"""

import platform
import random
from dataclasses import dataclass, replace

TABLE = 32
# An axis this long makes a call large, so that it gets a build for its own shapes.
LONG_TABLE = 1 << 17

# Seeds from this one on give large calls for CUDA, whose mapping few others reach.
FIRST_FOR_CUDA = 1_000_000

FEATURES = {
    "vectors": 0.4,
    "arrays": 0.5,
    "pointers": 0.4,
    "records": 0.4,
    "integers": 0.5,
    "jumps": 0.7,
    "calls": 0.4,
    "maths": 0.5,
    "overwriting": 0.5,
    "reading back": 0.5,
    "in place": 0.4,
    "sums": 0.5,
    "scratch": 0.3,
}
FIRST_ORDER = ("forward", "reverse")
SECOND_ORDER = ("forward of forward", "forward of reverse", "reverse of reverse")


@dataclass(frozen=True)
class Array:
    role: str
    element: str
    dims: tuple[str, ...]
    name: str

    @property
    def is_real(self):
        return self.element in ("T", "U")

    @property
    def is_argument(self):
        return self.role in ("In", "InOut")

    @property
    def is_result(self):
        return self.role in ("Out", "InOut", "Sum")

    def __str__(self):
        dims = f', "{",".join(self.dims)}"' if self.dims else ""
        return f"{self.role}<{self.element}{dims}> {self.name}"


@dataclass(frozen=True)
class Batch:
    seed: int
    features: frozenset[str]
    grid: tuple[str, ...]
    has_team: bool
    floats: dict[str, str]  # T and U are those of arrays, and F and D those of casts.
    sizes: dict[str, int]
    members: int
    is_static: bool  # The body is chosen by a static value, and not by an argument.
    is_brief: bool  # Its bodies have a few lines, and so are cheap enough to try many.
    mode: str
    lanes: str
    simulated: bool
    flags: tuple[str, ...]

    @property
    def row(self):
        """The length of the part of `y` and `state` that an invocation owns."""
        return "3" if "n" in self.grid else "n"

    @property
    def bodies(self):
        """Optimising takes several times as long for each."""
        if self.seed >= FIRST_FOR_CUDA:  # The mapping is chosen for a whole op.
            return range(1 + self.seed % 3)
        return range((40 if "-O0" in self.flags else 5) * (3 if self.is_brief else 1))

    @property
    def is_large(self):
        return self.sizes["p"] == LONG_TABLE

    @property
    def arrays(self):
        own, row = self.grid, (*self.grid, self.row)
        groups = {
            None: [
                Array("In", "T", ("n",), "x"),
                Array("In", "T", ("r", "n"), "m"),
                Array("In", "T", ("n", "3"), "v"),
                Array("In", "U", ("4",), "w"),
                Array("In", "T", (), "a"),
                Array("In", "int32_t", ("n",), "keys"),
                Array("In", "int32_t", (), "k"),
                Array("In", "int32_t", ("p",), "table"),
                Array("Out", "T", row, "y"),
                Array("Out", "U", own, "z"),
                Array("Out", "uint32_t", own, "hash"),
            ],
            "in place": [Array("InOut", "T", row, "state"), Array("InOut", "T", own, "level")],
            "sums": [
                Array("Sum", "T", ("n",), "bins"),
                Array("Sum", "T", (), "total"),
                Array("Sum", "int32_t", ("4",), "counts"),
            ],
            "scratch": [Array("Scratch", "T", (self.row,), "work")],
        }
        taken = (group for name, group in groups.items() if name in (None, *self.features))
        return [array for group in taken for array in group]

    def shape(self, array):
        return tuple(self.sizes.get(dim) or int(dim) for dim in array.dims)


def draw(seed):
    chance = random.Random(f"batch {seed}")

    def weighted(*pairs):
        return chance.choices(*zip(*pairs, strict=True))[0]

    has_team, simulated = chance.random() < 0.27, chance.random() < 0.15
    grid = weighted(((), 4), (("r",), 1), (("n",), 2 * (not has_team)), (("r", "n"), 1.5))
    floats = weighted(("fffd", 5), ("ffff", 1), ("fdfd", 1), ("dffd", 1), ("dddd", 1))
    names = {"f": "float", "d": "double"}
    is_along_n = has_team != ("n" in grid)
    lengths = (5, 16, 19, 37) if is_along_n else (1, 2, 3, 4, 5, 5, 7)
    machines = ("", "", "haswell", "x86-64") if platform.machine() == "x86_64" else ("",)
    machine = chance.choice(machines)
    flags = [weighted(("-O0", 22), ("-O1", 1), ("-O2", 1))]
    flags += [f"-march={machine}"] * bool(machine)
    flags += ["-ffp-contract=off"] * (chance.random() < 0.3)
    batch = Batch(
        seed=seed,
        features=frozenset(name for name, share in FEATURES.items() if chance.random() < share),
        grid=grid,
        has_team=has_team,
        floats={alias: names[letter] for alias, letter in zip("TUFD", floats, strict=True)},
        sizes={
            "n": chance.choice(lengths),
            "r": chance.choice((1, 2, 3)),
            "p": LONG_TABLE if chance.random() < 0.4 else TABLE,
        },
        members=chance.choice((1, 2, 3) if grid or has_team else (3, 16, 21, 37, 67)),
        is_static=not grid and not has_team and chance.random() < 0.7,
        mode=weighted(("forward", 2), ("reverse", 6), *((mode, 0.7) for mode in SECOND_ORDER)),
        lanes=weighted(("always", 4), ("1", 4), ("0", 2)),
        simulated=simulated,
        flags=tuple(flags),
        is_brief=chance.random() < 0.6,
    )
    if seed < FIRST_FOR_CUDA:
        return batch
    sizes = {**batch.sizes, "n": chance.choice((8, 9, 12, 16, 20, 37, 64)), "p": LONG_TABLE}
    return replace(batch, simulated=True, sizes=sizes, lanes="always", is_brief=True)
