"""Which kernels run by lanes, what becomes of the rest, and what `explain` says of them."""

import re

import jax
import numpy as np
import pytest

import ferrule
from compilers import use_compiler  # noqa: F401
from ferrule._build import process
from ferrule._lanes import plan
from ferrule._programs import tuning

PRELUDE = """#include <ferrule/ferrule.h>
#include <cstdlib>
using namespace ferrule;
inline float shared = 1;
struct Meter { float value; float read() const { return value; } };
FERRULE_INLINE int down(int n) { return n ? down(n - 1) : 0; }
FERRULE_INLINE float either(float x) { return x; }
FERRULE_INLINE float either(int x) { return -x; }
template <class T> FERRULE_INLINE T special(T x) { return x; }
template <> FERRULE_INLINE float special(float x) { return -x; }
FERRULE_INLINE float next(float& state) { return ++state; }
FERRULE_INLINE void grow(const float& by, float& x) { x += by; x += by; }
FERRULE_INLINE float apply(auto f) { return f(1); }
float elsewhere(float x);
"""

# A statement, and what is said of it.
REFUSED = {
    "float* p = &y; *p = 1;": "it has a pointer",
    "y = *table.data();": "it has a pointer",
    "y = table.data()[0];": r"it calls `\.data\(\)`",
    "static int calls = 0; y = ++calls;": "it has a `static` variable",
    "y = shared;": "lanes do not know `shared`",
    "y = rand();": "lanes do not know `rand`",
    "if (x > 0) goto end; y = 1; end:;": "it uses `goto`",
    "switch (int(x)) { case 1: y = 2; }": "it uses `switch`",
    "int list[] = {1, 2}; for (int k : list) y += k;": "it has a range-based `for`",
    "float& other = y; other = 1;": "`other` is a reference",
    "const float& other = y; y = 2; y += other;": "`other` is a reference",
    "Meter meter{x}; y = meter.read();": "`Meter` is more than plain data, or has operators",
    "y = down(3);": "`down` is recursive",
    "y = either(x);": "`either` is overloaded or specialised",
    "y = special(x);": "`special` is overloaded or specialised",
    "y = elsewhere(x);": "`elsewhere` has no definition that lanes can read",
    "float s = x; y = next(s) - next(s);": "one expression both changes and uses `s`",
    "float s = x; grow(s, s); y = s;": "what `by` refers to may change",
    "auto f = [=] { return y; }; y += f();": "a lambda copies `y`, which changes",
    "auto f = [](int k) { return k; }; y = apply(f);": "a lambda is passed to a function",
    "auto s = x; decltype(s) t = 1; y = t;": "a type depends on the variable `s`",
    "int rows[2][2] = {}; y = rows[x > 0][0];": "an array's row differs between invocations",
}
IN_HELPERS = {"`down` is recursive": 6, "what `by` refers to may change": 12}
LOOP = "y = 0; while (y < x) y += 1;"


def kernel(name, body):
    parameters = 'In<float> x, In<float, "n"> table, Out<float> y'
    return f"FERRULE_KERNEL void {name}({parameters}) {{ {body} }}\n"


REFUSALS = PRELUDE + "".join(kernel(f"k{i}", LOOP + body) for i, body in enumerate(REFUSED))


def reason_for(op):
    """Without building, which `explain` would do."""
    instance = op._definition.instance({})
    found = plan.exact(op._definition.source, instance, tuning.general(instance.signature))
    assert not found.gang
    return found.reason


@pytest.mark.parametrize(("index", "reason"), list(enumerate(REFUSED.values())))
def test_what_lanes_do_not_understand_is_named_with_its_line(find, index, reason):
    line = IN_HELPERS.get(reason, PRELUDE.count("\n") + 1 + index)
    assert re.fullmatch(f"{reason} at <inline>:{line}", reason_for(find(REFUSALS, f"k{index}")))


UNSUITED = """#include <ferrule/ferrule.h>
using namespace ferrule;
FERRULE_KERNEL void straight(In<float> x, Out<float> y) { y = x > 0 ? x * x : 2 * x; }
FERRULE_KERNEL void row(In<float, "n"> x, Out<float, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) y(i) = exp(x(i));
}
FERRULE_KERNEL void scatter(In<int32_t> k, In<float, "n"> x, Sum<float, "n"> y) {
  for (int i = 0; i < k; ++i) y(i * k) += 1;
}
FERRULE_KERNEL void teamed(Team team, In<float, "n"> x, Out<float> y) {
  const float total = team.sum(x.size(), [&](int64_t i) { return x(i); });
  team.once([&] { y = total; });
}
FERRULE_KERNEL void racy(Index<"n"> i, In<int32_t, "n"> k, InOut<int32_t, "n"> counts) {
  for (int left = k(i); left; --left) counts(left) += 1;
}
FERRULE_KERNEL void pointed(In<float> x, Out<float> y) {
  float* p = &y;
  for (*p = x; *p > 1;) *p /= 2;
}
FERRULE_KERNEL void fixed(In<float> x, Out<float> y) {
  y = x;
  for (int step = 0; step < 4; ++step) y = cos(y);
}
FERRULE_KERNEL void halve(In<float> x, Out<float> y) {
  for (y = x; y > 1;) y /= 2;
}
"""


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("straight", "straight-line code"),
        ("row", "walks along each invocation's own row at <inline>:5"),
        ("scatter", "writing scattered elements at <inline>:8"),
        ("teamed", "its `Team` has the vector lanes"),
        ("racy", "elements of `counts` that its neighbours write"),
        ("fixed", "the call is small"),
    ],
)
def test_the_plain_loop_keeps_what_it_does_as_well(find, name, reason):
    assert reason in reason_for(find(UNSUITED, name))


MANY = jax.ShapeDtypeStruct((1000,), np.float32)


def test_explain_says_why_lanes_were_chosen(find):
    said = find(UNSUITED, "halve").explain(x=MANY)
    assert said.vectorised
    assert str(said) == (
        f"halve: vectorised by lanes, {said.lanes} batch members at a time, "
        "because a loop exits on data at <inline>:26"
    )


@pytest.mark.parametrize("compiler", ["c++", "clang++"])
def test_explain_gives_the_compilers_report_for_the_plain_loop(find, use_compiler, compiler):  # noqa: F811
    use_compiler(compiler)
    flags = [f"-DCOMPILER={len(compiler)}"]
    said = find(UNSUITED, "row", "", flags).explain(MANY)
    assert said.vectorised
    assert not said.lanes
    assert "the loop at <inline>:5: vectorised" in str(said)

    said = find(UNSUITED, "pointed", "", flags).explain(MANY)
    assert not said.vectorised
    assert "not by lanes, because it has a pointer at <inline>:18" in str(said)
    assert "the loop at <inline>:19: not vectorised, as " in str(said)


def test_explain_knows_when_too_few_invocations_lie_side_by_side(find):
    assert "only 3 invocations" in str(find(UNSUITED, "halve").explain(np.ones(3, np.float32)))


def test_the_switch_turns_lanes_off(find):
    said = find(UNSUITED, "halve", "0").explain(MANY)
    assert not said.lanes
    assert "FERRULE_LANES is 0" in str(said)


def test_a_bad_switch_is_an_error(find):
    with pytest.raises(ValueError, match="FERRULE_LANES must be 0, 1 or always, got 'off'"):
        find(UNSUITED, "halve", "off").explain(MANY)


# Each looks fine to the pass. Only the compiler knows better.
DECEPTIVE = """#include <ferrule/ferrule.h>
using namespace ferrule;
using Alias = float&;
FERRULE_KERNEL void aliased(In<float> x, Out<float> y) {
  Alias other = y;
  for (y = x; y > 1;) other /= 2;
}
template <class T> FERRULE_INLINE T ffs(T x) { return -x; }
extern "C" int ffs(int) noexcept;
FERRULE_KERNEL void shadowed(In<float> x, Out<float> y) {
  for (y = x; y > 1;) y /= 2;
  y = ffs(int(x));
}
"""


def test_a_call_that_reaches_another_overload_stays_in_the_plain_loop(find):
    op, x = find(DECEPTIVE, "shadowed"), np.float32([1, 2, 4, 8, 12])
    assert "a call reaches another overload" in str(op.explain(x))
    np.testing.assert_array_equal(op(x), [1, 2, 3, 4, 3])


MACROS = """#include <ferrule/ferrule.h>
using namespace ferrule;
#define N 3
constexpr float limit = 1;
#define limit (limit + 1)
FERRULE_KERNEL void thirds(In<float> x, Out<float> y) {
  const float step = N;
  for (y = x; y > limit;) y -= step;
}
#define step other
"""


def test_macros_are_expanded_once_and_only_where_they_apply(by_lanes):
    got = by_lanes(MACROS, "thirds", np.float32([1, 2, 3, 4, 5, 6]), flags=["-O0"])
    np.testing.assert_array_equal(got, [1, 2, 0, 1, 2, 0])


def test_an_operator_of_the_users_keeps_its_meaning(find):
    source = UNSUITED + "enum Unit { kOne };\nfloat operator*(float x, Unit) { return -x; }"
    assert "gives an operator a meaning" in reason_for(find(source, "halve"))


def test_a_twin_that_does_not_compile_is_remembered(find, monkeypatch):
    x = np.float32([1, 2, 3, 8, 12])
    np.testing.assert_array_equal(find(DECEPTIVE, "aliased")(x), [1, 1, 0.75, 1, 0.75])
    definition = find(DECEPTIVE, "aliased")._definition
    instance = definition.instance({})
    monkeypatch.setattr(process, "run", lambda *args: pytest.fail(f"it ran {args[0][0]}"))
    assert definition.build(instance, "cpu", tuning.general(instance.signature)).grain == 1


def test_an_error_in_the_kernel_is_reported_at_the_users_line():
    source = UNSUITED.split("FERRULE_KERNEL")[0] + (
        "template <class T> FERRULE_KERNEL void wrong(In<T> x, Out<T> y) {\n"
        "  for (y = x; y > 1;) y %= 2;\n}"
    )
    with pytest.raises(ferrule.CompileError, match=r"^<inline>:4"):
        ferrule.load_inline(source).wrong(np.ones(9, np.float32))
