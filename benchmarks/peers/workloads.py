"""The problems' data. Every contender gets the same arrays, in the same layout."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from .problems import Problem, Shape, aligned

IMAGE_SIDE = 256  # Of sphere_trace.
GRID_SIDE = 256  # Of deposit.
PATHS = 2048  # Of monte_carlo, for each option.

Data = tuple[list[np.ndarray], Shape]
Maker = Callable[[Generator], Data]

PROBLEMS: dict[str, Callable[[], Problem]] = {}


def problem(family: str, wrt: tuple[int, ...], tolerance: float = 1e-4) -> Callable[[Maker], Maker]:
    """Registers a function from a random generator to (arguments, shape of the result)."""

    def register(make: Maker) -> Maker:
        def build() -> Problem:
            rng = np.random.default_rng(0)
            args, shape = make(rng)
            cotangent = aligned(rng.uniform(0.5, 1.5, shape))
            arrays = tuple(map(aligned, args))
            return Problem(make.__name__, family, arrays, wrt, cotangent, tolerance)

        PROBLEMS[make.__name__] = build
        return make

    return register


@problem("assorted", wrt=(0,), tolerance=2e-3)  # Rounding may change where a ray stops.
def sphere_trace(rng: Generator) -> Data:
    spheres = rng.uniform((-2, -0.7, 4, 0.4), (2, 1.2, 7, 0.9), (8, 4))
    return [spheres], (IMAGE_SIDE, IMAGE_SIDE)


@problem("assorted", wrt=(0, 1))
def nbody(rng: Generator) -> Data:
    n = 2048
    return [rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n)], (n, 3)


@problem("assorted", wrt=(0, 1))
def warp(rng: Generator) -> Data:
    n = 1024
    i, j = np.mgrid[:n, :n]
    swirl = np.stack([9 * np.sin(j / 70 + 1), 9 * np.cos(i / 50)], -1)
    return [rng.uniform(size=(n, n)), swirl + rng.normal(0, 0.3, swirl.shape)], (n, n)


@problem("assorted", wrt=(0, 1))
def deposit(rng: Generator) -> Data:
    n = 1 << 20
    pos = rng.uniform(0, GRID_SIDE - 1.001, (n, 2))
    return [pos, rng.uniform(0.5, 1.5, n)], (GRID_SIDE, GRID_SIDE)


@problem("assorted", wrt=(0, 1), tolerance=1e-3)  # The system is chaotic.
def rk4(rng: Generator) -> Data:
    n = 1 << 13
    params = np.array([10, 28, 8 / 3]) * rng.uniform(0.9, 1.1, (n, 3))
    return [rng.uniform(1, 10, (n, 3)), params], (n, 3)


@problem("assorted", wrt=(1, 2, 3))
def gmm(rng: Generator) -> Data:
    n, k, d = 4096, 25, 20
    factors = np.tril(rng.normal(0, 0.1, (k, d, d))) + np.eye(d)
    return [rng.normal(size=(n, d)), rng.normal(size=k), rng.normal(0, 0.5, (k, d)), factors], (n,)


@problem("assorted", wrt=(0, 1))
def soft_dtw(rng: Generator) -> Data:
    pairs, length = 64, 100
    return list(rng.normal(0, 0.2, (2, pairs, length)).cumsum(-1)), (pairs,)


@problem("assorted", wrt=(0, 1))
def matmul(rng: Generator) -> Data:
    shape = (4, 256, 256)
    return list(rng.normal(size=(2, *shape))), shape


@problem("gathers", wrt=(2, 3))
def spmv(rng: Generator) -> Data:
    """Half of the rows have under 10 entries and a few have hundreds, mostly near the diagonal."""
    n = 1 << 16
    lengths = np.minimum(rng.lognormal(2.3, 1, n).astype(int), 1000)
    rows = np.repeat(np.arange(n), lengths)
    columns = (rows + rng.laplace(0, 2000, len(rows)).astype(int)) % n
    columns = np.sort(rows * n + columns) % n
    starts = np.concatenate([[0], lengths.cumsum()])
    return [starts, columns, rng.normal(size=len(rows)), rng.normal(size=n)], (n,)


@problem("gathers", wrt=(0,))
def lennard_jones(rng: Generator) -> Data:
    """A shaken lattice. The lists reach a little past the cut-off, and are padded with atom 0."""
    lattice = np.indices((16, 32, 32)).reshape(3, -1).T
    n = len(lattice)
    pos = 1.12 * lattice + rng.uniform(-0.1, 0.1, (n, 3))
    nearest = KDTree(pos).query(pos, k=65, distance_upper_bound=2.7)[1]
    neighbours = np.sort(nearest[:, 1:])  # An atom's nearest is itself, and `n` stands for none.
    return [pos, neighbours % n, (neighbours < n).sum(1)], (n, 3)


@problem("gathers", wrt=(2,))
def volume_render(rng: Generator) -> Data:
    """Rays fan out from one face, through a haze with dense clouds in it."""
    n, side = 64, 128
    points = np.moveaxis(np.indices((n, n, n)), 0, -1)
    centres = rng.uniform(10, 54, (12, 3))
    clouds = sum(np.exp(-((points - centre) ** 2).sum(-1) / 60) for centre in centres)
    grid = np.stack([0.005 + clouds, rng.uniform(size=(n, n, n))], -1)
    v, u = (np.indices((side, side)).reshape(2, -1) + 0.5) / side - 0.5
    origin = np.stack([np.full_like(u, 0.25), 31.5 + 44 * v, 31.5 + 44 * u], 1)
    stride = np.stack([np.ones_like(u), 0.5 * v, 0.5 * u], 1)
    stride *= 0.75 / np.linalg.norm(stride, axis=1, keepdims=True)
    # With so few bits a point is exact, so that every contender leaves the grid at the same step.
    return [np.round(origin * 4096) / 4096, np.round(stride * 4096) / 4096, grid], (side * side,)


@problem("numerics", wrt=(0, 1, 2, 3))
def tridiagonal(rng: Generator) -> Data:
    shape = (4096, 120)
    lower, upper = rng.uniform(-1, 0, (2, *shape))
    lower[:, 0] = upper[:, -1] = 0
    return [lower, rng.uniform(2.1, 3, shape), upper, rng.normal(size=shape)], shape


@problem("numerics", wrt=(0, 1))
def cholesky(rng: Generator) -> Data:
    systems, n = 8192, 12
    factor = rng.normal(size=(systems, n, n))
    return [factor @ factor.mT / n + np.eye(n), rng.normal(size=(systems, n))], (systems, n)


@problem("numerics", wrt=(0, 1, 2))
def monte_carlo(rng: Generator) -> Data:
    options = 16
    spot, rate, volatility = rng.uniform((0.9, 0.01, 0.1), (1.2, 0.05, 0.5), (options, 3)).T
    return [spot, rate, volatility, np.arange(options)], (options, PATHS)


@problem("layers", wrt=(0, 1))
def conv2d(rng: Generator) -> Data:
    return [rng.normal(size=(4, 16, 66, 66)), rng.normal(0, 0.1, (32, 16, 3, 3))], (4, 32, 64, 64)


@problem("layers", wrt=(0, 1, 2, 3, 4))
def selective_scan(rng: Generator) -> Data:
    batch, length, channels, states = 4, 512, 128, 16
    shape = (batch, length, channels)
    a = -rng.uniform(0.5, 16, (channels, states))
    b, c = rng.normal(size=(2, batch, length, states))
    return [rng.normal(size=shape), rng.uniform(0.001, 0.1, shape), a, b, c], shape


@problem("layers", wrt=(0, 1, 2))
def layer_norm(rng: Generator) -> Data:
    rows, n = 4096, 768
    return [rng.normal(0.5, 2, (rows, n)), rng.uniform(0.5, 1.5, n), rng.normal(size=n)], (rows, n)


@problem("layers", wrt=(0, 1, 2))
def attention(rng: Generator) -> Data:
    shape = (8, 256, 64)
    return list(rng.normal(size=(3, *shape))), shape
