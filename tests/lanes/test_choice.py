"""Which loops run by lanes, and what `explain` says of them."""

import jax
import numpy as np
import pytest

import ferrule

PRELUDE = """#include <ferrule/ferrule.h>
#include <algorithm>
#include <array>
#include <optional>
using namespace ferrule;
struct Meter { float value; float read() const { return value; } };
FERRULE_INLINE float either(float x) { return x; }
FERRULE_INLINE float either(int x) { return -x; }
FERRULE_INLINE void grow(const float& by, float& x) { x += by; x += by; }
FERRULE_INLINE float apply(auto f) { return f(1); }
enum Unit { kOne };
float operator*(float x, Unit) { return -x; }
extern "C" int rand() noexcept;
"""
X, TABLE = np.arange(37, dtype=np.float32) / 4, np.float32([7, 8, 9])
UP = np.ceil(X)

# A statement that follows `y = ceil(x)`, and the result.
SPELLINGS = {
    "float* p = &y; *p += 1;": UP + 1,
    "y += table.data()[1];": UP + 8,
    "if (x > 2) goto end; y = 1; end:;": np.where(X > 2, UP, 1),
    "switch (int(x)) { case 1: y = 0; [[fallthrough]]; case 3: y -= 2; }": np.select(
        [X // 1 == 1, X // 1 == 3], [-2, UP - 2], UP
    ),
    "std::array list{1, 2}; for (int k : list) y += k;": UP + 3,
    "const float& other = y; y *= 2; y += other;": 4 * UP,
    "Meter meter{x}; y += meter.read();": UP + X,
    "y += either(x) + either(2);": UP + X - 2,
    "grow(y, y);": 4 * UP,
    "auto f = [=](int k) { return y + k; }; y = 0; y += apply(f);": UP + 1,
    "int rows[2][2] = {{1, 2}, {3, 4}}; y += rows[x > 2][1];": UP + np.where(X > 2, 4, 2),
    "y = y * kOne;": -UP,
    "std::optional<float> o; if (x > 3) o = x; y += o.value_or(1);": UP + np.where(X > 3, X, 1),
    "y += *std::max_element(table.data(), table.data() + table.size());": UP + 9,
}
# These have effects that the compiler cannot follow.
AS_WRITTEN = {
    "static int calls = 0; y += ++calls < 0;": "calls",
    "if (x < -9) throw 1;": "exception",
    'asm volatile("");': "assembly",
}


def kernels(bodies):
    parameters = 'In<float> x, In<float, "n"> table, Out<float> y'
    loop = "y = 0; while (y < x) y += 1;"
    return PRELUDE + "".join(
        f"FERRULE_KERNEL void k{i}({parameters}) {{ {loop} {body} }}\n"
        for i, body in enumerate(bodies)
    )


@pytest.mark.parametrize(("index", "expected"), list(enumerate(SPELLINGS.values())))
def test_any_spelling_runs_by_lanes(by_lanes, index, expected):
    got = by_lanes(kernels(SPELLINGS), f"k{index}", X, TABLE, setting="")
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(("index", "cause"), list(enumerate(AS_WRITTEN.values())))
def test_what_the_compiler_cannot_follow_is_built_as_written_and_named(find, index, cause):
    op, line = find(kernels(AS_WRITTEN), f"k{index}"), PRELUDE.count("\n") + 1 + index
    said = op.explain(X, TABLE)
    assert not said.vectorised
    verdict = str(said).splitlines()[0]
    assert all(part in verdict for part in ("as it is written", cause, f"<inline>:{line}")), verdict
    np.testing.assert_array_equal(op(X, TABLE), UP)


SHAPES = """#include <ferrule/ferrule.h>
using namespace ferrule;
FERRULE_KERNEL void row(In<float, "n"> x, Out<float, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) y(i) = exp(x(i));
}
FERRULE_KERNEL void teamed(Team team, In<float, "n"> x, Out<float> y) {
  const float total = team.sum(x.size(), [&](int64_t i) { return x(i); });
  team.once([&] { y = total; });
}
FERRULE_KERNEL void racy(Index<"n"> i, In<int32_t, "n"> k, InOut<int32_t, "n"> counts) {
  counts(k(i)) += 1;
}
FERRULE_KERNEL void halve(In<float> x, Out<float> y) {
  for (y = x; y > 1;) y = y * y / (2 * y + 1);
}
"""
MANY, ROWS = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((1000,), (1000, 1000)))


def test_explain_says_why_lanes_were_chosen(find):
    said = find(SHAPES, "halve").explain(x=MANY)
    assert said.vectorised
    assert str(said).splitlines()[:2] == [
        f"halve: vectorised by lanes, {said.lanes} batch members at a time",
        "  the loop at <inline>:14 runs until its last lane is done",
    ]


def test_explain_covers_the_gradient(find):
    gradient = find(SHAPES, "halve").explain(MANY).gradient
    assert gradient.vectorised
    assert "each step of the loop at <inline>:14 is recorded on the tape" in str(gradient)
    assert find(SHAPES, "racy").explain(*[np.zeros(9, np.int32)] * 2).gradient is None


@pytest.mark.parametrize(("name", "line"), [("row", 4), ("teamed", 7)])
def test_a_long_row_is_vectorised_along_itself(find, name, line):
    said = find(SHAPES, name).explain(ROWS)
    for each in (said, said.gradient):
        assert f"{each.lanes} steps of its loops at a time" in str(each)
        assert f"the loop at <inline>:{line}: by lanes" in str(each)


def test_points_that_may_write_the_same_element_run_in_turn(find):
    op, k = find(SHAPES, "racy", "always"), np.arange(99, dtype=np.int32) % 3
    assert "writes to counts at <inline>:11 may be used by another" in str(op.explain(k, k))
    np.testing.assert_array_equal(op(k, 0 * k), np.bincount(k, minlength=99))


def test_explain_knows_when_too_few_invocations_lie_side_by_side(find):
    said = find(SHAPES, "halve").explain(np.ones(3, np.float32))
    assert not said.lanes
    assert "only 3 lie side by side" in str(said)


def test_the_switch_turns_lanes_off(find):
    said = find(SHAPES, "halve", "0").explain(MANY)
    assert not said.lanes
    assert "FERRULE_LANES is 0" in str(said)


def test_a_bad_switch_is_an_error(find):
    with pytest.raises(ValueError, match="FERRULE_LANES must be 0, 1 or always, got 'off'"):
        find(SHAPES, "halve", "off").explain(MANY)


def test_an_error_in_the_kernel_is_reported_at_the_users_line():
    source = SHAPES.split("FERRULE_KERNEL")[0] + (
        "template <class T> FERRULE_KERNEL void wrong(In<T> x, Out<T> y) {\n"
        "  for (y = x; y > 1;) y %= 2;\n}"
    )
    with pytest.raises(ferrule.CompileError, match=r"^<inline>:4"):
        ferrule.load_inline(source).wrong(np.ones(9, np.float32))
