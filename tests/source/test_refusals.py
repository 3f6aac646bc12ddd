"""Source that cannot be an op gets an error with its line, its cause and a remedy."""

import pickle
import re

import pytest

from ferrule import CompileError, load_inline
from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._source import read_text

START = "#include <optional>\nusing namespace ferrule;\n"
K, F = "FERRULE_KERNEL void", "FERRULE_FUNCTION void"


def error_of(text, **options):
    with pytest.raises(CompileError) as caught:
        read_text(START + text, BuildOptions.create(**options))
    return caught.value


UNSUPPORTED = [
    (f"{K} f(Out<float> y) {{}} {K} f(Out<double> y) {{}}", "f: .*cannot be overloaded"),
    (f"{K} f(float x, Out<float> y); {K} f(In<float> x, Out<float> y) {{}}", "declarations agree"),
    (f"{K} f(Out<float> y) {{}} namespace a {{ {K} f(Out<float> y) {{}} }}", "two ops are named f"),
    (f"{K} in(Out<float> y) {{}} {K} in_(Out<float> y) {{}}", "two ops are named in_"),
    (f"{K} f(Out<float> y);", "f: declared, but not defined"),
    (f"{K} f(Out<float> y, ...) {{}}", "variadic"),
    (f"template <class... T> {K} f(Out<T>... y) {{}}", "variadic"),
    (f"{K} f(const float* x, Out<float> y) {{}}", "f: x: .*pointer or array `const float"),
    (f"{K} f(float x[3], Out<float> y) {{}}", "f: x: .*pointer or array"),
    (f"{K} f(float& y) {{}}", "f: y: .*write Out<T>"),
    (f"{K} f(auto x, Out<float> y) {{}}", "f: x: expected a type, got `auto`"),
    ("FERRULE_KERNEL float f(In<float> x) { return x; }", "must return void, got `float`"),
    ("FERRULE_KERNEL void* f(Out<float> y) { return 0; }", "must return void"),
    ("FERRULE_KERNEL auto f(Out<float> y) -> int { return 0; }", "must return void, got `int`"),
    (f"struct S {{ static {K} f(Out<float> y) {{}} }};", "must be a free function"),
    (f"struct S {{ void f(float&); }}; {K} S::f(Out<float> y) {{}}", "must be a free function"),
    ("FERRULE_KERNEL int x = 1;", "expected a named function"),
    (f"{K} f(In<float>, Out<float> y) {{}}", "parameter 1 has no name"),
    (f"{K} f(Out<float> y, In<float> x = 1) {{}}", "f: x: only a static value can have a default"),
    (f"{K} f(Out<char> y) {{}}", "use int8_t or uint8_t"),
    (f"{K} f(Out<long double> y) {{}}", "`long double` is not supported"),
    (f"struct half {{}}; {K} f(Out<::half> y) {{}}", "`half` is not supported"),
    (f"template <class T> {K} f(Out<typename T::type> y) {{}}", "use a type parameter T itself"),
    (f"template <template <class> class C> {K} f(Out<float> y) {{}}", "not a parameter that"),
    (f"{K} f(Out<float> y, Complex<float> z) {{}}", "f: z: a static value must be"),
    (f'{K} f(Out<float, "n+"> y) {{}}', 'f: y: in the dims "n\\+": expected a name'),
    (f'{K} f(Out<float, "99999999999999999999"> y) {{}}', "overflows"),
    (f'{K} f(Out<float, "a,b,c,d,e,f,g,h,i"> y) {{}}', "9 axes, but the limit is 8"),
    (f'{K} f(Out<float, "n"> y, float n) {{}}', "the parameter n and the dim n"),
    (f'template <class T> {K} f(Out<T, "T"> y) {{}}', "the template parameter T and the dim T"),
    (f'template <bool B> {K} f(Out<int, "B"> y) {{}}', "the template parameter B and the dim B"),
    (f"{K} f(In<float> in, Out<float> in_) {{}}", "both 'in_' in Python"),
    (f"{K} f(Team a, Team b, Out<float> y) {{}}", "at most one Team, got a and b"),
    (f"{K} f(Context& c, Out<float> y) {{}}", "c: only a FERRULE_FUNCTION"),
    (f'{F} f(Index<"n"> i, Out<float, "n"> y) {{}}', "i: only a kernel"),
    (f"{F} f(Team team, Out<float> y) {{}}", "team: only a kernel"),
    (f'{K} f(Out<float, "...,n"> y) {{}}', "y: dims can start with '...' only"),
    (f"{K} f(In<float> x) {{}}", "a kernel with no results.*make it an effect"),
    (f"{F} f(In<float> x) {{}}", "a function with no results.*make it an effect"),
    (f'{K} f(Sum<bool, "n"> y) {{}}', "Sum<bool>"),
    (f"{K} f({', '.join(f'Out<int> y{i}' for i in range(65))}) {{}}", "65 parameters.*limit is 64"),
    (f"int x = {'(' * 3000}1{')' * 3000}; {K} f(Out<int> y) {{}}", "expected a named function"),
    (
        f"struct S {{ int* p; }}; {K} f(In<S> x, Out<int> y) {{}}",
        r"`std::int32_t \*` is not .* field p",
    ),
    (f"struct S {{ int a; }}; struct D : S {{}}; {K} f(Out<D> y) {{}}", "no base class"),
    (f"struct S {{ int a; }}; {K} f(Sum<S> y) {{}}", "y: cannot collect structs"),
    (f"struct S {{ int a; }}; {K} f(S s, Out<int> y) {{}}", "f: s: a static value must be"),
    (f"struct S {{}}; {F} f(const S& s, Out<int> y) {{}}", "no FERRULE_OBJECT function"),
    (f"struct S {{}}; {F} f(S& s, Out<int> y) {{}}", "only an effect may change an object"),
    (f"{K} f(Out<int> y, std::optional<In<int>> x = 2) {{}}", "defaults to None"),
    ("FERRULE_OBJECT int* f() { return 0; }", "must return a class"),
    (f"enum E {{ a }}; {K} f(Out<int> y, E e = E(1)) {{}}", "default must be one of a"),
    (f'{K} f(In<int, "n"> x, Out<int, "abs(n)"> y) {{}}', "only functions in dims are min and max"),
]


@pytest.mark.parametrize(("text", "cause"), UNSUPPORTED, ids=[cause for _, cause in UNSUPPORTED])
def test_an_unsupported_declaration_is_refused(text, cause, monkeypatch):
    # The reader must refuse these itself, as it does for CUDA source where there is no nvcc.
    monkeypatch.setattr(jobs, "check", lambda job: None)
    assert re.match(f"<inline>:3: .*{cause}", str(error_of(text)))


def test_a_source_with_no_ops_is_refused():
    with pytest.raises(CompileError, match="<inline>: declares no ops"):
        load_inline(f"#if 0\n{K} f(Out<int> y) {{}}\n#endif")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_plain_error_is_reported_at_load_with_its_line(compiler, use_compiler):
    use_compiler(compiler)
    error = error_of(f"{K} f(Out<float> y) {{\n  y = missing;\n}}")
    assert re.match(r"<inline>:4: error: .*missing.*\n.*y = missing;", str(error))
    assert pickle.loads(pickle.dumps(error)).log == error.log != ""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_an_error_deep_in_a_template_leads_with_the_users_line(compiler, use_compiler):
    use_compiler(compiler)
    error = error_of("#include <algorithm>\nstruct S {};\nvoid f(S* s) {\nstd::sort(s, s + 2); }")
    assert str(error).startswith("<inline>:6: error: ")
    assert len(str(error)) < len(error.log) / 4


def test_a_forgotten_namespace_is_pointed_out():
    with pytest.raises(CompileError, match="write `using namespace ferrule;`"):
        read_text(f"{K} f(In<float> x, Out<float> y) {{}}", BuildOptions.create())


def test_a_missing_header_suggests_include_dirs():
    message = str(error_of('#include "nowhere.h"'))
    assert re.match(r"(?s)<inline>:3: .*nowhere.h.*include_dirs", message)


@pytest.mark.parametrize("library", ["nowhere", "/nowhere/libnowhere.a"])
def test_a_missing_library_is_reported_at_load(library):
    message = str(error_of(f"{K} f(Out<int> y) {{}}", libraries=[library]))
    assert f"cannot find the library {library};" in message


def test_a_huge_source_is_refused_before_any_compiler_runs(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "limit of 8 MiB" in str(error_of(" " * (9 << 20)))


def test_a_macro_that_expands_without_end_is_stopped(monkeypatch):
    monkeypatch.setattr("ferrule._build.process.MAX_OUTPUT_BYTES", 4 << 20)
    macros = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40))
    assert "expands without end" in str(error_of(f"#define M0 {'x' * 200}\n{macros}M40"))


def test_a_default_that_crashes_does_not_take_the_process_with_it():
    text = f"int boom() {{ __builtin_trap(); }}\n{F} f(Out<int> y, int n = boom()) {{}}"
    with pytest.raises(CompileError, match="the program that evaluates"):
        load_inline(START + text).f()
