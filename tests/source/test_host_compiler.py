"""Clang reads declarations, but a default means what it does to the compiler that builds it."""

import inspect
import shutil

import jax
import pytest

import ferrule

HEAD = "#include <ferrule/ferrule.h>\n#include <cmath>\nusing namespace ferrule;\n"
ONLY_GCC = "enum Size { small = int(std::sqrt(16.0)), large };\n"


@pytest.fixture(autouse=True)
def _with_gcc(monkeypatch):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    monkeypatch.setenv("CXX", "g++")


def test_conditions_on_the_compiler_get_the_hosts_answer():
    ops = ferrule.load_inline(
        HEAD
        + """
        #if __GNUC__ >= 9 && !defined(__clang__)
        constexpr int kWidth = __GNUC__;
        #else
        constexpr int kWidth = 1;
        #endif
        FERRULE_FUNCTION void both(Out<int32_t> given, Out<int32_t> built, int width = kWidth) {
          given = width, built = kWidth;
        }
        """
    )
    given, built = ops.both()
    assert given == built > 1


def test_text_keeps_its_line_ends_and_may_be_empty():
    ops = ferrule.load_inline(
        HEAD
        + """
        constexpr char kText[] = R"(c\nd)";
        FERRULE_EFFECT void f(std::string_view a = R"(a\nb)", std::string_view b = kText,
                              std::string_view c = {}) {}
        """
    )
    defaults = [each.default for each in inspect.signature(ops.f).parameters.values()]
    assert defaults == ["a\nb", "c\nd", ""]


def test_a_constant_that_only_gcc_folds_is_not_made_up():
    op = "FERRULE_FUNCTION void f(Out<int32_t> y, int n = large) { y = n; }"
    assert ferrule.load_inline(HEAD + ONLY_GCC + op).f() == 5


def test_an_enum_whose_values_clang_made_up_is_refused():
    op = "FERRULE_FUNCTION void f(Out<int32_t> y, Size size) { y = size; }"
    with pytest.raises(ferrule.CompileError, match="misread this enum"):
        ferrule.load_inline(HEAD + ONLY_GCC + op).f(size="large")


@pytest.mark.parametrize("language", ["c++", "cuda"])
def test_a_kernel_may_use_a_constant_that_only_gcc_folds(language):
    source = """constexpr double kRoot = std::sqrt(6.25);
        FERRULE_KERNEL void f(In<float> x, Out<float> y) { y = kRoot * x; }"""
    f = ferrule.load_inline(HEAD + source, language=language, simulate_cuda=language == "cuda").f
    assert jax.grad(f)(1.0) == 2.5


def test_a_default_of_simulated_cuda_source_is_evaluated():
    source = """
        __global__ void fill(float* y, float value) { *y = value; }
        FERRULE_FUNCTION void f(Out<float, "1"> y, Context& ctx, float value = std::sqrt(6.25)) {
          fill<<<1, 1, 0, ctx.stream()>>>(y.data(), value);
        }
    """
    assert ferrule.load_inline(HEAD + source, language="cuda", simulate_cuda=True).f() == 2.5
