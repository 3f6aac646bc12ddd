"""Works out what the type of a parameter means. Faults are `ValueError`s with the cause."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ferrule._signature import dtypes
from ferrule._signature.dims import Dim
from ferrule._signature.model import Element, Generic
from ferrule._source.heads import Head
from ferrule._source.oracle import DECLARED, Answer, Oracle, Unanswered, split

Item = TypeVar("Item")
Result = TypeVar("Result")

BUILTINS = {
    "bool": "bool",
    "float": "float32",
    "double": "float64",
    "signed char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "long long": "int64",
    "unsigned char": "uint8",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "unsigned long": "uint64",
    "unsigned long long": "uint64",
}
_KEYWORDS = ("char", "const", "void", "true", "false", "long double")
_SUPPORTED = (
    "bool, int8_t to uint64_t, half, bfloat16, float, double, Complex<float> or Complex<double>"
)
# Template values stand as numbers from this one on, each a million from the last.
_FIRST_VALUE = 1_000_003


class Leaf(NamedTuple):
    """One array's part of an element."""

    path: str  # Such as ".state.speed".
    element: Element
    dims: tuple[Dim, ...]
    long_long: bool


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Goes on past an open question, so that the others are asked in the same round."""
    results, is_complete = [], True
    for item in items:
        try:
            results.append(work(item))
        except Unanswered:
            is_complete = False
    if not is_complete:
        raise Unanswered
    return results


@dataclass(frozen=True)
class Scope:
    """Beside an op's declaration, with a stand-in for each of its template parameters."""

    oracle: Oracle
    head: Head

    @property
    def stand_ins(self) -> dict[str, str]:
        """A real float stands for the first type, so that it meets a struct's constraints."""
        found: dict[str, str] = {}
        for number, param in enumerate(self.head.template):
            if param.type:
                found[str(_FIRST_VALUE + 1_000_000 * number)] = param.name
            else:
                later = f"{DECLARED[2:]}::StandIn<{number}>"
                found[later if "long double" in found else "long double"] = param.name
        return found

    def ask(self, question: str) -> Answer:
        context = " ".join(
            f"static constexpr int {name} = {text};"
            if text.isdigit()
            else f"using {name} = {text};"
            for text, name in self.stand_ins.items()
        )
        return self.oracle.ask(self.head.gap, context, question)

    def resolve(self, written: str) -> str:
        if found := self.ask(written).type:
            return found
        raise ValueError(
            f"cannot tell what `{written}` is before the template's arguments are known; "
            "use a type parameter T itself, and let a struct's template take any length or type"
        )

    def depends(self, text: str) -> bool:
        """Whether `text` mentions a template parameter."""
        return not set(self.stand_ins.values()).isdisjoint(re.findall(r"(?<![\w.:])\w+", text))

    def pattern(self, spelled: str) -> str:
        """The type as it can be written anywhere, with `$T` for the template parameter `T`."""
        words = {name: dtypes.spelled(d) for name, d in BUILTINS.items() if "long long" not in name}
        words |= {text: f"${name}" for text, name in self.stand_ins.items()}
        known = "|".join(map(re.escape, sorted([*words, *BUILTINS, *_KEYWORDS], key=len)[::-1]))
        return re.sub(
            rf"\b({known})(?:U?L*\b)|(?<!:)\b[^\W\d][\w:]*",
            lambda match: words.get(match[1], match[1]) or f"::{match[0]}",
            spelled,
        )

    def number(self, spelled: str) -> Element | None:
        """None for what is no number."""
        name, arguments = split(spelled)
        if spelled in self.stand_ins:
            return Generic(self.stand_ins[spelled])
        if spelled == "char":
            raise ValueError(
                "char is signed on some machines and not on others; use int8_t or uint8_t"
            )
        if name == "ferrule::Float16":
            return "bfloat16" if "Brain" in spelled else "float16"
        if name != "ferrule::Complex":
            return BUILTINS.get(spelled)
        part = self.number(arguments[0])
        if isinstance(part, Generic) and not part.complex:
            return Generic(part.name, complex=True)
        if part not in dtypes.COMPLEX_OF:
            raise ValueError(f"expected Complex of float or double, got `{arguments[0]}`")
        return dtypes.COMPLEX_OF[str(part)]

    def leaves(self, spelled: str, path: str = "", dims: tuple[Dim, ...] = ()) -> Iterator[Leaf]:
        """The arrays that hold elements of this type."""
        name, arguments = split(spelled)
        if array := re.fullmatch(r"(.*?) ?\[(\d+)\]((?:\[\d+\])*)", spelled):
            name, arguments = "std::array", [array[1] + array[3], array[2]]
        if element := self.number(spelled):
            yield Leaf(path, element, dims, "long long" in spelled)
        elif name in ("std::array", "ferrule::Vec"):
            yield from self.leaves(arguments[0], path, (*dims, self._length(arguments[1])))
        elif name == "ferrule::Key" and not path:
            yield Leaf(path, "uint32", (*dims, 2), False)
        elif not dims and (struct := self.ask(f"::{spelled}")).kind == "struct":
            fields = each(lambda f: self.ask(f"decltype(::{spelled}::{f})").type, struct.members)
            for field, found in zip(struct.members, fields, strict=True):
                yield from self.leaves(found or "private", f"{path}.{field}")
        else:
            where = " in a Vec or an array" * bool(dims) + f" as the field {path[1:]}" * bool(path)
            raise ValueError(
                f"the type `{dtypes.shown(self.pattern(spelled))}` is not supported{where}; an "
                f"element is {_SUPPORTED}, a Vec, Mat or std::array of those, or a struct of all "
                "these with no base class"
            )

    def _length(self, spelled: str) -> Dim:
        digits = spelled.rstrip("UL")
        if digits not in self.stand_ins and int(digits) > _FIRST_VALUE // 16:
            raise ValueError("an element's length must be a constant, or a template value itself")
        return self.stand_ins.get(digits) or int(digits)
