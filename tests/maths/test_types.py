"""The 16-bit floats against NumPy and ml_dtypes, and complex maths against NumPy's long doubles."""

import ml_dtypes
import numpy as np
import pytest

from maths_support import build, call, ulps

NARROW = {"half": np.float16, "bfloat16": ml_dtypes.bfloat16}
COMPLEX = {"float": np.complex64, "double": np.complex128}
each_narrow = pytest.mark.parametrize(("name", "dtype"), NARROW.items())
each_complex = pytest.mark.parametrize(("ctype", "dtype"), COMPLEX.items())


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build("types.cc", tmp_path_factory.mktemp("types"), "-O1")


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def every_value(dtype):
    return np.arange(65536, dtype=np.uint16).view(dtype)


def assert_same_bits(got, want):
    nan = np.isnan(want.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(got.astype(np.float32)), nan)
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got[~nan].view(bits), want[~nan].view(bits))


def neighbours(dtype):
    """Each finite value from zero up, the next one, and the tie between them."""
    values = every_value(dtype)[:32768]
    count = np.isfinite(values.astype(np.float32)).sum()
    low, high = values[:count], values[1 : count + 1]
    wide = low.astype(np.float64)
    gaps = np.diff(wide)
    return low, high, wide + np.append(gaps, gaps[-1]) / 2


@each_narrow
def test_every_value_widens_exactly(library, name, dtype):
    x = every_value(dtype)
    assert_same_bits(call(library, f"{name}_widen", x, x, dtype=np.float32), x.astype(np.float32))


@each_narrow
def test_floats_round_to_nearest_even(library, name, dtype):
    ties = neighbours(dtype)[2].astype(np.float32)
    noise = np.frombuffer(np.random.default_rng(0).bytes(1 << 18), np.float32)
    exact = every_value(dtype).astype(np.float32)
    x = np.concatenate(
        [ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), noise, exact]
    )
    assert_same_bits(call(library, f"{name}_from_float", x, x, dtype=dtype), x.astype(dtype))


@each_narrow
def test_doubles_are_rounded_once(library, name, dtype):
    low, high, ties = neighbours(dtype)
    # As a float, a bfloat16 this small is subnormal, and is rounded twice.
    keep = ties > np.finfo(np.float32).tiny
    for toward, want in ((0, low), (np.inf, high)):
        x = np.nextafter(ties[keep], toward)
        assert_same_bits(call(library, f"{name}_from_double", x, x, dtype=dtype), want[keep])
    x = np.array([np.nan, np.inf, -np.inf, 1e300, -1e-300, -0.0])
    assert_same_bits(call(library, f"{name}_from_double", x, x, dtype=dtype), x.astype(dtype))


@each_narrow
def test_integers_convert(library, name, dtype):
    x = np.arange(-70000, 70000, dtype=np.int32)
    want = x.astype(np.float32).astype(dtype)
    assert_same_bits(call(library, f"{name}_from_int", x, x, dtype=dtype), want)


@each_narrow
def test_arithmetic_rounds_only_when_stored(library, name, dtype):
    x = every_value(dtype)
    y = np.random.default_rng(0).permutation(x)
    y[::7] = x[::7]
    a, b = x.astype(np.float32), y.astype(np.float32)
    assert_same_bits(call(library, f"{name}_formula", x, y), ((a + b) / b - a).astype(dtype))
    assert_same_bits(call(library, f"{name}_magnitude", x, y), (-np.abs(a)).astype(dtype))
    np.testing.assert_array_equal(call(library, f"{name}_less", x, y, dtype=bool), a < b)
    np.testing.assert_array_equal(call(library, f"{name}_equal", x, y, dtype=bool), a == b)


@each_narrow
def test_numeric_limits(library, name, dtype):
    info = ml_dtypes.finfo(dtype)
    want = [info.max, info.min, info.tiny, info.smallest_subnormal, info.eps, np.inf, np.nan]
    want = [*map(float, want), info.nmant + 1, info.maxexp, info.minexp + 1]
    np.testing.assert_array_equal(call(library, f"{name}_limits", np.zeros(10, np.float32)), want)


FORMULAS = {
    "multiply": np.multiply,
    "divide": np.divide,
    "whole_power": lambda x, y: 1 / x**3,
    "polar": lambda x, y: x.real * np.exp(1j * y.real),
    "arg": lambda x, y: np.angle(x),
    "norm": lambda x, y: np.abs(x) ** 2,
}
FUNCTIONS = (
    "abs conj exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
)
FORMULAS |= {name: lambda x, y, name=name: getattr(np, name)(x) for name in FUNCTIONS.split()}


def complex_values(rng, low, high, dtype, n=4000):
    parts = rng.choice([-1, 1], (n, 2)) * np.exp(rng.uniform(low, high, (n, 2)))
    return parts.astype(np.finfo(dtype).dtype).view(dtype).ravel()


def relative_error(got, exact):
    """In units of epsilon, measured on the whole number, not on each part."""
    return (
        np.max(np.where(got == exact, 0, np.abs(got - exact) / np.abs(exact)))
        / np.finfo(got.dtype).eps
    )


@each_complex
@pytest.mark.parametrize("name", FORMULAS)
def test_complex_maths_matches_numpy(library, name, ctype, dtype):
    rng = np.random.default_rng(0)
    x, y = complex_values(rng, -10, 4, dtype), complex_values(rng, -10, 4, dtype)
    x[:500] /= np.abs(x[:500])
    # Both sides of each branch cut.
    x[500:700].imag *= 0
    x[700:900].real *= 0
    exact = FORMULAS[name](x.astype(np.clongdouble), y.astype(np.clongdouble))
    assert relative_error(call(library, f"{name}_{ctype}", x, y), exact) <= 6


@each_complex
def test_complex_formulas_with_real_operands_and_powers(library, ctype, dtype):
    rng = np.random.default_rng(0)
    x, y = complex_values(rng, -2, 1, dtype), complex_values(rng, -2, 1, dtype)
    x[0], x[1], y[0], y[1] = 0, 0, 2, 1e-3
    tolerance = 50 * np.finfo(dtype).eps
    got = call(library, f"mixed_{ctype}", x, y)
    np.testing.assert_allclose(got, (2 - x) * y.real + 1 / y, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(call(library, f"power_{ctype}", x, y), x**y, rtol=tolerance)


@each_complex
@pytest.mark.parametrize("name", ["divide", "abs", "sqrt", "log"])
def test_complex_extremes_do_not_overflow_on_the_way(library, name, ctype, dtype):
    rng, top = np.random.default_rng(0), np.log(float(np.finfo(dtype).max))
    for low, high in ((top - 3, top - 0.4), (5 - top, 8 - top)):
        x, y = complex_values(rng, low, high, dtype), complex_values(rng, low, high, dtype)
        exact = FORMULAS[name](x.astype(np.clongdouble), y.astype(np.clongdouble))
        assert relative_error(call(library, f"{name}_{ctype}", x, y), exact) <= 6


@pytest.mark.parametrize(
    ("name", "exponent"),
    {
        "0": 0,
        "3": 3,
        "minus_2": -2,
        "13": 13,
        "root": 0.5,
        "minus_root": -0.5,
        "three_halves": 1.5,
        "large_odd": 2**40 + 1,
        "variable": -7,
    }.items(),
)
def test_shortcuts_of_pow_keep_its_special_values(library, name, exponent):
    x = np.array([0, 1, np.inf, np.nan, *np.random.default_rng(0).uniform(0, 9, 999)], np.float32)
    x = np.concatenate([x, -x])
    got = call(library, f"pow_{name}", x, np.full_like(x, exponent))
    exact = np.power(x.astype(np.longdouble), np.full(len(x), exponent, np.longdouble))
    assert ulps(got, exact).max() <= max(2, min(abs(exponent), 16))
