"""A kernel has its own copy of a source's variables, so it may share only those that stay."""

import jax.numpy as jnp
import pytest

import ferrule
from ferrule._build import toolchain
from ferrule._build.options import BuildOptions
from ferrule._source import shared_variables, snapshot
from ferrule._source.unit import Unit

HEAD = "#include <ferrule/ferrule.h>\n#include <vector>\nusing namespace ferrule;\n"
OPS = """{}
FERRULE_EFFECT void set(In<float> v) {{ {}; }}
template <class T> FERRULE_KERNEL void scale(In<T> x, Out<T> y) {{ y = x * {}; }}
"""


def test_load_names_the_variable_the_ops_and_the_change():
    message = "<inline>:4: the kernel scale and the effect set both use g, which <inline>:5 may"
    with pytest.raises(ferrule.CompileError, match=f"{message}.*as an argument"):
        ferrule.load_inline(HEAD + OPS.format("static float g = 1;", "g = v", "g"))


def test_tables_constants_and_the_variables_of_effects_go_on_working():
    ops = ferrule.load_inline(
        HEAD
        + """
        static float table[] = {1, 2, 3};
        static const std::vector<float> steps(3, 10.f);
        static float total = 0;
        FERRULE_EFFECT void add(In<int32_t> i, Out<float> y) { y = total += table[i] + steps[i]; }
        FERRULE_KERNEL void at(In<int32_t> i, Out<float> total) { total = table[i] + steps[i]; }
        """
    )
    assert (ops.add(0), ops.add(2)) == (11, 24)
    assert ops.at(jnp.arange(3)).tolist() == [11, 12, 13]


CHANGED = [
    ("float g;", "g += v", "g"),
    ("int a = 1, g = 2;", "++g", "g"),
    ("int g{2};", "g <<= 1", "g"),
    ("namespace n { inline float g = 1; }", "n::g = v", "n::g"),
    ("static float g[2][3] = {};", "g[1][2] = v", "g[1][2]"),
    ("static float g[4];", "std::fill(g, g + 4, v)", "g[0]"),
    ("static float g[4];", "float* p = g; *p = v", "g[0]"),
    ("static float g[4];", "for (auto& e : g) e = v", "g[0]"),
    ("static float g;", "memcpy(&g, &v, 4)", "g"),
    ("static float g;", "float& r = g; r = v", "g"),
    ("static float g;", "float t = v; std::swap(t, g)", "g"),
    ("static float g;", "std::cin >> g", "g"),
    ("const float a[] = {1}; const float* g = nullptr;", "g = a", "g[0]"),
    ("float* const g = new float[1];", "g[0] = v", "g[0]"),
    ("float* g = new float[1];", "*g = v", "g[0]"),
    ("std::vector<float> g(4);", "g.assign(4, v)", "g[0]"),
    ("std::vector<float> g;", "g.at(0) = v", "g[0]"),
    ("std::vector<float> g;", "std::fill(g.begin(), g.end(), v)", "g[0]"),
    ("std::array<float, 2> g;", "std::ranges::fill(g, v)", "g[0]"),
    ("std::atomic<float> g;", "g.store(v)", "g"),
    ("struct C { float k; } g;", "g.k = v", "g.k"),
    ("struct C { float k[2]; } g;", "std::fill_n(g.k, 2, v)", "g.k[0]"),
    ("struct C { float k; void put(float v) { k = v; } }; C g;", "g.put(v)", "g.k"),
    ("struct C { static inline float g = 1; };", "C::g = v", "C::g"),
    (
        "float g; struct C { void put(float); }; void C::put(float v) { g = v; }",
        "C().put(v)",
        "g",
    ),
    ("float g; void put(float v) { g = v; } float get() { return g; }", "put(v)", "get()"),
    ("float g; void put(float v, float& to) { to = v; }", "put(v, g)", "g"),
    ("float g; auto put = [](float v) { g = v; };", "put(v)", "g"),
    ("float& g() { static float k = 1; return k; }", "g() = v", "g()"),
    ("float keep(float v) { static float g = 1; return v ? g = v : g; }", "keep(v)", "keep(0)"),
    ("float g[2]; void a(float* p) { *p = 1; } void b(float p[]) { a(p); }", "b(g)", "g[0]"),
    ("float g;", "(g) = v", "g"),
    ("struct C { C& at() { static C c; return *this; } static float g; };", "C::g = v", "C::g"),
    ("int* g = new int;", "--*g", "g[0]"),
    ("struct C { float a, b; } g;", "auto& [a, b] = g; a = v", "g.a"),
    ("float (*g)(float);", "g = ::sinf", "g(1)"),
    ("float* g; void fill(float* p);", "fill<<<1, 2>>>(g)", "g[0]"),
    ("int g;", 'printf("%d", g)', "g++"),
    (
        "float g; void cudaMemcpyToSymbol(const float&, const void*, int);",
        "cudaMemcpyToSymbol(g, &v, 4)",
        "g",
    ),
    (
        "float g; struct K { float f() const; }; float K::f() const { return g; }",
        "g = v",
        "K().f()",
    ),
    ("float g; struct K { void a(float g); void b(float w) { g = w; } };", "K().b(v)", "g"),
    ("float g; int load(float& r) { return r = 1; }", "std::optional<int> t(load(g))", "g"),
    ("float g; void s(float& r) { r = 1; }", "std::thread t(s, std::ref(g))", "g"),
    ("float g;", "static bool once = [] { std::cin >> g; return true; }()", "g"),
    ("float g[2];", "std::copy(&v, &v + 1, g)", "g[0]"),
    ("std::vector<float> g(INT8_MAX);", "g[0] = v", "g[0]"),
    ("std::vector<float> g;", "std::copy(&v, &v + 1, std::back_inserter(g))", "g[0]"),
    ("std::tuple<float> g;", "std::get<0>(g) = v", "std::get<0>(g)"),
    ("std::vector<float> g;", "std::span<float> p(g); p[0] = v", "g[0]"),
    ("struct C { float t[2]; } g;", "memcpy(g.t + 1, &v, 4)", "g.t[1]"),
    ("float g; template <class U> struct K { static U f() { return g; } };", "g = v", "K<T>::f()"),
    (
        "float g; struct W { float& r; W(float& r) : r(r) {} void put() { r = 1; } };",
        "W(g).put()",
        "g",
    ),
    ("float g; struct C { float k = g; };", "g = v", "C{}.k"),
    ("float g; struct C { float k = g; C() {} };", "g = v", "C().k"),
    ("float g;", "float& r{g}; r = v", "g"),
    ("float g; auto get = [](auto v) { return g; };", "g = v", "get(x)"),
    ("float g; template <class U> struct F { U operator()() { return g; } };", "g = v", "F<T>()()"),
    ("float g; struct G { auto operator()(auto) { return g; } } f;", "g = v", "f(x)"),
    ("float g;", "auto put = [](float& r) { r = 1; }; put(g)", "g"),
]
UNCHANGED = [
    ("float g = 2, last;", "last = g == v ? -g : sqrt(g) * g", "g"),
    ("int g = 3, last;", "if (g) last = (last & g) + (last >> g)", "g"),
    ("float g[2] = {1, 2}, last;", "for (float e : g) last = std::max(e, g[1])", "g[0]"),
    ("float g[2] = {1, 2}, out[2];", "std::copy(g, g + sizeof g / 4, out)", "g[0]"),
    ("float g[2], last; float sum(const float* p) { return *p; }", "last = sum(g)", "sum(g)"),
    ("float g[2], last; float sum(float* p) { return *p; }", "last = sum(g)", "sum(g)"),
    ("float g[2], last;", "const float* p = g; last = *p", "g[0]"),
    ("std::vector<float> g = {1, 2}; float last;", "last = g.size() + g.back()", "g[0]"),
    (
        "struct C { float get() const { return 1; } } g; float last;",
        "last = g.get()",
        "g.get()",
    ),
    ("float g[2]; bool fill() { return g[0] = 1; } bool ok = fill();", "if (ok) g[0]", "g[0]"),
    ("const float& at() { static float g = 1; return g; }", "at()", "at()"),
    ("struct C { float k; }; C& at() { static C g; return g; }", "at().k", "at().k"),
    ("float g, h;", "g = v", "h"),
    ("float (*g)(float) = ::sinf; void apply(float (*)(float));", "apply(g)", "g(1)"),
    ("float g; void show(float);", "show<<<1, 2>>>(g)", "g"),
    ("float g[2]; float f(float* p) { return *p ? f(p + 1) : 0; }", "f(g)", "g[0]"),
    ("float x;", "x = v", "2"),
    ("float g; float twice(float g) { return 2 * g; }", "g = v", "twice(2)"),
    ("float g; struct C { float g; };", "g = v", "C{}.g"),
    ("float g = 1;", "float g = 0; g += v", "g"),
    ("thread_local float g; float f() { return g = 1; }", "f()", "f()"),
    (
        "std::vector<float> g(2); float last;",
        "last = std::accumulate(g.begin(), g.end(), v)",
        "g[0]",
    ),
    ("extern float g;", "g = v", "g"),
    (
        "struct V { float a; void grow() { ++a; } }; V g(float); V g(float a) { return {a}; }",
        "g(v).grow()",
        "g(1).a",
    ),
    ("int g = 1, last;", "last = g << 2; std::cout << g; float a{g}, b(g)", "g"),
    ("float g = 1;", "auto twice = [](float r) { return r *= 2; }; twice(g)", "g"),
]
HEADERS = "algorithm array atomic cstring iostream numeric optional span thread tuple"


def conflicts(unit, **options):
    try:
        shared_variables.check(unit, **options)
    except ferrule.CompileError as error:
        return str(error).splitlines()
    return []


def refused(cases):
    """Each case is a line of one source."""
    lines = [f"#include <{name}>" for name in HEADERS.split()] + [HEAD + "#line 1"]
    for i, case in enumerate(cases):
        lines.append(f"namespace case{i} {{ {OPS.format(*case)} }}".replace("\n", " "))
    taken = snapshot.take("/a.cc", "\n".join(lines), ())
    found = conflicts(Unit("a.cc", "c++", taken, BuildOptions.create()))
    return {cases[int(message.split(":")[1]) - 1] for message in found}


def test_a_variable_that_may_change_is_refused():
    assert set(CHANGED) - refused(CHANGED) == set()


def test_a_variable_that_stays_or_is_not_shared_is_accepted():
    assert refused(UNCHANGED) == set()
    # The same text is refused once there is something to refuse.
    spoilt = [(f"{a} float z;", f"{b}; z = v", f"{c} * z") for a, b, c in UNCHANGED]
    assert set(spoilt) - refused(spoilt) == set()


def test_a_cache_inside_a_function_of_a_header_is_that_functions_own_affair(tmp_path):
    (tmp_path / "sizes.h").write_text("inline int size() { static int n; return n ? n : n = 4; }")
    text = HEAD + OPS.format('#include "sizes.h"', 'require(size() == v, "another size")', "size()")
    ops = ferrule.load_inline(text, include_dirs=[tmp_path])
    ops.set(4.0)
    assert ops.scale(2.0) == 8


def test_a_setting_inside_a_function_of_a_header_is_refused(tmp_path):
    header = "inline float gain(float v = 0) { static float g = 1; return v ? g = v : g; }"
    (tmp_path / "gain.h").write_text(header)
    text = HEAD + OPS.format('#include "gain.h"', "gain(v)", "gain()")
    with pytest.raises(ferrule.CompileError, match=r"gain\.h:1: the kernel scale and the effect"):
        ferrule.load_inline(text, include_dirs=[tmp_path])


def test_a_header_that_lends_its_local_static_is_refused(tmp_path):
    (tmp_path / "gain.h").write_text("inline float& gain() { static float g = 1; return g; }")
    text = HEAD + OPS.format('#include "gain.h"', "gain() = v", "gain()")
    with pytest.raises(ferrule.CompileError, match=r"gain\.h:1: the kernel scale and the effect"):
        ferrule.load_inline(text, include_dirs=[tmp_path])


def test_a_template_function_shares_no_changing_variable():
    text = HEAD + OPS.format("float g;", "g = v", "g").replace("KERNEL", "FUNCTION")
    with pytest.raises(ferrule.CompileError, match="function template scale and the effect set"):
        ferrule.load_inline(text)


def test_a_function_with_an_optional_argument_shares_the_variables_of_the_others():
    ops = ferrule.load_inline(
        HEAD
        + """#include <optional>
        static float g = 1;
        FERRULE_EFFECT void set(std::optional<In<float>> v) { g = v.value_or(7); }
        FERRULE_EFFECT void get(Out<float> y) { y = g; }
        """
    )
    assert [(ops.set(*given), ops.get())[1] for given in ((), (3.0,))] == [7, 3]


def test_templates_may_each_have_their_own_cache_and_lock():
    ops = ferrule.load_inline(
        HEAD
        + """#include <mutex>
        static std::mutex lock;
        static std::vector<float> squares;
        static float square(int i) {
          while (squares.size() <= i) squares.push_back(squares.size() * squares.size());
          return squares[i];
        }
        template <class T> FERRULE_FUNCTION void f(In<T> x, Out<T> y) {
          const std::lock_guard held(lock);
          y = square(x);
        }
        FERRULE_FUNCTION void g(In<float> x, Out<float> y) {
          lock.lock(), y = -square(x), lock.unlock();
        }"""
    )
    assert (ops.f(3.0), ops.g(4.0)) == (9, -16)


# What two instances of an effect keep, and its body.
HISTORIES = [
    ("int g;", "y = ++g"),
    ("static double g;", "y = g = g + x"),
    ("float g;", "y = g; g = x"),
    ("float g;", "if (float(x) > g) g = x; y = g"),
    ("int g;", "if (g < 10) ++g; y = g"),
    ("float g[4];", "y = g[int(x)] += 1"),
    ("std::vector<float> g;", "if (g.size() > 9) g.clear(); g.push_back(x); y = g.size()"),
    ("std::atomic<int> g;", "y = g.fetch_add(1)"),
    ("std::minstd_rand g;", "y = g()"),
    ("int next() { static int g; return g++; }", "y = next()"),
    ("float keep(float v) { static float g; return v ? g = v : g; }", "y = keep(x)"),
    ("float g; void put(float v) { g = v; } float get() { return g; }", "y = get(); put(x)"),
    ("struct C { int n; int next() { return ++n; } } g;", "y = g.next()"),
    ("template <class U> int next() { static int g; return g++; }", "y = next<int>()"),
    ("template <class U> struct C { static inline U g; };", "y = ++C<int>::g"),
    ("template <class U> U g;", "y = ++g<int>"),
    ("int g; auto next = [](auto v) { return g += v; };", "y = next(T(x))"),
    ("int g;", "y = ++g; T::unknown"),
    ("std::map<int, int> g;", "if (!g.count(x)) g[x] = x * x; y = g[x]"),
]
NO_HISTORIES = [
    ("", "static int g; y = ++g"),
    ("", "static int g; y = ++g; T::unknown"),
    ("template <class U> U g;", "y = ++g<T>"),
    ("thread_local std::map<int, int> g;", "if (!g.count(x)) g[x] = x * x; y = g[x]"),
    ("template <class U> int step() { static int g; return g++; }", "y = step<T>()"),
    ("int g;", "if constexpr (std::is_integral_v<T>) y = ++g"),
    ("std::vector<float> g(4); std::mutex m;", "std::lock_guard held(m); y = g[int(x)]"),
]


def test_instances_of_an_effect_share_no_variable_that_changes():
    cases = HISTORIES + NO_HISTORIES
    lines = [f"#include <{name}>" for name in ("atomic", "map", "mutex", "random")]
    lines.append(HEAD + "#line 1")
    effect = "template <class T> FERRULE_EFFECT void f(In<T> x, Out<T> y)"
    lines += [f"namespace n{i} {{ {a} {effect} {{ {b}; }} }}" for i, (a, b) in enumerate(cases)]
    unit = Unit("a.cc", "c++", snapshot.take("/a.cc", "\n".join(lines), ()), BuildOptions.create())
    names = [f"n{i}::f<{each}>" for i in range(len(cases)) for each in ("int", "float")]
    found = conflicts(unit, instances={name: name for name in names})
    assert {cases[int(message.split(":")[1]) - 1] for message in found} == set(HISTORIES)


def test_an_effect_with_a_counter_keeps_its_first_instance_and_is_refused_a_second():
    count = ferrule.load_inline(
        HEAD
        + """#include <optional>
        static int calls;
        template <class T> FERRULE_EFFECT void count(In<T> x, std::optional<In<T>> z, Out<T> y) {
          y = ++calls;
        }"""
    ).count
    assert (count(1.0), count(1.0, 2.0)) == (1, 2)
    with pytest.raises(ferrule.CompileError, match=r"count<float32> and .*<int32> both use calls"):
        count(1, T=jnp.int32)
    assert count(jnp.ones(1)) == 3


@pytest.mark.parametrize("is_system", [False, True])
def test_a_counter_inside_a_function_of_a_header_is_refused(tmp_path, is_system):
    (tmp_path / "ids.h").write_text("inline int next_id() { static int n; return n++; }")
    text = OPS.format("#include <ids.h>", "next_id()", "next_id()").replace("KERNEL", "EFFECT")
    options = (
        {"cxx_flags": ["-isystem", str(tmp_path)]} if is_system else {"include_dirs": [tmp_path]}
    )
    with pytest.raises(ferrule.CompileError, match="template scale and the effect set both use n"):
        ferrule.load_inline(HEAD + text, **options)


def load_with_device_variable(on_device, on_host="", header="device_launch_parameters.h"):
    source = f"""#include <{header}>
    __device__ float total[4];
    template <class T> __global__ void add(const T* x) {{ {on_device} }}
    __global__ void get(float* y) {{ y[threadIdx.x] = total[threadIdx.x]; }}
    template <class T> FERRULE_EFFECT void f(Context& c, In<T, "1"> x) {{
      add<<<1, 1, 0, c.stream()>>>(x.data());
      {on_host}
    }}
    FERRULE_EFFECT void g(Context& c, Out<float, "1"> y) {{
      get<<<1, 1, 0, c.stream()>>>(y.data());
    }}"""
    is_simulated = header == "device_launch_parameters.h"
    return ferrule.load_inline(HEAD + source, language="cuda", simulate_cuda=is_simulated)


@pytest.mark.parametrize(
    "code",
    [
        ("total[threadIdx.x] += *x;",),
        ("atomicAdd(total, *x);",),
        ("", "\n#ifndef __CUDA_ARCH__\ncudaMemcpyToSymbol(total, x.data(), 4);\n#endif\n"),
        ("\n#if __CUDA_ARCH__ > 800 && __CUDA_ARCH__ < 900\n*total = *x;\n#endif\n",),
    ],
    ids=["index", "atomic", "host", "architecture"],
)
def test_a_device_variable_that_a_template_changes_is_refused(code):
    with pytest.raises(ferrule.CompileError, match="template f and the effect g both use total"):
        load_with_device_variable(*code)


def test_a_device_variable_that_is_only_read_is_accepted():
    assert load_with_device_variable('printf("%f", total[threadIdx.x] + *x);').g() == 0


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
@pytest.mark.parametrize("change", ["atomicAdd", "__stcg"])
def test_a_change_through_the_toolkits_names_is_refused(change):
    code = f"auto i = cooperative_groups::this_grid().thread_rank(); {change}(&total[i], *x);"
    with pytest.raises(ferrule.CompileError, match="template f and the effect g both use total"):
        load_with_device_variable(code, header="cooperative_groups.h")


def test_shared_memory_and_what_is_only_copied_to_the_device_are_accepted():
    source = """
    __shared__ float tile[2];
    __device__ float scale[2] = {2, 3};
    __constant__ float shift[2];
    static float table[2] = {10, 20};
    static size_t bytes = sizeof table;
    template <class T> __global__ void swap(const T* x, T* y) {
      tile[threadIdx.x] = __ldg(&scale[threadIdx.x]) * x[threadIdx.x];
      __syncthreads();
      y[threadIdx.x] = tile[1 - threadIdx.x];
    }
    __global__ void add(float* y) {
      tile[threadIdx.x] = shift[threadIdx.x];
      y[threadIdx.x] = tile[threadIdx.x] + scale[threadIdx.x];
    }
    template <class T> FERRULE_FUNCTION void f(Context& c, In<T, "2"> x, Out<T, "2"> y) {
      if (table[0] < bytes) return;
      swap<<<1, 2, 0, c.stream()>>>(x.data(), y.data());
    }
    FERRULE_EFFECT void g(Context& c, Out<float, "2"> y) {
      cudaMemcpyToSymbolAsync(shift, table, bytes, 0, cudaMemcpyHostToDevice, c.stream());
      add<<<1, 2, 0, c.stream()>>>(y.data());
    }"""
    ops = ferrule.load_inline(HEAD + source, language="cuda", simulate_cuda=True)
    assert ops.f(jnp.array([5.0, 7.0])).tolist() == [3 * 7, 2 * 5]
    assert ops.g().tolist() == [10 + 2, 20 + 3]


def test_a_variable_whose_size_only_gcc_takes_for_a_constant_is_refused():
    variable = "#include <cmath>\nconstexpr int n = std::pow(2, 2); static float g[n];"
    with pytest.raises(ferrule.CompileError, match="scale and the effect set both use g"):
        ferrule.load_inline(HEAD + OPS.format(variable, "g[0] = v", "g[0]"))


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_thrusts_vectors_are_read_though_their_trees_take_gigabytes():
    types = ("float", "double", "int", "long", "char", "short", "unsigned")
    source = f"""#include <thrust/device_vector.h>
    struct Plan {{ {" ".join(f"thrust::device_vector<{t}>::iterator at_{t};" for t in types)} }};
    thrust::device_vector<float>* kept;
    template <class T> FERRULE_EFFECT void f(In<T> x) {{ kept = new thrust::device_vector<float>; }}
    FERRULE_EFFECT void g(Out<int> y) {{ kept->clear(); }}"""
    with pytest.raises(ferrule.CompileError, match="template f and the effect g both use kept"):
        ferrule.load_inline(HEAD + source, language="cuda")


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_a_change_in_a_functor_that_only_thrust_calls_is_refused():
    source = """#include <thrust/device_vector.h>
    #include <thrust/execution_policy.h>
    #include <thrust/for_each.h>
    __device__ float total;
    template <class T> struct Add { __device__ void operator()(T v) { atomicAdd(&total, v); } };
    template <class T> FERRULE_EFFECT void f(In<T> x) {
      thrust::device_vector<T> v(2);
      thrust::for_each(v.begin(), v.end(), Add<T>());
    }
    FERRULE_EFFECT void g(Out<float, "1"> y) {
      thrust::for_each_n(thrust::device, y.data(), 1, [] __device__(auto& v) { v = total; });
    }"""
    with pytest.raises(ferrule.CompileError, match="template f and the effect g both use total"):
        ferrule.load_inline(HEAD + source, language="cuda")


def test_the_standard_librarys_own_variables_are_nobodys_state():
    body = 'std::bitset<4> bits; std::istringstream("0110") >> bits; y = bits.count();'
    ferrule.load_inline(
        f"{HEAD}#include <bitset>\n#include <sstream>\n"
        f"FERRULE_FUNCTION void plain(Out<float> y) {{ {body} }}\n"
        f"template <class T> FERRULE_FUNCTION void generic(Out<T> y) {{ {body} }}\n"
    )
