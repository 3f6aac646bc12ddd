"""Any input gives signatures or a clear error. No compiler stands guard here."""

import re
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import CompileError
from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._signature.dims import evaluate, parse_dims
from ferrule._signature.validate import validate
from ferrule._source import comments, read_text

SAMPLE = Path(__file__).with_name("declared.cc").read_text()
PARAGRAPHS = [
    re.findall(r'"[^"]*"|[\w.]+|::|->|&&|\S', text)
    for text in re.sub(r"(?s)/\*.*?\*/|//[^\n]*|#[^\n]*", "", SAMPLE).split("\n\n")
    if "FERRULE_" in text
]
WORDS = sorted({word for paragraph in PARAGRAPHS for word in paragraph})


@settings(max_examples=25)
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
    try:
        with mock.patch.object(jobs, "check"):
            source = read_text(f"using namespace ferrule; {' '.join(words)}", BuildOptions())
    except CompileError as error:
        assert re.match(r"<inline>(:\d+)?: \S", str(error))
    else:
        for signature in source.signatures:
            validate(signature)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*WORDS, "///", "/**", "*/", "\n"]) | st.text(max_size=3)).map(
        " ".join
    )
)
def test_any_text_has_its_comments_read(text):
    assert all(line > 0 for line in comments.documentation(text))


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"nm019+-*/%(),. ", "min("]), max_size=12).map("".join)
    | st.text(max_size=6)
)
def test_any_dims_are_refused_or_survive_printing(text):
    try:
        dims, _ = parse_dims(text)
    except ValueError as error:
        assert str(error)
    else:
        assert parse_dims(",".join(map(str, dims))) == (dims, False)


@pytest.mark.parametrize(
    "text",
    [
        *("n,", "min(n,)", "(min)(n)", "min()", "min(*n)", "(n,m)", "-n", "n**2", "n//2", "00"),
        *("0x1", "1_0", "1.0", "n.m", "n#", "n if n else n", "n,...", "9" * 19, "n" + "+n" * 64),
    ],
)
def test_dims_are_not_python(text):
    with pytest.raises(ValueError, match=r"expected|overflows|128 tokens"):
        parse_dims(text)


def test_dims_keep_names_that_python_reserves_or_respells():
    assert parse_dims("in, None, \u00b5, min") == (("in", "None", "\u00b5", "min"), False)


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
