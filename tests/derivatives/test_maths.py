"""Every maths function has the first and second derivatives that JAX gives it."""

import jax
import jax.numpy as jnp
import pytest
from jax.scipy import special

from derivative_cases import assert_close

_SAME_NAME = """sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 expm1 log log2 log10
log1p sqrt cbrt fabs abs floor ceil trunc round rint"""

TWINS = {
    **{f"{f}(x) * y": lambda x, y, f=f: getattr(jnp, f)(x) * y for f in _SAME_NAME.split()},
    **{f"{f}(-x, y)": lambda x, y, f=f: getattr(jnp, f)(-x, y) for f in ("atan2", "hypot", "fmin")},
    "acosh(y)": lambda x, y: jnp.acosh(y),
    "exp10(x)": lambda x, y: 10**x,
    "rsqrt(y)": lambda x, y: y**-0.5,
    "erf(x) + 2 * erfc(y)": lambda x, y: special.erf(x) + 2 * special.erfc(y),
    "erfinv(x) * erfinv(-y / 2)": lambda x, y: special.erfinv(x) * special.erfinv(-y / 2),
    "lgamma(x) + lgamma(-y)": lambda x, y: special.gammaln(x) + special.gammaln(-y),
    "tgamma(y)": lambda x, y: special.gamma(y),
    "pow(y, x) + pow(2, x)": lambda x, y: y**x + 2**x,
    "pow(-y, 3) + pow(x, 0.25) + pow(x, 0)": lambda x, y: -(y**3) + x**0.25 + 1,
    "pow(-y, T(2))": lambda x, y: y**2,
    "fmod(y, x) * remainder(y, x)": lambda x, y: (y - 4 * x) * (y - 5 * x),
    "fmax(x, y) * fdim(y, x)": lambda x, y: y * (y - x),
    "copysign(x, -y) * abs(-y)": lambda x, y: -x * y,
    "min(x, y) * max(x, y) * max(x, x)": lambda x, y: x * y * x,
    "max(x, 0.375) + clamp(y, 0, x) + abs(x - 0.375)": lambda x, y: (
        jnp.maximum(x, 0.375) + jnp.clip(y, 0, x) + abs(x - 0.375)
    ),
    "lerp(x, y, x) + fma(x, y, 2)": lambda x, y: x + x * (y - x) + x * y + 2,
    "ldexp(x * y, 3) * frexp(y, &e)": lambda x, y: 8 * x * y * y / 2,
    "modf(y * y, &a)": lambda x, y: y * y - 3,
    "(sincos(x, &a, &b), a / b)": lambda x, y: jnp.tan(x),
    "std::exp(x) * ferrule::sin(y) * std::max(x, y)": lambda x, y: jnp.exp(x) * jnp.sin(y) * y,
    "std::is_floating_point_v<T> ? x * y : 0": lambda x, y: x * y,
    "isfinite(x) ? lround(y) * x : y": lambda x, y: 2 * x,
    "(a = x, ++a, a--, a /= y, -a)": lambda x, y: -x / y,
}


@pytest.fixture(scope="module")
def everything(load, tmp_path_factory):
    lines = "".join(f"  out({i}) = {text};\n" for i, text in enumerate(TWINS))
    path = tmp_path_factory.mktemp("maths") / "everything.cc"
    path.write_text(
        "#include <algorithm>\n#include <cmath>\n#include <cstdlib>\n"
        "#include <ferrule/ferrule.h>\nusing namespace ferrule;\ntemplate <class T>\n"
        f'FERRULE_KERNEL void everything(In<T> x, In<T> y, Out<T, "{len(TWINS)}"> out) {{\n'
        f"  T a, b;\n  int e;\n{lines}}}\n"
    )
    return load(path).everything


@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_equal_jaxs(everything, order):
    def differentiate(function):
        def of_pair(pair):
            return function(*pair)

        derivative = jax.jacfwd(of_pair) if order == 1 else jax.jacfwd(jax.jacfwd(of_pair))
        return jax.jit(derivative)(jnp.array([0.375, 1.8]))

    expected = differentiate(lambda x, y: jnp.stack([twin(x, y) for twin in TWINS.values()]))
    for text, got, wanted in zip(TWINS, differentiate(everything), expected, strict=True):
        try:
            assert_close(got, wanted)
        except AssertionError as error:
            raise AssertionError(f"{text}: {error}") from None
