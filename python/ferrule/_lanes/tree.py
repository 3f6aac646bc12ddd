"""The part of C++ that lanes understand, as a tree in which every name is resolved."""

from dataclasses import dataclass, field
from typing import TypeAlias

from ferrule._source.tokens import Token


class Unsupported(Exception):
    """Code that must run in the plain loop. `what` completes "not by lanes, because ..."."""

    def __init__(self, what: str, token: Token) -> None:
        super().__init__(f"{what} at {token.place}")


@dataclass(eq=False)
class Local:
    """A parameter or a variable of a function."""

    token: Token
    type: str = "auto"
    const: bool = False
    reference: bool = False
    last_use: int = 0  # A position among the function's tokens.
    captured: bool = False
    in_type: Token | None = None  # Where a type or a constant expression mentions it.

    @property
    def name(self) -> str:
        return self.token.text


@dataclass(eq=False)
class Node:
    token: Token


@dataclass(eq=False)
class Fixed(Node):
    """A literal, or a constant that is no variable of the function."""

    text: str
    size: float = 0  # A guess at its magnitude.


@dataclass(eq=False)
class Use(Node):
    local: Local


@dataclass(eq=False)
class Unary(Node):
    operator: str
    operand: "Expression"


@dataclass(eq=False)
class Binary(Node):
    operator: str
    left: "Expression"
    right: "Expression"


@dataclass(eq=False)
class Assign(Node):
    operator: str  # Empty for `=`, and `+` for `+=` and `++`.
    target: "Expression"
    value: "Expression"
    postfix: bool = False


@dataclass(eq=False)
class Choice(Node):
    condition: "Expression"
    yes: "Expression"
    no: "Expression"


@dataclass(eq=False)
class Cast(Node):
    type: str
    operand: "Expression"


@dataclass(eq=False)
class Library(Node):
    """A call of `require` or of a maths function."""

    spelled: str
    name: str
    arguments: list["Expression"]


@dataclass(eq=False)
class Call(Node):
    """A call of one of the user's functions."""

    qualified: str
    template: str
    function: "Function"
    arguments: list["Expression"]


@dataclass(eq=False)
class Apply(Node):
    """`target(arguments)` or `target[argument]`, on a view, an array, a point or a lambda."""

    target: "Expression"
    arguments: list["Expression"]


@dataclass(eq=False)
class Method(Node):
    target: "Expression"
    name: str
    arguments: list["Expression"]


@dataclass(eq=False)
class Member(Node):
    target: "Expression"
    name: str


@dataclass(eq=False)
class Braces(Node):
    items: list["Expression"]


@dataclass(eq=False)
class Lambda(Node):
    function: "Function"
    copied: list[Local]  # What it may capture by value.


Expression: TypeAlias = (
    Fixed
    | Use
    | Unary
    | Binary
    | Assign
    | Choice
    | Cast
    | Library
    | Call
    | Apply
    | Method
    | Member
    | Braces
    | Lambda
)


@dataclass(eq=False)
class Verbatim(Node):
    """A statement that does nothing at run time."""

    text: str


@dataclass(eq=False)
class Declare(Node):
    local: Local
    extents: list[str]
    value: Expression | None


@dataclass(eq=False)
class Unpack(Node):
    locals: list[Local]
    value: Expression


@dataclass(eq=False)
class Evaluate(Node):
    value: Expression


@dataclass(eq=False)
class Block(Node):
    statements: list["Statement"]


@dataclass(eq=False)
class If(Node):
    condition: Expression | str  # Text for `if constexpr`.
    yes: Block
    no: Block | None


@dataclass(eq=False)
class Loop(Node):
    condition: Expression | None
    step: Expression | None
    body: Block
    end: int  # The position after it.
    tests_first: bool = True


@dataclass(eq=False)
class Jump(Node):
    """`break`, `continue` or `return`."""

    value: Expression | None = None


Statement: TypeAlias = Verbatim | Declare | Unpack | Evaluate | Block | If | Loop | Jump


@dataclass(eq=False)
class Function(Node):
    """A kernel, a helper or a lambda."""

    parameters: list[Local]
    defaults: dict[Local, Expression]
    body: Block
    returns: list[Jump]
    result: str = ""  # For a lambda, the return type if it is written.
    head: str = ""  # For the others, a declaration with the same parameters that returns `auto`.
    scope: list[str] = field(default_factory=list)  # Namespaces, outermost first; "" is anonymous.
