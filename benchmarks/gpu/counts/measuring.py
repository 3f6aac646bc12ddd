"""Measures both sides of a row. Counting changes a process for good, so this runs in a child."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import jax

from benchmarks import harness
from benchmarks.gpu import by_hand
from benchmarks.gpu.cases import Case, Size, named
from benchmarks.gpu.counts import around, counter, machine_code
from benchmarks.gpu.counts.children import Failure, attempt
from benchmarks.gpu.counts.machine_code import Code
from ferrule._build.cache import Product
from ferrule._build.jobs import Job
from ferrule._native import cuda
from ferrule._simulator import observing

# One warp that looks for a failure after each of Ferrule's calls.
_VERDICT = "give_verdict"


@dataclass(frozen=True)
class Options:
    nvcc: bool
    check: bool


@dataclass(frozen=True)
class Side:
    launches: Sequence[counter.Tally]
    by_xla: int  # The sectors of XLA's own operations.
    findings: Sequence[str] | None = None  # None if nothing looked.
    code: Code | None = None

    @property
    def kernels(self) -> list[counter.Tally]:
        return [each for each in self.launches if each.kernel not in ("", _VERDICT)]

    @property
    def threads(self) -> int:
        return sum(each.threads for each in self.launches)

    @property
    def atomics(self) -> int:
        return sum(each.atomics for each in self.launches)

    @property
    def sectors(self) -> int:
        return self.by_xla + sum(each.sectors for each in self.launches)

    @property
    def uncached(self) -> int:
        return self.by_xla + sum(each.uncached for each in self.launches)

    def with_code(self, libraries: Sequence[Product]) -> "Side":
        names = [each.kernel for each in self.kernels]
        return replace(self, code=machine_code.read(libraries, names))


def both_sides(name: str, options: Options) -> tuple[Side | Failure, Side | Failure]:
    """Ferrule's, and the hand-written."""
    counter.start()
    return attempt(_ferrules, named(name), options), attempt(_hand_written, named(name), options)


def _hand_written(case: Case, options: Options) -> Side:
    side = simulate(case, case.by_hand(simulated=True), case.arguments(Size.COUNTED), options.check)
    return side.with_code([by_hand.build(machine_code.FLAGS)]) if options.nvcc else side


def _ferrules(case: Case, options: Options) -> Side:
    function, arguments = case.with_ferrule(simulated=True), case.arguments(Size.COUNTED)
    with _builds() as simulated:
        side = simulate(case, function, arguments, options.check)
    if not options.nvcc:
        return side
    with _builds() as real:
        jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
    if real.keys() != simulated.keys():
        raise AssertionError("nvcc and the simulator were given different source")
    return side.with_code(list(real.values()))


def simulate(
    case: Case, function: Callable[..., Any], arguments: Sequence[jax.Array], check: bool
) -> Side:
    """The first call is checked, and sets up the device. The second is counted.

    The findings are those that `ferrule.check` gets from the simulator. Its other trials, of many
    replays and further derivatives, take minutes at these sizes.
    """
    program = jax.jit(function).lower(*arguments).compile()
    results = []

    def call() -> Any:
        results.append(program(*arguments))
        return results[-1]

    observing.take_findings()
    if check:
        jax.block_until_ready(call())
    else:
        counter.count(call)
    seen = [each for each in observing.take_findings() if not each.is_hint]
    expected = jax.jit(case.with_jnp())(*arguments)
    harness.assert_close(results[0], expected, case.tolerance, "it differs from jax.numpy")
    findings = [f"{each.kind}: {each.seen}" for each in seen] if check else None
    side = Side(counter.count(call), around.sectors(program.as_text() or ""), findings)
    if side.uncached * counter.SECTOR_BYTES < case.least_bytes(arguments):
        raise AssertionError("the simulator saw fewer sectors than the work must move")
    return side


@contextlib.contextmanager
def _builds() -> Iterator[dict[str, Product]]:
    """The libraries that Ferrule builds meanwhile, by their source. nvcc's are for an H100."""
    built: dict[str, Product] = {}
    build = cuda.build_library

    def recording(job: Job, platform: str) -> Product:
        more = machine_code.FLAGS if platform == "cuda" else ()
        built[job.text] = build(replace(job, flags=(*job.flags, *more)), platform)
        return built[job.text]

    with mock.patch.object(cuda, "build_library", recording):
        yield built
