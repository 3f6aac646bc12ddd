"""The standard library's special functions have derivatives where their code takes a shortcut."""

import jax
import numpy as np
import pytest
from scipy import special

import ferrule

SOURCE = """#include <ferrule/ferrule.h>
#include <cmath>
using namespace ferrule;
FERRULE_KERNEL void at_ends(In<double> x, In<int32_t> n, Out<double, "5"> y) {
  y(0) = std::legendre(n, x - 1);
  y(1) = std::laguerre(n, x);
  y(2) = std::cyl_bessel_j(n, x);
  y(3) = std::cyl_bessel_i(n, x);
  y(4) = std::sph_bessel(n, x);
}
"""


def expected(n, x, order):
    # The second derivative of a spherical Bessel function follows from those of its neighbours.
    def spherical(n, order):
        if order == 0:
            return special.spherical_jn(n, x)
        lower = n * spherical(n - 1, order - 1) if n else 0
        return (lower - (n + 1) * spherical(n + 1, order - 1)) / (2 * n + 1)

    return [
        np.polynomial.Legendre.basis(n).deriv(order)(x - 1),
        np.polynomial.Laguerre.basis(n).deriv(order)(x),
        special.jvp(n, x, order),
        special.ivp(n, x, order),
        spherical(n, order),
    ]


@pytest.mark.parametrize("order", [0, 1, 2])
def test_they_equal_scipys(order):
    with jax.enable_x64(), jax.default_device("cpu"):
        op = ferrule.load_inline(SOURCE).at_ends
        for _ in range(order):
            op = jax.jacfwd(op)
        for n in range(4):
            for x in (0.0, 0.5, 2.0):
                found = op(x, np.int32(n))
                np.testing.assert_allclose(found, expected(n, x, order), rtol=1e-9, atol=1e-12)
