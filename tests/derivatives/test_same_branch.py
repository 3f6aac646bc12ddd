"""A gradient takes the branch that the value took, even within rounding of a threshold."""

import jax
import numpy as np
import pytest

import ferrule

HEAD = """#include <ferrule/derivative.h>
#include <ferrule/ferrule.h>
#include <cstdio>
using namespace ferrule;
FERRULE_INLINE float same(float v) {
  return with_derivative([](float v) { return v; }, [](float, float, float d) { return d; }, v);
}
FERRULE_INLINE float wave(float v) {
  return with_derivative([](float v) { return erf(v) * tan(v) * cbrt(v) * exp(v); },
                         [](float, float, float d) { return d; }, v);
}
"""
KERNEL = """FERRULE_KERNEL void f(Index<"n"> i, In<float, "n"> as, In<float, "n"> bs, In<float> s,
    In<float, "n"> x, In<float, "n"> limit, Out<float, "n"> level, Out<float, "n"> y,
    Out<float, "n"> other) {
  const float a = as(i), b = bs(i), c = -0.25f;
  float v;
  %s
  level(i) = v;
  y(i) = v == limit(i) ? x(i) : 2 * x(i);
}"""
CASES = {
    "rule": "v = same(a * b) + c;",
    "stop_gradient": "v = stop_gradient(a * b) + c;",
    "used_by_a_rule": """v = a * b + c;
        v += with_derivative([](float a) { return 0.f; },
                             [&](float, float, float d) { return sin(a * b) * d; }, x(i));""",
    "constants": "v = wave(0.1f) * wave(0.37f) * wave(0.9f) * wave(1.3f) * wave(2.7f) * a;",
    "printed": 'v = a * b + c; if (a > 9) printf("%f", a * b);',
    "also_added_up": "v = a * b + c; other(0) -= a * b;",
    "scattered": "v = s * s - a; other(int(b * 1e4f) % 200) = x(i);",
}


@pytest.mark.parametrize("case", CASES)
def test_a_value_that_is_computed_again_has_the_same_bits(case):
    f = ferrule.load_inline(HEAD + KERNEL % CASES[case]).f
    a, b, x = np.random.default_rng(0).uniform(0.1, 1, (3, 200)).astype(np.float32)
    level = f(a, b, 0.7, x, x)[0]
    np.testing.assert_array_equal(f(a, b, 0.7, x, level)[1], x)
    slopes = jax.grad(lambda a, x: f(a, b, 0.7, x, level)[1].sum(), (0, 1))(a, x)[1]
    np.testing.assert_array_equal(slopes, 1)
