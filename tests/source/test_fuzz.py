"""Any input gives signatures or a clear error. No compiler stands guard here."""

import contextlib
import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import CompileError
from ferrule._signature.dims import evaluate, parse_dims
from ferrule._signature.validate import validate
from ferrule._source import comments, declarations, files, outline, probe, tokens
from ferrule._source.expansion import Piece

SAMPLE = Path(__file__).with_name("declared.cc").read_text()
PARAGRAPHS = [
    tokens.words(tokens.tokenise([Piece("", 1, text)]))
    for text in re.sub(r"(?s)/\*.*?\*/|//[^\n]*|#[^\n]*", "", SAMPLE).split("\n\n")
    if "FERRULE_" in text
]
WORDS = sorted({word for paragraph in PARAGRAPHS for word in paragraph})


def answer(questions):
    def one(call):
        return "type float32" if "report_type" in call else "str 6e" if "view>" in call else "int 1"

    return "\n".join(one(question.call) for question in questions).encode()


def assert_reads_or_refuses(text):
    try:
        lexed = tokens.tokenise([Piece("f.cc", 1, f"using namespace ferrule; {text}")])
        statements = outline.statements_in(lexed)
        signatures = declarations.read_signatures(statements, probe.Oracle(answer), lambda _: "")
    except CompileError as error:
        assert re.match(r"f\.cc:\d+: \S", str(error))
    else:
        for signature in signatures:
            validate(signature)


@settings(max_examples=600)
@given(
    st.sampled_from(PARAGRAPHS),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 3), st.sampled_from(["", *WORDS])), max_size=3
    ),
)
def test_damaged_declarations_are_read_or_refused(paragraph, edits):
    words = list(paragraph)
    for position, length, word in edits:
        start = position % len(words)
        words[start : start + length] = [word]
    assert_reads_or_refuses(" ".join(words))


@settings(max_examples=200)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12).map(" ".join))
def test_any_parameter_list_is_read_or_refused(text):
    with contextlib.suppress(CompileError):
        text = files.normalised("f.cc", text)
    assert_reads_or_refuses(f"FERRULE_EFFECT void f({text}) {{}}")
    assert_reads_or_refuses(f"{text} FERRULE_EFFECT void f() {{}}")
    assert all(line > 0 for line in comments.documentation(text))


@settings(max_examples=300)
@given(st.text("nm019+-*/%(),. ", max_size=12) | st.text(max_size=6))
def test_any_dims_are_refused_or_survive_printing(text):
    try:
        dims, _ = parse_dims(text)
    except ValueError as error:
        assert str(error)
    else:
        assert parse_dims(",".join(map(str, dims))) == (dims, False)


def _combined(parts):
    def combine(left, operator, right):
        (a, x), (b, y) = left, right
        operator = operator if y else "+"
        value = {"+": x + y, "-": x - y, "*": x * y, "/": y and x // y, "%": y and x % y}[operator]
        return f"({a} {operator} {b})", value

    return st.builds(combine, parts, st.sampled_from("+-*/%"), parts)


@settings(max_examples=100)
@given(st.recursive(st.sampled_from([("n", 7), ("2", 2), ("13", 13)]), _combined, max_leaves=8))
def test_dims_compute_as_python_integers_do(expression):
    text, value = expression
    (dim,), _ = parse_dims(text)
    assert evaluate(parse_dims(str(dim))[0][0], {"n": 7}) == value
