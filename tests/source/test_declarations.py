"""What is read from each way of declaring an op."""

import inspect
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import ferrule
from ferrule._build.options import BuildOptions
from ferrule._signature.dims import Binary
from ferrule._signature.model import (
    ArrayParam,
    ContextParam,
    Expression,
    Generic,
    IndexParam,
    Kind,
    Role,
    StaticParam,
    TeamParam,
    TypeParam,
    ValueParam,
)
from ferrule._source import read_file

FILE = Path(__file__).with_name("declared.cc")
T = Generic("T")


@pytest.fixture(scope="module", params=["g++", "clang++"])
def ops(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", request.param)
        return {op.name: op for op in read_file(FILE, BuildOptions.create()).signatures}


def elements(op):
    return [param.element for param in op.params]


def assert_defaults(params, expected):
    got = [param.default for param in params]
    assert [(type(value), value) for value in got] == [(type(value), value) for value in expected]


def test_only_marked_and_enabled_functions_are_ops(ops):
    expected = """qualified declared everything decorated nothing in_c before aliased directive
        constrained builtins forward outside strings generated literals computed dependent last"""
    assert list(ops) == expected.split()


def test_every_kind_of_parameter_is_read(ops):
    op = ops["everything"]
    assert op.kind is Kind.KERNEL
    assert op.params == (
        TeamParam("_team"),
        IndexParam("at", ("h", Binary("-", "w", 1))),
        ArrayParam("x", Role.IN, T, ("h", "w")),
        ArrayParam("state", Role.INOUT, Generic("U"), ("N",)),
        ArrayParam("total", Role.SUM, Generic("T", True), (Binary("+", Binary("/", "m", 2), 1),)),
        ArrayParam("work", Role.SCRATCH, "float16", (Binary("*", "h", "w"),)),
    )
    assert op.template == (
        TypeParam("T"),
        TypeParam("U", T),
        ValueParam("N", "int32", 4),
        ValueParam("Fast", "bool", True),
    )


def test_an_op_knows_its_file_and_line(ops):
    for name in ("qualified", "everything", "generated", "dependent"):
        assert ops[name].file == str(FILE)
        assert name in FILE.read_text().splitlines()[ops[name].line - 1]


def test_qualifiers_attributes_and_comments_change_nothing(ops):
    assert ops["decorated"].kind is Kind.FUNCTION
    assert ops["decorated"].params == (
        ContextParam("ctx"),
        ArrayParam("a", Role.IN, "float32", ("n",), whole_batch=True),
        ArrayParam("b", Role.IN, "float32"),
        ArrayParam("y", Role.OUT, "float32", ("n",), whole_batch=True),
        StaticParam("scale", "float64"),
    )
    assert (ops["nothing"].kind, ops["nothing"].params) == (Kind.EFFECT, ())


def test_only_an_adjoining_doc_comment_documents_an_op(ops):
    assert {name: op.doc for name, op in ops.items() if op.doc} == {
        "everything": "First line.\n\n  Indented line.",
        "decorated": "A block.\n  Its second line.",
        "generated": "From a macro.",
    }


def test_names_are_looked_up_as_the_compiler_does(ops):
    assert elements(ops["qualified"]) == ["float32", "float64"]
    assert elements(ops["declared"]) == ["int32", "uint8"]
    assert elements(ops["before"]) == ["float64"]
    assert elements(ops["directive"]) == ["uint16"]
    assert ops["aliased"].params == (
        ArrayParam("v", Role.IN, "float64", ("n",)),
        ArrayParam("a", Role.IN, "float32", ("n", "n")),
        ArrayParam("b", Role.IN, Generic("S"), ("n", "n")),
        ArrayParam("y", Role.OUT, "complex128", ("n",)),
        StaticParam("s", "float32"),
    )


def test_scope_lists_the_named_namespaces(ops):
    assert ops["aliased"].scope == ("outer", "v1", "inner")
    assert ops["before"].scope == ("outer", "v1")
    assert ops["outside"].scope == ("later",)
    assert ops["in_c"].scope == ()


def test_concepts_introduce_types(ops):
    assert ops["constrained"].template == (*map(TypeParam, "ABC"), ValueParam("N", "uint64", 3))


def test_every_spelling_of_a_builtin_type_is_known(ops):
    expected = """uint64 uint64 uint64 uint32 int16 int8 uint8 int64 int64 bfloat16 bool uint64
        float32 float64"""
    assert elements(ops["builtins"]) == expected.split()


def test_a_definition_gives_names_and_an_earlier_declaration_defaults(ops):
    assert ops["forward"].template == (TypeParam("T"), ValueParam("N", "int32", 2))
    assert ops["forward"].params == (
        ArrayParam("x", Role.IN, T),
        ArrayParam("y", Role.OUT, T),
        StaticParam("gain", "float32", 2.0),
    )


def test_dims_come_from_any_constant_string(ops):
    assert [(param.name, param.dims) for param in ops["strings"].params] == [
        ("a", ("n", "m")),
        ("b", ("n", "m")),
        ("c", ("k", 3)),
        ("größe", ("n",)),
    ]


def test_literal_defaults_are_python_values(ops):
    floats = [1e-6, float(np.float32(0.1)), -0.5]
    rest = [15, -31, 10**6, 5, False, 3.0, 2**64 - 1, 0, 'a\tbAé"', ""]
    assert_defaults(ops["literals"].params, floats + rest)


def test_other_defaults_are_evaluated_by_the_compiler(ops):
    op = ops["computed"]
    expected = [0.5, math.pi, -math.inf, 2**32 - 1, 97, 0.25, 7, 2**32 - 1, "k,3", 0.0, False]
    assert_defaults([*op.template, *op.params], [10, *expected])


def test_only_defaults_that_need_a_template_argument_stay_expressions(ops):
    op = ops["dependent"]
    epsilon = Expression("std::numeric_limits<T>::epsilon()")
    assert_defaults(
        op.statics, [1e-6, 1, 0.25, 0, epsilon, Expression("2 * N"), Expression("(T)1 / 2"), 3]
    )
    assert op.template[2].default == Expression("N + 1")


def test_an_alias_template_may_have_constraints():
    ops = ferrule.load_inline("""#include <ferrule/ferrule.h>
        #include <concepts>
        using namespace ferrule;
        template <std::integral I> using Ids = In<I, "n">;
        template <class F>
          requires std::floating_point<F>
        using Table = In<F, "m">;
        template <std::integral I, std::floating_point F>
        FERRULE_KERNEL void last(Ids<I> ids, Table<F> table, Out<F> y) {
          y = table(ids(ids.size() - 1));
        }""")
    assert ops.last(np.int32([0, 2]), np.float32([5, 6, 7])) == 7


FORWARD = """#include <ferrule/ferrule.h>
    {constant} int width = 1;
    {constant} int half(double x) {{ return x / 2; }}
    namespace inner {{
    FERRULE_FUNCTION void f(ferrule::Out<int> y, int n = {default});
    {constant} int width = 2;
    }}
    {constant} int half(int) {{ return 100; }}
    namespace inner {{ void f(ferrule::Out<int> y, int n) {{ y = n; }} }}"""


def test_a_default_means_what_it_does_where_it_is_written():
    ops = ferrule.load_inline(FORWARD.format(constant="constexpr", default="width + half(8)"))
    assert inspect.signature(ops.f).parameters["n"].default == 1 + 4


@pytest.mark.parametrize(("default", "rival"), [("width", "inner::width"), ("::half(8)", "half")])
def test_a_default_that_must_be_run_is_refused_if_its_names_change(default, rival):
    with pytest.raises(ferrule.CompileError, match=f"f: n: .* {rival} is declared anew"):
        ferrule.load_inline(FORWARD.format(constant="", default=default))
