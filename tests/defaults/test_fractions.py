"""An integer type parameter becomes a float where it would lose a fraction, and only there."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from bundling import build
from ferrule._build import toolchain

HEAD = "#include <ferrule/ferrule.h>\nusing namespace ferrule;\n"


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(Path(__file__).with_name("fractions.cc"))


def dtype_of(op, *arguments, **keywords):
    return jax.eval_shape(lambda *arrays: op(*arrays, **keywords), *arguments).dtype


@pytest.mark.parametrize(
    ("name", "expected"),
    {"constant": 0.75, "update": 1.5, "summed": 1.5, "root": 0.5, "for_floats": 1.5}.items(),
)
def test_no_spelling_drops_a_fraction(ops, name, expected):
    assert getattr(ops, name)(3) == expected


def test_the_float_is_the_one_that_jax_chooses(ops):
    with jax.enable_x64(True):
        for dtype in ("bool", "uint8", "int32", "int64"):
            x = np.ones(2, dtype)
            assert dtype_of(ops.helper, x) == jnp.sin(x).dtype


def test_transformations_and_pickles_promote_too(ops):
    again = pickle.loads(pickle.dumps(ops.helper))
    assert jax.jit(jax.vmap(again))(jnp.arange(3)).tolist() == [0, 0.5, 1]
    assert ops.helper(2**40) == 2.0**39


def test_static_values_and_defaults_count(ops):
    assert ops.effect(3) == 3.5
    assert ops.scaled(3) == 6.5
    assert dtype_of(ops.scaled, 3, shift=1) == "int32"
    assert dtype_of(ops.scaled, 3, shift=1, scale=0.5) == "float32"


def test_only_the_parameter_that_loses_is_promoted(ops):
    y, size = ops.gather(1, np.int8([2, 3]))
    assert (y, size, size.dtype) == (1.5, 4, "int32")


def test_integers_stay_where_they_lose_nothing_or_were_asked_for(ops):
    y = ops.whole(np.int32([3, 5, 9, 0]))
    assert (y, y.dtype) == (-1 + 2 + 3 + 3, "int32")
    assert dtype_of(ops.helper, 3, T=jnp.int32) == dtype_of(ops.for_integers, 3) == "int32"
    with pytest.raises(TypeError, match="shift must be an integer"):
        ops.for_integers(3, shift=0.5)
    with pytest.raises(TypeError, match="x is int32, which does not convert to T=int8"):
        ops.helper(np.int32(300), T=jnp.int8)


def test_an_op_that_no_type_suits_is_refused(ops):
    with pytest.raises(TypeError, match=r"loses a fraction at .*fractions.cc:80.*std::integral T"):
        ops.neither(3)


DEVICE_CODE = {
    "y[threadIdx.x] = T(0.5) * *x;": "float32",
    "y[0] = __shfl_sync(1, *x, 0) * 0.5f;": "float32",
    "__shared__ T s[1]; s[threadIdx.x] = *x; __syncthreads(); y[0] = sqrtf(s[0]);": "float32",
    "using R = cub::BlockReduce<T, 1>; __shared__ typename R::TempStorage s;"
    "y[0] = R(s).Sum(*x) / 2.0;": "float32",
    "\n#ifndef __CUDA_ARCH__\n#else\ny[0] = 0.5f * *x;\n#endif\n": "float32",
    "y[threadIdx.x] = 2 * *x;": "int32",
    "y[0] = __shfl_sync(1, *x, 0) + int(0.5f * blockDim.x);": "int32",
    "\n#if __CUDA_ARCH__ >= 800\ny[0] = 0.5f * *x;\n#endif\n": "float32",
    "\n#define ADA 890\n#if __CUDA_ARCH__ == ADA\ny[0] = 0.5f * *x;\n#endif\n": "float32",
}


def cuda_function(body, on_host="", headers="cub/cub.cuh", **options):
    source = "".join(f"#include <{name}>\n" for name in headers.split())
    source += f"""
    template <class T> __global__ void __launch_bounds__(32) step(const T* x, T* y) {{ {body} }}
    template <class T> FERRULE_FUNCTION void f(Context& c, In<T, "1"> x, Out<T, "1"> y) {{
      step<<<1, 1, 0, c.stream()>>>(x.data(), y.data());
      {on_host}
    }}"""
    return ferrule.load_inline(HEAD + source, language="cuda", **options).f


@pytest.mark.parametrize("body", DEVICE_CODE, ids=range(len(DEVICE_CODE)))
def test_a_cuda_function_is_promoted_for_its_kernel(body):
    assert dtype_of(cuda_function(body, simulate_cuda=True), np.int32([3])) == DEVICE_CODE[body]


def test_a_fraction_that_only_the_host_sees_is_kept():
    on_host = """
    #ifndef __CUDA_ARCH__
    const T half = 0.5;
    #endif"""
    f = cuda_function("", on_host, simulate_cuda=True)
    assert dtype_of(f, np.int32([3])) == jnp.multiply(0.5, np.int32([3])).dtype


# The kernel's body, more code for the host, their headers, and the type of the result.
FOR_NVCC = {
    "plain": ("y[threadIdx.x] = T(0.5) * *x;", "", "", "float32"),
    "curand": (
        "curandState s; curand_init(1, 0, 0, &s); atomicAdd(y, *x * curand_uniform(&s));",
        "",
        "curand_kernel.h",
        "float32",
    ),
    "groups": (
        "auto i = cooperative_groups::this_grid().thread_rank(); y[i] = x[i] * 0.5f;",
        "",
        "cooperative_groups.h",
        "float32",
    ),
    "not simulated": ("\n#ifndef FERRULE_CUDASIM\n*y = *x * 0.5f;\n#endif\n", "", "", "float32"),
    "cub": (
        "using L = cub::BlockLoad<T, 1, 1>; __shared__ typename L::TempStorage s;"
        "T v[1]; L(s).Load(x, v); *y = v[0] * 0.5f;",
        "",
        "cub/block/block_load.cuh",
        "float32",
    ),
    "thrust lambda": (
        "",
        "thrust::transform(thrust::cuda::par.on(c.stream()), x.data(), x.data() + 1, y.data(),"
        "[] __host__ __device__(T v) { return v * 0.5f; });",
        "thrust/transform.h thrust/execution_policy.h",
        "float32",
    ),
    "thrust vector": (
        "",
        "thrust::device_vector<T> v(1);"
        "thrust::for_each(v.begin(), v.end(), [] __device__(auto&& e) { e = e * 0.5f; });",
        "thrust/device_vector.h thrust/for_each.h",
        "float32",
    ),
    "thrust integers": (
        "",
        "thrust::device_vector<T> v(int(1.5f * x.size())); thrust::sort(v.begin(), v.end());"
        "thrust::counting_iterator<T> from(0);"
        "thrust::copy_n(thrust::device.on(c.stream()), from, 1, y.data());",
        "thrust/device_vector.h thrust/sort.h thrust/iterator/counting_iterator.h",
        "int32",
    ),
    "integer branch": (
        "if constexpr (std::is_integral_v<T>) *y = __vadd4(*x, *x); else *y = *x;",
        "",
        "",
        "int32",
    ),
}


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
@pytest.mark.parametrize("case", FOR_NVCC)
def test_a_function_for_nvcc_is_promoted_too(case):
    *code, expected = FOR_NVCC[case]
    assert dtype_of(cuda_function(*code), np.int32([3])) == expected


def test_a_portable_kernel_is_promoted_for_its_branch_for_a_gpu():
    source = """template <class T> FERRULE_KERNEL void f(In<T> x, Out<T> y) {
      #ifdef __CUDA_ARCH__
      y = __fmul_rn(x, 0.5f);
      #endif
    }"""
    assert dtype_of(ferrule.load_inline(HEAD + source).f, 3) == "float32"


def test_integers_are_refused_where_clang_cannot_read_what_has_floats():
    source = """
    template <class T> T scaled(T x, auto by) { return x * by + only_for_gcc(); }
    template <class T> FERRULE_FUNCTION void f(In<T> x, Out<T> y) { y = scaled<T>(x, 0.5); }
    template <class T> FERRULE_FUNCTION void g(In<T> x, Out<T> y) { y = scaled<T>(x, 2); }
    template <std::integral T> FERRULE_FUNCTION void h(In<T> x, Out<T> y) { y = scaled<T>(x, 0.5); }
    """
    helper = "#include <concepts>\n#ifndef FERRULE_READING\nint only_for_gcc();\n#endif\n"
    ops = ferrule.load_inline(HEAD + helper + source)
    with pytest.raises(TypeError, match=r"cannot tell .*<inline>:8: .*only_for_gcc.*pass T="):
        dtype_of(ops.f, 3)
    assert dtype_of(ops.f, 3, T=jnp.int32) == dtype_of(ops.g, 3) == dtype_of(ops.h, 3) == "int32"


def test_a_bundle_promotes_with_no_compiler(tmp_path):
    source = "template <class T> FERRULE_KERNEL void f(In<T> x, Out<T> y) { y = 0.5f * x; }"
    (tmp_path / "f.cc").write_text(HEAD + source)
    options = ("--types=float32,int32", "--cpu=baseline", "--no-derivatives")
    build(tmp_path / "f.cc", tmp_path / "out", *options)
    f = ferrule.load(tmp_path / "out").f
    assert (f(3), f(np.int8(3)), f(3, T=jnp.int32)) == (1.5, 1.5, 1)


def test_an_infinity_needs_a_float_unless_the_code_asks_whether_there_is_one(ops):
    assert (ops.from_infinity(3), dtype_of(ops.from_infinity, 3)) == (3, "float32")
    assert (ops.from_a_limit(3), dtype_of(ops.from_a_limit, 3)) == (3, "int32")
