"""Complex arguments and results have derivatives by JAX's convention."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import assert_close, gradients, push_forward

_SAME_NAME = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp log log10 sqrt conj abs"
TWINS = {
    **{f"{f}(z)": lambda z, w, f=f: getattr(jnp, f)(z) for f in _SAME_NAME.split()},
    "acosh(z + T(2))": lambda z, w: jnp.acosh(z + 2),
    "arg(z) * norm(w)": lambda z, w: jnp.angle(z) * (w * w.conj()).real,
    "z / w + T(2) / z": lambda z, w: z / w + 2 / z,
    "z * w - z.real() * w": lambda z, w: z * w - z.real * w,
    "pow(z, w)": lambda z, w: jnp.exp(w * jnp.log(z)),
    "pow(z, 3) + pow(z, -2)": lambda z, w: z**3 + z**-2,
    "pow(z, T(1.5)) + pow(T(2), w)": lambda z, w: z**1.5 + 2**w,
    "polar(T(2) + z.real(), w.imag())": lambda z, w: (2 + z.real) * jnp.exp(1j * w.imag),
}
# On the axes, and where the parts of a number tie, formulas change their course.
Z = np.array([0.3 + 0.4j, 0.5, 0.5j, -0.5j, 0.5 + 0.5j, -0.5 + 0.5j, 0.6 - 0.8j, -1.5 - 2j, -0.5])
W = np.array([1.5 - 0.2j, 2, 1j, 1 + 1j, 1 - 1j, -1, -2j, 0.25, 3 + 1j])

SOURCE = """
#include <complex>
#include <ferrule/ferrule.h>
using namespace ferrule;
template <class T>
FERRULE_KERNEL void every(In<Complex<T>> a, In<Complex<T>> b, Out<Complex<T>, "%d"> out) {
  const %s<T> z = a, w = b;
  %s
}
"""


def every(load_inline, kind, texts):
    lines = "".join(f"out({i}) = {kind}<T>({text});\n" for i, text in enumerate(texts))
    return load_inline(SOURCE % (len(texts), kind, lines)).every


def stacked(z, w):
    return jnp.stack([twin(z, w) + 0j for twin in TWINS.values()], -1)


@pytest.mark.parametrize("kind", ["Complex", "std::complex"])
def test_every_function_has_jaxs_derivatives(kind):
    op = every(ferrule.load_inline, kind, TWINS)
    got, expected = push_forward(op, [Z, W]), push_forward(stacked, [Z, W])
    for i, text in enumerate(TWINS):
        for a, b in zip(got, expected, strict=True):
            np.testing.assert_allclose(a[:, i], b[:, i], 1e-9, 1e-9, False, text)
    assert_close(gradients(op, [Z, W]), gradients(stacked, [Z, W]))


def test_second_derivatives_are_jaxs():
    def product(function):
        return push_forward(lambda *a: gradients(function, a), [Z, W])

    assert_close(product(every(ferrule.load_inline, "Complex", TWINS)), product(stacked), 1e-8)


def test_slopes_at_zero_are_jaxs():
    texts = [
        "abs(z)",
        "pow(z, 1)",
        "pow(z, T(1))",
        "pow(z, T(2))",
        "sin(z)",
        "asinh(z)",
        "atanh(z)",
    ]
    op = every(ferrule.load_inline, "Complex", texts)
    tangents = jax.jvp(lambda z: op(z, 1j), (0j,), (1 + 2j,))[1]
    assert_close(tangents, np.array([0, 1, 1, 0, 1, 1, 1]) * (1 + 2j))


def test_a_complex_sum_has_a_gradient():
    source = """
    using namespace ferrule;
    FERRULE_KERNEL void wave(In<float> t, In<Complex<float>, "n"> c, Sum<Complex<float>, "n"> y) {
      for (int k = 0; k < c.size(); ++k) y(k) += c(k) * polar(1.0f, k * t);
    }"""
    inputs = [Z.real.astype(np.float32), W.astype(np.complex64)]

    def twin(t, c):
        return (c * jnp.exp(1j * jnp.arange(len(c)) * t[:, None])).sum(0)

    with jax.enable_x64(False):
        op = ferrule.load_inline(source).wave
        assert_close(gradients(op, inputs), gradients(twin, inputs), 1e-4)
        assert_close(push_forward(op, inputs), push_forward(twin, inputs), 1e-4)
