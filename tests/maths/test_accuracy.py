"""Every maths function against the C library's long double version, in ulps."""

import os

import numpy as np
import pytest

from maths_support import CXX, OWN_CLANG, build, call, ulps

# The table in docs/maths.md comes from these tests, with more samples.
SAMPLES = int(os.environ.get("FERRULE_TEST_SAMPLES", 4096))
BOUNDS = {
    0: "abs fabs floor ceil trunc round rint nearbyint copysign fmod remainder logb "
    "min max fmin fmax",
    0.501: "sqrt fdim",
    1: "pow cbrt",
    1.5: "exp exp2 log rsqrt hypot",
    2: "log1p cosh acos",
    3: "expm1 log2 log10 sinh tanh asinh acosh atanh asin atan atan2 erf erfinv",
    4: "sin cos tan",
    5: "erfc",
    10: "lgamma tgamma",
}
BOUND = {name: bound for bound, names in BOUNDS.items() for name in names.split()}
EITHER_ZERO = {"min", "max", "fmin", "fmax"}
TYPES = {"float": np.float32, "double": np.float64}

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="long double is too short to be a reference"
)


# Clang takes the portable route to sines, and alone has vectors. It optimises less, to save time.
@pytest.fixture(scope="module", params=[(CXX, "-O3"), (OWN_CLANG, "-O1")], ids=["host", "emitted"])
def library(request, tmp_path_factory):
    compiler, level = request.param
    return build("accuracy.cc", tmp_path_factory.mktemp("accuracy"), level, compiler=compiler)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return build("reference.cc", tmp_path_factory.mktemp("reference"), "-O0")


def forms_of(library, name):
    """On vectors, `abs` is `fabs`."""
    return ("loop", "vector") if library.compiler == OWN_CLANG and name != "abs" else ("loop",)


def special_values(dtype):
    info = np.finfo(dtype)
    values = [0, 0.5, 1, 1.5, 2, 2.5, 3, 1e10, 1e30, np.pi, np.pi / 2, np.inf, np.nan]
    values += [info.max, info.tiny, info.smallest_subnormal, 1 + info.eps, 1 - info.epsneg]
    values += [0.5 - info.epsneg / 2, 1 / info.eps + 1]
    return np.concatenate([values, np.negative(values)]).astype(dtype)


@np.errstate(all="ignore")
def arguments(name, dtype):
    """All pairs of special values, then random bit patterns, then the ranges that matter."""
    rng, info, n = np.random.default_rng(0), np.finfo(dtype), SAMPLES
    top = np.log(float(info.max))

    def draw():
        sign = rng.choice([-1, 1], n)
        return [
            np.frombuffer(rng.bytes(n * info.bits // 8), dtype) * dtype(1),
            *(rng.uniform(-limit, limit, n) for limit in (1, 3, 30, 1.2 * top)),
            sign * np.exp(rng.uniform(-40, 40, n)),
            sign * (1 + rng.normal(size=n) * np.exp(rng.uniform(-40, 0, n))),
            sign * rng.uniform(top - 1, top + 1, n),
            np.rint(np.exp(rng.uniform(0, 30, n))) * (np.pi / 2),
        ]

    xs, ys = draw(), draw()
    if name == "pow":  # Results over the whole range, where an error in the logarithm shows most.
        bases = np.abs(np.concatenate([xs[0], xs[2], xs[6]]))
        xs += [bases, xs[2]]
        ys += [rng.uniform(-1.2 * top, top, 3 * n) / np.log(bases), np.rint(ys[3])]
    first, second = np.meshgrid(special_values(dtype), special_values(dtype))
    return (
        np.concatenate([grid.ravel(), *rest], dtype=dtype)
        for grid, rest in ((first, xs), (second, ys))
    )


def exact_values(reference, name, x, y):
    return call(reference, f"{name}_exact", x.astype(np.longdouble), y.astype(np.longdouble))


def worst_error(got, exact, name, x, y):
    error = ulps(got + 0, exact + 0) if name in EITHER_ZERO else ulps(got, exact)
    at = np.argmax(error)
    return error[at], f"{name}({x[at]!r}, {y[at]!r}) gave {got[at]!r}, not {exact[at]}"


@pytest.mark.parametrize("ctype", TYPES)
@pytest.mark.parametrize("name", BOUND)
def test_error_is_within_the_documented_bound(library, reference, name, ctype):
    x, y = arguments(name, TYPES[ctype])
    exact = exact_values(reference, name, x, y)
    for form in forms_of(library, name):
        error, case = worst_error(call(library, f"{name}_{ctype}_{form}", x, y), exact, name, x, y)
        print(f"{name} {ctype} {form}: {error:.2f} ulp")
        assert error <= BOUND[name], case


@pytest.mark.parametrize("ctype", TYPES)
def test_whole_results_are_exact(library, ctype):
    dtype = TYPES[ctype]
    powers = [(b, n, b**n) for b in range(2, 2000) for n in range(54)]
    powers = [row for row in powers if row[2] <= 2 / float(np.finfo(dtype).eps)]
    cases = {
        "pow": powers,
        "cbrt": [(power, 0, b) for b, n, power in powers if n == 3],
        "exp2": [(n, 0, power) for b, n, power in powers if b == 2],
        "log2": [(power, 0, n) for b, n, power in powers if b == 2],
        "log10": [(power, 0, n) for b, n, power in powers if b == 10],
    }
    for name, rows in cases.items():
        x, y, want = np.array(rows * 16, dtype).T
        for form in forms_of(library, name):
            np.testing.assert_array_equal(call(library, f"{name}_{ctype}_{form}", x, y), want, name)


@pytest.mark.parametrize("ctype", TYPES)
def test_flushing_subnormals_changes_no_normal_result(library, reference, ctype):
    if not hasattr(library, "flush_subnormals"):
        pytest.skip("the test can set this mode only on x86")
    info = np.finfo(TYPES[ctype])
    for name, bound in BOUND.items():
        x, y = (np.where(np.abs(a) < info.tiny, 0, a) for a in arguments(name, TYPES[ctype]))
        exact = exact_values(reference, name, x, y)
        tiny = np.abs(exact) < 2 * info.tiny
        for form in forms_of(library, name):
            library.flush_subnormals(True)
            try:
                got = call(library, f"{name}_{ctype}_{form}", x, y)
            finally:
                library.flush_subnormals(False)
            assert np.all(np.abs(got[tiny]) <= 3 * info.tiny), name
            error, case = worst_error(got[~tiny], exact[~tiny], name, x[~tiny], y[~tiny])
            assert error <= bound, case
