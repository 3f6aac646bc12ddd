"""Measures one side of a row. Counting changes a process for good, so these run in children."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import jax

import ferrule
from benchmarks import harness
from benchmarks.gpu import by_hand
from benchmarks.gpu.cases import Case, Size, named
from benchmarks.gpu.counts import around, counter, machine_code
from benchmarks.gpu.counts.children import Failure, attempt
from benchmarks.gpu.counts.machine_code import Code
from ferrule._build.cache import Product
from ferrule._build.jobs import Job
from ferrule._native import cuda

# One warp that looks for a failure after each of Ferrule's calls.
_VERDICT = "give_verdict"
_CHECK_SECONDS = 120


@dataclass(frozen=True)
class Side:
    launches: Sequence[counter.Tally]
    by_xla: int  # The sectors of XLA's own operations.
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


def both_sides(name: str, nvcc: bool) -> tuple[Side | Failure, Side | Failure]:
    """Ferrule's, and the hand-written."""
    counter.start()
    return attempt(_ferrules, named(name), nvcc), attempt(_hand_written, named(name), nvcc)


def findings(name: str) -> str:
    """What `ferrule.check` says of Ferrule's side, or nothing if it is content."""
    case = named(name)
    function, arguments = case.with_ferrule(simulated=True), case.arguments(Size.COUNTED)
    report = ferrule.check(function, *arguments, timeout=_CHECK_SECONDS)
    return "" if report.ok else str(report)


def _hand_written(case: Case, nvcc: bool) -> Side:
    side = _count(case, case.by_hand(simulated=True), case.arguments(Size.COUNTED))
    return side.with_code([by_hand.build(machine_code.FLAGS)]) if nvcc else side


def _ferrules(case: Case, nvcc: bool) -> Side:
    function, arguments = case.with_ferrule(simulated=True), case.arguments(Size.COUNTED)
    with _builds() as simulated:
        side = _count(case, function, arguments)
    if not nvcc:
        return side
    with _builds() as real:
        jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
    if real.keys() != simulated.keys():
        raise AssertionError("nvcc and the simulator were given different source")
    return side.with_code(list(real.values()))


def _count(case: Case, function: Callable[..., Any], arguments: Sequence[jax.Array]) -> Side:
    program = jax.jit(function).lower(*arguments).compile()
    expected = jax.jit(case.with_jnp())(*arguments)
    harness.assert_close(program(*arguments), expected, case.tolerance, "it differs from jax.numpy")
    return Side(counter.count(lambda: program(*arguments)), around.sectors(program.as_text() or ""))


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
