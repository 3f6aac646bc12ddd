"""In a large call a stencil's interior has its own code, and its gradient adds through windows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

# For column j of w, with the static value r: the column that is read, or -1 for none.
COLUMNS = {
    "max(j - 3, 0)": lambda j, w, r: np.maximum(j - 3, 0),
    "min(j + 2, w - 1)": lambda j, w, r: np.minimum(j + 2, w - 1),
    "clamp(int(j) + r, 0, int(w) - 1)": lambda j, w, r: np.clip(j + r, 0, w - 1),
    "(j + 1) % w": lambda j, w, r: (j + 1) % w,
    "(j + w - 1) % w": lambda j, w, r: (j - 1) % w,
    "j == 0 ? w - 1 : j - 1": lambda j, w, r: (j - 1) % w,
    "j == w - 1 ? -1 : j + 1": lambda j, w, r: np.where(j == w - 1, -1, j + 1),
    "uint64_t(j - r) < uint64_t(w) ? j - r : -1": lambda j, w, r: np.where(j - r < w, j - r, -1),
    "j < 20 ? j + 1 : j - 1": lambda j, w, r: np.where(j < 20, j + 1, j - 1),
    "j + 5 >= w ? 2 * w - 6 - j : j + 5": lambda j, w, r: np.minimum(j + 5, 2 * w - 6 - j),
    "int(unsigned(j) + 2147483600u) < 0 ? 0 : j": lambda j, w, r: np.where(j >= 48, 0, j),
}
SOURCE = """#include <ferrule/ferrule.h>
using namespace ferrule;
FERRULE_KERNEL void window(Index<"h,w"> at, In<float, "h,w"> x, Out<float, "h,w"> y) {
  auto [i, j] = at;
  float total = 0;
  for (int k = -2; k <= 2; ++k) {
    if (j + k >= 0 && j + k < x.shape(1)) total += (k + 4) * x(i, j + k);
  }
  y(i, j) = total;
}
FERRULE_KERNEL void along(In<float, "n"> x, Out<float, "n-7"> y) {
  for (int64_t j = 0; j < y.size(); ++j) y(j) = x(j) + 2 * x(j + 1) + 3 * x(j + 7);
}
""" + "".join(
    f'FERRULE_KERNEL void k{number}(Index<"h,w"> at, In<float, "h,w"> x, Out<float, "h,w"> y, int r)'
    f"{{ auto [i, j] = at; const int64_t w = x.shape(1), from = {text};\n"
    "  y(i, j) = x(i, j) + (from < 0 ? 0 : 2 * x(i, from)); }\n"
    for number, text in enumerate(COLUMNS)
)
WIDTHS = (65, 96, 131)


def assert_equal_with_gradient(op, twin, shape):
    """The numbers are small and whole, so the order of a sum does not show."""
    random = np.random.default_rng(0)
    x = random.integers(-9, 9, shape).astype(np.float32)
    (got, back), (expected, twins_back) = jax.vjp(op, x), jax.vjp(twin, x)
    np.testing.assert_array_equal(got, expected)
    weights = random.integers(-9, 9, got.shape).astype(np.float32)
    np.testing.assert_array_equal(back(weights), twins_back(weights))


@pytest.mark.parametrize(("number", "column"), list(enumerate(COLUMNS.values())), ids=list(COLUMNS))
def test_each_way_to_treat_a_border(find, number, column):
    op = find(SOURCE, f"k{number}", "always")
    for w, r in zip(WIDTHS, (-2, 33, -200), strict=True):
        read = column(np.arange(w), w, r)
        assert_equal_with_gradient(
            lambda x, r=r: op(x, r=r),
            lambda x, read=read: x + 2 * jnp.where(read < 0, 0, x[:, read.clip(0)]),
            (70, w),
        )


@pytest.mark.parametrize("w", [3, 16, *WIDTHS])
def test_a_window_that_leaves_the_array(find, w):
    def twin(x):
        padded = jnp.pad(x, ((0, 0), (2, 2)))
        return sum((k + 2) * padded[:, k : k + w] for k in range(5))

    assert_equal_with_gradient(find(SOURCE, "window", "always"), twin, (300, w))


@pytest.mark.parametrize("n", [8, 10, 38, 39, 40, 71, 200])
def test_overlapping_additions_along_a_row(find, n):
    def twin(x):
        return x[:, :-7] + 2 * x[:, 1:-6] + 3 * x[:, 7:]

    assert_equal_with_gradient(find(SOURCE, "along"), twin, (3, n))
