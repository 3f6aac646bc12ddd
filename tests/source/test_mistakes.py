"""What newcomers write: it works, or Ferrule says what is wrong."""

import subprocess
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from compilers import archive

HEAD = "#include <ferrule/ferrule.h>\nusing namespace ferrule;\n"

BUILT = """
#define A 3
#define Op 2
#define Rank 1
FERRULE_INLINE inline void twice(float x, float y) { y = 2 * x; }
template <class T>
static inline FERRULE_KERNEL void scaled(In<T> x, Out<T> y) { y = A * Op * Rank * x; }
FERRULE_KERNEL inline void copied(In<float> x, Out<float> y) { y = 0; twice(x, y); }
FERRULE_KERNEL void late(In<double> day, Out<float> y, std::string_view unit = "") { y = day; }
"""


@pytest.fixture(scope="module")
def ops():
    return ferrule.load_inline(HEAD + BUILT)


def test_the_compilers_warning_of_a_copied_result_is_shown(ops):
    with pytest.warns(UserWarning, match="parameter 'y' set but not used") as caught:
        ops.copied(1.0)
    assert [warning.lineno for warning in caught] == [7]


def test_short_macros_and_a_second_inline_do_no_harm(ops):
    assert jax.value_and_grad(ops.scaled)(2.0) == (12, 6)


@pytest.mark.filterwarnings("ignore:.*set but not used")
def test_a_double_that_jax_would_round_is_warned_of(ops):
    with pytest.warns(UserWarning, match="late: day is float64.*jax_enable_x64"):
        ops.late(np.float64(2460000.1))
    with warnings.catch_warnings(action="error"):
        assert [ops.late(day) for day in (np.float64(0.5), jnp.float32(0.5))] == [0.5, 0.5]


def test_a_lone_surrogate_is_refused_wherever_it_is(ops):
    with pytest.raises(ValueError, match="late: unit holds the lone surrogate"):
        ops.late(0.5, unit="\ud800")
    with pytest.raises(ferrule.CompileError, match=r"<inline>:3: .*lone surrogate"):
        ferrule.load_inline(HEAD + 'auto text = "\ud800";')
    for options in ({"defines": {"A": "\ud800"}}, {"cxx_flags": ["-DA=\ud800"]}):
        with pytest.raises(ValueError, match="lone surrogate"):
            ferrule.load_inline(HEAD, **options)


def test_cuda_habits_get_their_remedies():
    text = "FERRULE_KERNEL void f(Sum<int> y) { atomicAdd(y, threadIdx.x); }\n__device__ int g();"
    with pytest.raises(ferrule.CompileError, match=r"(?s)FERRULE_INLINE.*Index.*as a Sum"):
        ferrule.load_inline(HEAD + text)


def test_a_path_is_not_taken_for_text_nor_a_list_for_a_path():
    with pytest.raises(ferrule.CompileError, match="for a file, use load"):
        ferrule.load_inline("src/ops.cc")
    with pytest.raises(TypeError, match=r"load\(\*paths\)"):
        ferrule.load(["a.cc", "b.cc"])


def test_a_shared_library_that_was_rebuilt_is_not_run_stale(tmp_path):
    def rebuild(number):
        archive(tmp_path, number)
        subprocess.run(["c++", "-shared", "v.o", "-o", "librebuilt.so"], cwd=tmp_path, check=True)

    def load():
        text = HEAD + "int v();\nFERRULE_FUNCTION void f(Out<int> y) { y = v(); }"
        return ferrule.load_inline(text, libraries=["rebuilt"], library_dirs=[tmp_path]).f

    rebuild(1)
    first = load()
    assert first() == 1
    rebuild(2)
    with pytest.raises(ferrule.CompileError, match=r"librebuilt\.so has changed.*new process"):
        load()
