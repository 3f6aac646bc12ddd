"""An op's declaration, as data. Kernels, functions, effects and callbacks all share it.

Names are spelled as in the declaration; `python_name` gives the spelling that callers use.
"""

import enum
import keyword
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import msgspec

from ferrule._signature.dims import Dim, names_in

MAX_PARAMS = 64

Value: TypeAlias = bool | int | float | str

# Names with a dot are Ferrule's, or lead into a struct, each of whose fields is an array.
GIVEN = ".given"  # After an optional argument's name, a template value: whether the call has it.
AGAIN = ".again"  # A template value: whether this run finds who gave each Max and Min.
MADE = ".made"  # A static value: the address at which a FERRULE_OBJECT leaves what it makes.


class Kind(enum.Enum):
    KERNEL = "kernel"
    FUNCTION = "function"
    EFFECT = "effect"


class Role(enum.Enum):
    IN = "In"
    OUT = "Out"
    INOUT = "InOut"
    SUM = "Sum"
    SCRATCH = "Scratch"

    @property
    def is_argument(self) -> bool:
        return self in (Role.IN, Role.INOUT)

    @property
    def is_result(self) -> bool:
        return self in (Role.OUT, Role.INOUT, Role.SUM)


class Form(enum.Enum):
    """What C++ and Python make of a parameter. To all that lies between them it is plain."""

    PLAIN = "plain"
    KEY = "Key"
    MAX = "Max"
    MIN = "Min"
    LIST = "List"
    OBJECT = "const object"
    CHANGED_OBJECT = "object"


class Generic(msgspec.Struct, frozen=True, rename={"name": "parameter"}):
    """The type parameter `name`, or `Complex<name>`. A bundle's manifest holds it as it is."""

    name: str
    complex: bool = False

    def __str__(self) -> str:
        return f"Complex<{self.name}>" if self.complex else self.name


# A key of `dtypes.CXX_TYPES`, `dtypes.STRING`, or a type that depends on a type parameter.
Element: TypeAlias = str | Generic


@dataclass(frozen=True)
class Expression:
    """A default that only the compiler can evaluate, as it depends on a template parameter."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ArrayParam:
    name: str
    role: Role
    element: Element
    dims: tuple[Dim, ...] = ()
    whole_batch: bool = False  # The dims started with `...`, which `dims` leaves out.
    long_long: bool = field(default=False, compare=False)  # To C++, that is not `int64_t`.
    maximum: bool = False  # A Sum of unsigned integers that keeps its largest term.
    form: Form = Form.PLAIN
    holds: str = ""  # The C++ type of its elements, with `$T` for `T`, unless they are numbers.
    inner: int = 0  # How many of its dims lie within such an element.
    optional: bool = False

    @property
    def root(self) -> str:
        """The declared parameter that it is a part of."""
        return self.name.partition(".")[0]

    def is_inexact(self) -> bool:
        """Whether it can carry a derivative. Its type must be known."""
        return "float" in str(self.element) or "complex" in str(self.element)

    def is_wide(self) -> bool:
        return self.element in ("float64", "complex128")

    def in_precision(self, wide: bool) -> "ArrayParam":
        """With real or complex elements whose parts have 32 or 64 bits."""
        real, pair = ("float64", "complex128") if wide else ("float32", "complex64")
        return replace(self, element=pair if "complex" in str(self.element) else real)

    def names(self, type_param: str) -> bool:
        return isinstance(self.element, Generic) and self.element.name == type_param


@dataclass(frozen=True)
class StaticParam:
    name: str
    element: Element
    default: Value | Expression | None = None
    holds: str = ""  # The C++ type of an enum or an object.
    choices: tuple[tuple[str, int], ...] = ()  # An enum's. Its element is a string: the name.
    form: Form = Form.PLAIN


@dataclass(frozen=True)
class IndexParam:
    name: str
    dims: tuple[Dim, ...]


@dataclass(frozen=True)
class TeamParam:
    name: str


@dataclass(frozen=True)
class ContextParam:
    name: str


Param: TypeAlias = ArrayParam | StaticParam | IndexParam | TeamParam | ContextParam


@dataclass(frozen=True)
class TypeParam:
    name: str
    default: Element | None = None


@dataclass(frozen=True)
class ValueParam:
    """A non-type template parameter. Dims may name it."""

    name: str
    element: str
    default: Value | Expression | None = None
    holds: str = ""
    choices: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Signature:
    name: str
    kind: Kind
    params: tuple[Param, ...]
    template: tuple[TypeParam | ValueParam, ...] = ()
    doc: str = ""
    scope: tuple[str, ...] = ()  # The enclosing named namespaces, outermost first.
    file: str = ""
    line: int = 0

    @cached_property
    def arrays(self) -> tuple[ArrayParam, ...]:
        return tuple(p for p in self.params if isinstance(p, ArrayParam))

    @cached_property
    def arguments(self) -> tuple[ArrayParam, ...]:
        return tuple(p for p in self.arrays if p.role.is_argument)

    @cached_property
    def results(self) -> tuple[ArrayParam, ...]:
        return tuple(p for p in self.arrays if p.role.is_result)

    @cached_property
    def inexact(self) -> tuple[ArrayParam, ...]:
        return tuple(p for p in self.arrays if p.is_inexact())

    @cached_property
    def statics(self) -> tuple[StaticParam, ...]:
        return tuple(p for p in self.params if isinstance(p, StaticParam))

    @cached_property
    def objects(self) -> tuple[StaticParam, ...]:
        return tuple(p for p in self.statics if p.form is not Form.PLAIN)

    @property
    def makes(self) -> str:
        """The C++ type of the object that it returns, if it does."""
        return next((p.holds for p in self.statics if p.name == MADE), "")

    @property
    def written_template(self) -> list[TypeParam | ValueParam]:
        return [t for t in self.template if "." not in t.name]

    @property
    def types(self) -> list[str]:
        """The names of the type parameters."""
        return [t.name for t in self.template if isinstance(t, TypeParam)]

    @property
    def has_team(self) -> bool:
        return any(isinstance(param, TeamParam) for param in self.params)

    @property
    def collects(self) -> bool:
        """Whether several builds run for one result, and so must round alike: none may fuse."""
        return any(p.form in (Form.MAX, Form.MIN, Form.LIST) for p in self.arrays)

    @cached_property
    def grid(self) -> tuple[Dim, ...]:
        """The dims of the `Index`, if there is one."""
        return next((p.dims for p in self.params if isinstance(p, IndexParam)), ())

    @cached_property
    def whole_batch(self) -> bool:
        """Whether the code takes many members at once, as some dims start with `...`."""
        return any(p.whole_batch for p in self.arrays)

    @cached_property
    def dim_names(self) -> tuple[str, ...]:
        """Every name that dims use, in order of first use."""
        shaped = (p for p in self.params if isinstance(p, ArrayParam | IndexParam))
        return tuple(dict.fromkeys(n for p in shaped for dim in p.dims for n in names_in(dim)))

    @cached_property
    def free_dims(self) -> tuple[str, ...]:
        """The names that no required argument and no value fixes: they are keywords."""
        fixed = {dim for p in self.arguments for dim in p.dims if not p.optional}
        fixed |= {value.name for value in (*self.template, *self.statics)}
        return tuple(name for name in self.dim_names if name not in fixed)


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name
