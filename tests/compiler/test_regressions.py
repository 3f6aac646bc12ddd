"""Faults that fuzzing or reading found, each cut down to a few lines."""

import platform

import jax
import numpy as np
import pytest

import ferrule
from compiler.inputs import compiler_input
from ferrule import _compiler
from processes import run_python

PREAMBLE = "#include <ferrule/ferrule.h>\nusing namespace ferrule;\n"


def load(text, flags=(), **options):
    return ferrule.load_inline(PREAMBLE + text, cxx_flags=["-O0", *flags], **options).f


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flag is for x86")
def test_a_gang_of_bytes_may_be_smaller_than_a_word(monkeypatch):
    monkeypatch.setenv("FERRULE_LANES", "always")
    op = load(
        "FERRULE_KERNEL void f(In<int8_t> k, In<double> x, Out<double> y) { y = x * k / (x + 1); }",
        ["-march=x86-64"],
    )
    k, x = np.arange(-4, 5, dtype=np.int8), np.arange(9.0)
    with jax.enable_x64():
        assert op.explain(k, x).lanes == 4
        np.testing.assert_allclose(op(k, x), x * k / (x + 1))


def test_a_gradient_with_sparse_memory_is_linked_with_the_library_that_holds_it():
    op = load("""
        FERRULE_KERNEL void f(Index<"n"> at, In<int, "n"> slots, InOut<float, "n"> x) {
          x(slots(at)) *= 2;
          if (x(slots(at)) > 4) x(slots(at)) *= x(slots(at));
        }""")
    slots, x = np.int32([2, 0, 1]), np.float32([1, 3, 2])
    np.testing.assert_array_equal(jax.grad(lambda x: op(slots, x).sum())(x), [2, 24, 2])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("call void @ferrule.effect.check(float 1.0)", "without its arguments"),
        ("call void @ferrule.effect.check(ptr null, i32 0, i64 1, i64 2)", "points to nothing"),
        ("%i = call i64 @ferrule.coordinate(i32 3)", "an axis that the Index lacks"),
        ("%i = bitcast { i32 } zeroinitializer to i32", "the bits of a struct"),
    ],
)
def test_the_reader_refuses_what_llvm_would_never_write(line, cause):
    op = load("FERRULE_KERNEL void f(In<float> x, Out<float> y) { y = x; }")
    _, request = compiler_input(op, np.float32(1))
    text = f"define void @ferrule_invocation(ptr %x, ptr %y) {{\n  {line}\n  ret void\n}}\n"
    with pytest.raises(_compiler.Refusal, match=cause):
        _compiler.compile(text.encode(), request)


def test_an_unoptimised_build_with_a_static_value_says_how_it_runs():
    source = """
        FERRULE_KERNEL void f(In<float> x, In<float, "n"> c, Out<float> y, int gain = 2) {
          for (int64_t k = 0; k < c.size(); ++k) y = y * x + c(k) * gain;
        }"""
    run_python(f"""
        import ferrule, numpy as np
        op = ferrule.load_inline({PREAMBLE + source!r}, cxx_flags=["-O0"]).f
        x, c = np.linspace(-1, 1, 100, dtype="float32"), np.arange(50, dtype="float32")
        assert "batch members" in str(op.explain(x, c))
        np.testing.assert_allclose(op(x, c), 2 * np.polyval(c, x), 1e-4, 1e-3)""")


def test_an_index_from_a_long_hash_does_not_hold_up_the_compiler():
    source = """
        FERRULE_KERNEL void f(In<float, "n"> x, Out<float, "n"> y) {
          for (int64_t i = 0; i < y.size(); ++i) {
            uint32_t hash = i;
            #pragma unroll
            for (int round = 0; round < 48; ++round) hash = (hash ^ hash >> 15) * 2654435761u;
            y(i) = x(hash % x.size());
          }
        }"""
    run_python(f"""
        import ferrule, numpy as np
        op = ferrule.load_inline({PREAMBLE + source!r}, cxx_flags=["-O0"]).f
        hashes = np.arange(100, dtype="uint32")
        for _ in range(48):
            hashes = (hashes ^ hashes >> 15) * np.uint32(2654435761)
        np.testing.assert_array_equal(op(np.arange(100, dtype="float32")), hashes % 100)""")


def test_a_running_total_that_a_second_variable_follows_keeps_its_start():
    op = load("""
        FERRULE_KERNEL void f(In<int, "n"> x, In<int> start, Out<int, "n"> y) {
          int total = start, shown = -1;
          for (int64_t i = 0; i < x.size(); ++i) {
            y(i) = shown;
            shown = total += x(i);
          }
        }""")
    x = np.int32([1, 2, 3, 4, 5])
    np.testing.assert_array_equal(op(x, np.int32(100)), [-1, *(100 + np.cumsum(x[:-1]))])


def test_a_guard_outlives_the_count_of_the_loop_that_it_guards():
    op = load(
        """FERRULE_KERNEL void f(In<float, "n"> x, Out<float> y) {
          if (x.size() % 2 == 0) for (int64_t i = 0; i != x.size(); i += 2) y += x(i) * x(i + 1);
        }""",
        ["-O3"],
    )
    assert [op(np.arange(1, n + 1, dtype="float32")) for n in (4, 5)] == [14, 0]


def test_jammed_steps_pop_all_that_they_pushed():
    op = load("""
        FERRULE_KERNEL void f(Team team, In<float, "n"> x, In<float, "m,n"> w, Out<float, "m"> y) {
          team.for_each(y.size(), [&](int64_t j) {
            float s = 0;
            for (int64_t k = 0; k < x.size(); ++k) s += w(j, k) * x(k);
            y(j) = j < 4 ? tanh(s) : 2 * s;
          });
        }""")
    random = np.random.default_rng(0)
    x, w = (random.normal(0, 0.5, (rows, 16)).astype("float32") for rows in (20000, 6))
    slopes = np.where(np.arange(6) < 4, 1 - np.tanh(x @ w.T) ** 2, 2)
    np.testing.assert_allclose(jax.grad(lambda x: op(x, w).sum())(x), slopes @ w, atol=1e-4)


def test_a_gradient_sees_what_a_recursive_helper_writes_between_steps():
    op = load("""
        void halve(float* s, int from, int to) {
          if (to - from == 1) return void(s[from] *= 0.5f);
          halve(s, from, (from + to) / 2);
          halve(s, (from + to) / 2, to);
        }
        FERRULE_KERNEL void f(In<float, "n"> x, In<int> k, Scratch<float, "n"> s, Out<float> y) {
          float sum = 0;
          for (int i = 0; i < x.size(); ++i) s(i) = x(i);
          for (int step = 0; step < k; ++step) {
            for (int i = 0; i < x.size(); ++i) sum += s(i) * s(i);
            halve(&s(0), 0, x.size());
          }
          y = sum;
        }""")
    x = np.float32([1, 2, 3, 4])
    np.testing.assert_array_equal(jax.grad(op)(x, 3), 2 * x * (1 + 1 / 4 + 1 / 16))


def test_a_large_gradient_keeps_what_a_recursive_helper_adds():
    op = load("""
        float squares(const float* x, int n) {
          return n == 1 ? *x * *x : squares(x, n / 2) + squares(x + n / 2, n - n / 2);
        }
        FERRULE_KERNEL void f(In<float, "n"> x, Out<float> y) {
          float sum = 0;
          for (int i = 0; i < x.size(); ++i) sum += x(i);
          y = sum + squares(&x(0), x.size());
        }""")
    x = np.arange(320000, dtype="float32").reshape(-1, 16)
    np.testing.assert_array_equal(jax.grad(lambda x: op(x).sum())(x), 1 + 2 * x)


@pytest.mark.parametrize("gain", ["gain()", "(fetch(&found), found)"])
def test_a_library_that_keeps_a_float_refuses_the_gradient_whatever_it_returns(tmp_path, gain):
    (tmp_path / "gain.c").write_text(
        "static float kept; int keep(float x) { kept = x; return 0; } float gain() { return kept; }"
        "int fetch(float* to) { *to = kept; return 0; }"
    )
    (tmp_path / "op.cc").write_text(
        PREAMBLE + 'extern "C" { int keep(float); float gain(); int fetch(float*); }\n'
        "FERRULE_KERNEL void f(In<float> x, Out<float> y) {"
        f"  float found; keep(x); y = x * {gain}; }}"
    )
    with pytest.raises(ferrule.CompileError, match="passes through `keep`"):
        jax.grad(ferrule.load(tmp_path / "op.cc", tmp_path / "gain.c").f)(3.0)


def test_a_linked_function_replaces_a_weak_one(tmp_path):
    (tmp_path / "hook.cc").write_text("float hook(float x) { return 10 * x; }")
    (tmp_path / "op.cc").write_text(
        PREAMBLE + "__attribute__((noinline, weak)) float hook(float x) { return x; }\n"
        "FERRULE_KERNEL void f(In<float> x, Out<float> y) { y = hook(x); }"
    )
    with jax.default_device("cpu"):
        assert ferrule.load(tmp_path / "op.cc", tmp_path / "hook.cc").f(2.0) == 20


def test_a_step_of_a_team_on_cuda_has_the_same_thread_on_its_way_back():
    op = load(
        """FERRULE_KERNEL void f(Team team, In<float, "n"> x, In<int, "n"> k, In<float, "n"> w,
                                 Out<float, "n"> y) {
          team.for_each(x.size(), [&](int64_t i) {
            float terms[3] = {x(i), x(i) * x(i), sin(x(i))};
            if (const float v = terms[k(i)]; v > 0) y(i) = v * v * w(i);
          });
        }""",
        ["-O1"],
        simulate_cuda=True,
    )
    random = np.random.default_rng(0)
    x, w = random.normal(size=(2, 2100, 64)).astype("float32")
    k = random.integers(0, 3, x.shape, "int32")
    v, slope = np.choose(k, [x, x * x, np.sin(x)]), np.choose(k, [1, 2 * x, np.cos(x)])
    found, _ = jax.grad(lambda x, w: op(x, k, w).sum(), (0, 1))(x, w)
    np.testing.assert_allclose(found, np.where(v > 0, 2 * v * slope * w, 0), rtol=1e-4)


def test_a_value_that_is_built_as_written_draws_in_the_order_of_its_gradient():
    op = load("""
        float first(float a, float) { return a; }
        FERRULE_KERNEL void f(In<float> x, Out<float> y) {
          if (x < 0) throw 1;
          auto next = [state = 0]() mutable { return float(++state); };
          y = x * first(next(), next());
        }""")
    with jax.default_device("cpu"):
        assert jax.value_and_grad(op)(1.0) == (1, 1)


def test_a_library_gets_a_short_integer_with_its_sign_extended(tmp_path):
    # It takes the whole register, as code that Clang builds does.
    (tmp_path / "half.c").write_text("float halved(int v) { return v * 0.5f; }")
    (tmp_path / "op.cc").write_text(
        PREAMBLE + 'extern "C" float halved(int16_t);\n'
        "FERRULE_KERNEL void f(In<int16_t> v, Out<float> y) { y = halved(v); }"
    )
    with jax.default_device("cpu"):
        assert ferrule.load(tmp_path / "op.cc", tmp_path / "half.c").f(np.int16(-4)) == -2


def test_lanes_look_up_a_table_of_small_longs():
    op = load("""FERRULE_KERNEL void f(In<int> month, In<float> x, Out<float> y) {
          static constexpr int64_t days[] = {31, 28, 31, 30};
          y = x * days[month];
        }""")
    assert op(np.arange(40) % 4, np.ones(40)).tolist() == [31, 28, 31, 30] * 10


def test_a_kernel_that_throws_has_the_last_array_of_a_struct_checked():
    op = load("""FERRULE_KERNEL void f(In<float> x, In<int> k, Out<float> y) {
          if (x < 0) throw 1;
          struct { float a[4]; } rows[2] = {{x, 2, 3, 4}, {5, 6, 7, 8}};
          y = rows[k % 1].a[k];
        }""")
    with jax.default_device("cpu"):
        assert op(1.0, 3) == 4
        with pytest.raises(jax.errors.JaxRuntimeError, match="index 5 is out of range"):
            op(1.0, 5).block_until_ready()


def test_a_kernel_that_is_built_as_written_keeps_a_flag_of_the_hosts_compiler():
    op = load(
        "FERRULE_KERNEL void f(In<float> x, Out<float> y) { if (x < 0) throw 1; y = sizeof L'a'; }",
        ["-fshort-wchar"],
    )
    with jax.default_device("cpu"):
        assert op(1.0) == 2
