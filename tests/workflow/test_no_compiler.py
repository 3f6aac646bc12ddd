"""A machine with no compiler, linker or headers builds with the ziglang package alone."""

import json
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import push_forward
from derivatives import test_complex, test_ordinary_code


@pytest.fixture
def remove_compilers(monkeypatch, tmp_path):
    def remove():
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.setenv("PATH", str(tmp_path / "nothing"))

    with jax.default_device("cpu"):
        yield remove


def test_a_kernel_and_its_gradient_need_no_file_of_the_system(
    remove_compilers, tmp_path, monkeypatch
):
    remove_compilers()
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    source = """#include <cmath>
        using namespace ferrule;
        constexpr float kTwo = std::sqrt(4.0f);
        FERRULE_KERNEL void wave(In<float> x, Out<float> y, float k = M_PI) {
          y = sin(kTwo * k * x);
        }
    """
    got = jax.value_and_grad(ferrule.load_inline(source, libraries=["m"]).wave)(0.1)
    np.testing.assert_allclose(got, jax.value_and_grad(lambda x: jnp.sin(2 * np.pi * x))(0.1), 1e-5)
    manifests = (path.read_text().partition("\n")[2] for path in tmp_path.rglob("manifest"))
    inputs = {path for text in manifests for path in json.loads(text)["inputs"]}
    assert any("libcxx/include/cmath" in path for path in inputs)
    assert not [
        path for path in inputs if path.startswith(("/usr/include", "/usr/lib/gcc", "/bin"))
    ]


@pytest.mark.parametrize(
    "header", ["structs", "pointers", "algorithms", "numbers", "eigen", "heap", "storage"]
)
def test_ordinary_code_has_the_values_and_slopes_of_the_systems_build(
    remove_compilers, tmp_path, header
):
    cases = test_ordinary_code.Cases(header, tmp_path)
    remove_compilers()
    op, rows = cases.op("double"), test_ordinary_code.ROWS
    with jax.enable_x64(True):
        cases.assert_close(op(rows), cases.values(rows), 1e-7)
        cases.assert_close(jax.jit(jax.vmap(jax.jacrev(op)))(rows), cases.slopes(rows), 1e-7)


def test_complex_functions_have_their_slopes_on_the_axes(remove_compilers):
    remove_compilers()
    op = test_complex.every(ferrule.load_inline, "std::complex", test_complex.TWINS)
    at_zero = ["exp(z)", "cos(z)", "cosh(z)", "asin(z)", "atan(z)", "pow(z, 1)", "abs(z)"]
    with jax.enable_x64(True):
        inputs = [test_complex.Z, test_complex.W]
        pairs = zip(
            push_forward(op, inputs), push_forward(test_complex.stacked, inputs), strict=True
        )
        for got, expected in pairs:
            np.testing.assert_allclose(got, expected, 1e-9, 1e-9)
        op = test_complex.every(ferrule.load_inline, "std::complex", at_zero)
        tangents = jax.jvp(lambda z: op(z, 1j), (0j,), (1 + 2j,))[1]
        np.testing.assert_allclose(tangents, np.array([1, 0, 0, 1, 1, 1, 0]) * (1 + 2j))


def test_an_index_one_past_a_standard_array_fails(remove_compilers):
    remove_compilers()
    source = """#include <array>
        FERRULE_KERNEL void pick(ferrule::In<int> i, ferrule::Out<int> y) {
          struct { std::array<int, 3> a; int next; } s{{i, 2, 3}, 4};
          y = s.a[i];
        }"""
    pick = ferrule.load_inline(source).pick
    assert pick(2) == 3
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of range"):
        pick(3).block_until_ready()


def test_a_function_can_use_the_compiled_part_of_the_library(remove_compilers, capfd):
    remove_compilers()
    source = """#include <iostream>
        #include <stdexcept>
        #include <string>
        FERRULE_FUNCTION void say(ferrule::In<int> n, ferrule::Out<int> y) {
          if (n < 0) throw std::runtime_error("got " + std::to_string(n));
          std::cout << std::string(y = n, '*') << std::endl;
        }"""
    say = ferrule.load_inline(source).say
    assert say(3) == 3 and "***\n" in capfd.readouterr().out
    with pytest.raises(jax.errors.JaxRuntimeError, match="say: got -1"):
        say(-1).block_until_ready()


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_c_library_links_and_one_of_cxx_asks_for_a_compiler(remove_compilers, tmp_path, language):
    library = Path(tmp_path / f"libin{len(language)}.so")
    command = ["cc", "-x", language, "-", "-shared", "-fPIC", "-o", library]
    subprocess.run(command, input="int seven(void) { return 7; }", text=True, check=True)
    remove_compilers()
    source = f"""extern "{language.upper()}" int seven();
        FERRULE_FUNCTION void f(ferrule::Out<int> y) {{ y = seven(); }}"""
    if language == "c":
        assert ferrule.load_inline(source, libraries=[library]).f() == 7
    else:
        with pytest.raises(ferrule.CompileError, match=r"C\+\+ library .*libin3.*install g\+\+"):
            ferrule.load_inline(source, libraries=[library]).f()
