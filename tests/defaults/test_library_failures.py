"""What the standard library throws fails a call on CUDA, also in code that is built as written."""

import re

import jax
import numpy as np
import pytest

import ferrule
from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions
from ferrule._source import read_text
from processes import run_python

SOURCE = """#include <ferrule/ferrule.h>
#include <array>
#include <optional>
#include <variant>
using namespace ferrule;
FERRULE_INLINE float take(int how, int i, float x) {
  const std::array<float, 2> row = {1, x};
  std::optional<float> maybe;
  std::variant<int, float> either = 1;
  if (i < 2) maybe = x, either = x;
  if (how == 0) return row.at(i);
  if (how == 1) return std::array(row).at(i);
  if (how == 2) return maybe.value();
  if (how == 3) return std::get<float>(either);
  return std::string_view("ab").at(i) == 'b' ? x : 0;
}
FERRULE_KERNEL void f(In<int> how, In<int> i, In<float> x, Out<float> y) {
  y = take(how, i, x);
  asm volatile("");
}
"""
CAUSES = ["out_of_range"] * 2 + ["bad_optional_access", "bad_variant_access", "out_of_range"]


@pytest.mark.simulated
def test_on_the_simulator(platform):
    if platform == "cpu":
        pytest.skip("the source is for CUDA")
    code = f"""
        import jax, numpy as np, ferrule
        f = ferrule.load_inline({SOURCE!r}, language="cuda", simulate_cuda=True).f
        for how in range(5):
            try:
                ferrule.block_until_ready(f(how, np.int32([1, 2]), 7.0))
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                print("throws an exception" in str(error))
            assert ferrule.block_until_ready(f(how, 1, 7.0)) == 7
    """
    assert run_python(code, env={"JAX_PLATFORMS": "cpu"}).stdout.split() == ["True"] * len(CAUSES)


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_nvcc_keeps_each_failure():
    failing = "".join(
        f'extern "C" __global__ void k{how}(float* y) {{ *y = take({how}, 2, *y); }}\n'
        for how in range(len(CAUSES))
    )
    source = read_text(SOURCE + failing, BuildOptions(simulate_cuda=True), "cuda")
    job = source.job(epilogue="//", label="failing", target="cuda")
    ptx = jobs._run(job, "building", ["-ptx", "-o", "out"], "out", link=False).path.read_text()
    texts = {
        name: bytes(map(int, numbers.split(","))).decode()
        for name, numbers in re.findall(r"(\$str[$\d]*)\[\d+\] = \{(.*?)\}", ptx)
    }
    for how, cause in enumerate(CAUSES):
        body = ptx[ptx.index(f".entry k{how}(") :].partition("\n}")[0]
        assert "exit;" in body
        assert "st.global" not in body
        assert any(cause in texts[name] for name in re.findall(r"\$str[$\d]*", body))


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_nvcc_builds_the_kernel():
    f = ferrule.load_inline(SOURCE, language="cuda", simulate_cuda=False).f
    traced = jax.jit(f).trace(0, np.int32([1, 2]), 7.0)
    assert "ferrule" in traced.lower(lowering_platforms=("cuda",)).as_text()
