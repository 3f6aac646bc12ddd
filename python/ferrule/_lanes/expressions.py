"""Translates expressions into their masked form, and finds which of them vary between lanes."""

import abc
import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ferrule._lanes import borders, tree
from ferrule._lanes.cost import Cost, Obstacle, Work
from ferrule._lanes.state import (
    ROWS,
    SHORT,
    Ahead,
    Counter,
    Effect,
    Event,
    Kind,
    Known,
    L,
    Names,
    Region,
    Shape,
    Spread,
    Value,
    Variable,
    touched,
)
from ferrule._lanes.tree import Expression, Unsupported
from ferrule._source.tokens import Token

VARYING = Kind(Spread.VARYING)

_KEEP_NEAR = re.compile(r"f?(min|max|abs|mod)|clamp|floor|ceil|trunc|l*(round|rint)|nearbyint")
CHEAP = re.compile(rf"{_KEEP_NEAR.pattern}|copysign|fma|lerp|is\w+|signbit|real|imag|norm|conj")
_BY_LANE = ("lgamma", "tgamma", "logb", "remainder", "nextafter")
_COUNTERS = re.compile(r"auto|int|long( long)?|(std::)?(int(32|64)|ptrdiff)_t")


def joined(values: Sequence[Value], least: Spread = Spread.VARYING) -> Kind:
    """The kind of a result that is uniform if `values` are, and otherwise at least `least`."""
    spread = max((value.spread for value in values), default=Spread.UNIFORM)
    constant = min((value.kind.constant for value in values), default=Known.SMALL)
    sizes = Names().union(*(value.kind.sizes for value in values))
    sweeps = Names().union(*(value.kind.sweeps for value in values))
    return Kind(
        max(spread, least) if spread else spread, constant=constant, sizes=sizes, sweeps=sweeps
    )


def listed(values: Sequence[Value]) -> str:
    return ", ".join(value.text for value in values)


class Expressions(abc.ABC):
    """One pass over a function. Passes repeat until no variable's kind changes."""

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.events: list[Event] = []
        self.cost = Cost()
        self.changed = False
        self.ahead: Ahead | None = None
        self.counters: dict[Variable, Counter] = {}

    @abc.abstractmethod
    def variable(self, local: tree.Local) -> Variable: ...

    @abc.abstractmethod
    def fresh(self, stem: str) -> str: ...

    @abc.abstractmethod
    def assign(self, node: tree.Assign, wants_old: bool) -> Value: ...

    @abc.abstractmethod
    def apply(self, node: tree.Apply) -> Value: ...

    @abc.abstractmethod
    def call(self, node: tree.Call | tree.Apply, closure: Variable | None) -> Value: ...

    @abc.abstractmethod
    def teamwork(self, node: tree.Method) -> Value: ...

    @property
    def mask(self) -> str:
        return self.regions[-1].current

    @property
    def level(self) -> int:
        return sum(region.loop is not None for region in self.regions)

    @contextlib.contextmanager
    def within(self, region: Region | None) -> Iterator[None]:
        self.regions += [region] if region else []
        yield
        if region:
            self.regions.pop()

    @contextlib.contextmanager
    def loading(self, ahead: bool) -> Iterator[dict[str, str]]:
        """With `ahead`, loads get names, which the caller declares before their statement."""
        around, loads = self.ahead, Ahead(len(self.events), {})
        self.ahead = loads if ahead else None
        yield loads.names
        self.ahead = around

    def count(self, work: Work, kind: Kind, token: Token) -> None:
        if not kind.constant:
            self.cost.add(work if kind.spread else Work.UNIFORM, self.level, token)

    def note_condition(self, token: Token) -> None:
        """For work that lanes can skip, and that a vectorised plain loop does always or never."""
        if any(not region.loop for region in self.regions[1:]):
            self.cost.meet(Obstacle.GUARD, token)

    def is_safe(self, since: int) -> bool:
        """Whether what was translated since `events[since]` may run for lanes that skip it."""
        return all(effect is Effect.READ for effect, _ in self.events[since:])

    def number(self, node: Expression) -> Value:
        return self.as_number(self.value(node), node.token)

    def as_number(self, value: Value, token: Token) -> Value:
        if value.kind.shape is Shape.POINT and value.kind.rank == 1:
            return self.coordinates(value)[0]
        if value.kind.shape is not Shape.NUMBER:
            raise Unsupported(f"{value.kind.shape.value} is used as a value", token)
        return value

    def coordinates(self, point: Value) -> list[Value]:
        kind = Kind(sweeps=Names({ROWS}))
        axes = [Value(f"{point.text}[{axis}]", kind) for axis in range(point.kind.rank)]
        if point.spread:
            axes[-1] = Value(f"{L}Ramp<::std::int64_t>{{{axes[-1].text}}}", Kind(Spread.RAMP))
        return axes

    def unordered(self, nodes: Sequence[Expression]) -> tuple[list[Value], list[list[Event]]]:
        """Operands whose order C++ leaves open, so that the twin might take another."""
        values, spans = [], list[list[Event]]()
        for node in nodes:
            start = len(self.events)
            values.append(self.value(node))
            for earlier in spans:
                self.check_order(earlier, self.events[start:], node.token)
            spans.append(self.events[start:])
        return values, spans

    def check_order(self, first: list[Event], second: list[Event], token: Token) -> None:
        for a, b in ((first, second), (second, first)):
            for variable in touched(a, Effect.WRITE) & touched(b, Effect.READ, Effect.WRITE):
                name = variable.local.name if variable.local else variable.text
                raise Unsupported(f"one expression both changes and uses `{name}`", token)

    def numbers(self, nodes: Sequence[Expression]) -> list[Value]:
        values = self.unordered(nodes)[0]
        return [self.as_number(v, node.token) for v, node in zip(values, nodes, strict=True)]

    def value(self, node: Expression) -> Value:
        match node:
            case tree.Fixed():
                if node.size <= SHORT:
                    return Value(node.text, Kind(constant=Known.SMALL))
                return Value(
                    node.text, Kind(constant=Known.LARGE, sizes=Names({f"{node.size:.0f}"}))
                )
            case tree.Use():
                variable = self.variable(node.local)
                self.events.append((Effect.READ, variable))
                if variable.kind.spread and (counter := self.counters.get(variable)):
                    return Value(
                        counter.name, replace(variable.kind, spread=Spread.UNIFORM), variable
                    )
                return Value(variable.text, variable.kind, variable)
            case tree.Unary(operator="&"):
                raise Unsupported("it has a pointer", node.token)
            case tree.Member():
                whole = self.number(node.target)
                text = (
                    f"{L}constant({whole.text}.{node.name})"
                    if not whole.spread
                    else f"{whole.text}.{node.name}"
                )
                return Value(text, Kind(whole.spread), whole.variable)
            case tree.Unary():
                operand = self.number(node.operand)
                sure = operand.sure and borders.negated(operand.sure)
                text = f"({node.operator}{operand.text})"
                return Value(text, joined([operand]), sure=sure if node.operator == "!" else None)
            case tree.Binary(operator="&&" | "||"):
                return self._logical(node)
            case tree.Binary(operator=","):
                with self.loading(ahead=False):
                    first, second = self.discarded(node.left), self.number(node.right)
                return Value(f"({first}, {second.text})", replace(second.kind, constant=Known.NO))
            case tree.Binary():
                since = len(self.events)
                left, right = self.numbers([node.left, node.right])
                return self.arithmetic(node, node.operator, left, right, since)
            case tree.Assign():
                return self.assign(node, node.postfix)
            case tree.Choice():
                return self._choice(node)
            case tree.Cast():
                return self.converted(node.type, node.operand)
            case tree.Library():
                return self._library(node)
            case tree.Call():
                return self.call(node, None)
            case tree.Apply():
                return self.apply(node)
            case tree.Method():
                return self._method(node)
        what = (
            "a lambda is not called by name" if isinstance(node, tree.Lambda) else "it has braces"
        )
        raise Unsupported(what, node.token)

    def discarded(self, node: Expression) -> str:
        if isinstance(node, tree.Binary) and node.operator == ",":
            with self.loading(ahead=False):
                return f"{self.discarded(node.left)}, {self.discarded(node.right)}"
        if isinstance(node, tree.Cast) and node.type == "void":
            return self.discarded(node.operand)
        value = self.assign(node, False) if isinstance(node, tree.Assign) else self.value(node)
        return f"(void){value.text}"

    def converted(self, type_: str, node: Expression) -> Value:
        if isinstance(node, tree.Braces):
            if len(node.items) > 1:
                parts = self.numbers(node.items)
                return Value(f"{L}make<{L}Number<{type_}>>({listed(parts)})", joined(parts))
            if not node.items:
                return Value(f"{L}Number<{type_}>()", Kind(constant=Known.SMALL))
            node = node.items[0]
        return self.cast(type_, self.number(node))

    def cast(self, type_: str, value: Value) -> Value:
        if type_ == "auto":
            return Value(value.text, value.kind)
        kind = joined([value], Spread.RAMP if _COUNTERS.fullmatch(type_) else Spread.NEAR)
        # Naming the type outright keeps a uniform value a constant expression.
        convert = f"{L}to" if value.spread else "static_cast"
        return Value(f"{convert}<{L}Number<{type_}>>({value.text})", kind)

    def arithmetic(
        self, node: Expression, operator: str, left: Value, right: Value, since: int
    ) -> Value:
        """The operands' events start at `since`."""
        moves = (operator in "+-" and not right.spread) or (operator == "+" and not left.spread)
        wraps = operator in "%&" and not right.spread
        least = Spread.RAMP if moves else Spread.NEAR if wraps else Spread.VARYING
        kind = joined([left, right], least)
        divides = operator in "/%" and not re.match(r"[1-9]|0?\.", right.text)
        if divides and not kind.spread:
            self.events.append((Effect.HAZARD, None))
        work = Work.DIVISION if divides else Work.ARITHMETIC
        is_mask = right.text.isdigit() and int(right.text).bit_count() == 1
        if operator == "%" and left.spread is Spread.VARYING and not is_mask:
            reads = touched(self.events[since:], Effect.READ)
            is_long = any(v.local and re.search("64|long|size_t", v.local.type) for v in reads)
            work = Work.LONG_REMAINDER if is_long else work
        self.count(work, kind, node.token)
        sure = borders.compared(operator, left, right)
        return Value(f"({left.text} {operator} {right.text})", kind, sure=sure)

    def _operand(self, node: Expression, masked: bool) -> tuple[Value, str, bool]:
        """One that only some lanes reach: its value, its text as a lambda, and if it is safe."""
        start, mask = len(self.events), self.fresh("on")
        with self.within(Region(mask) if masked else None), self.loading(ahead=False):
            value = self.number(node)
        lazy = f"[&](const {L}Mask& {mask}) FERRULE_INLINED {{ return {value.text}; }}"
        return value, lazy, self.is_safe(start)

    def _logical(self, node: tree.Binary) -> Value:
        start = len(self.events)
        left = self.number(node.left)
        right, lazy, safe = self._operand(node.right, bool(left.spread))
        kind, name = joined([left, right]), "both" if node.operator == "&&" else "either"
        self.count(Work.BRANCH, kind, node.token)
        if not kind.spread:
            return Value(f"({left.text} {node.operator} {right.text})", kind)
        first = f"{L}spread<bool>({left.text})"
        sure = borders.combined(node.operator, left, right)
        if not left.spread:
            test = left.text if name == "both" else f"!{left.text}"
            decided = f"{L}spread<bool>({str(name == 'either').lower()})"
            return Value(f"({test} ? {L}spread<bool>({right.text}) : {decided})", kind, sure=sure)
        if safe and not touched(self.events[start:], Effect.WRITE):
            return Value(f"{L}{name}({left.text}, {right.text})", kind, sure=sure)
        return Value(f"{L}{name}_lazily({self.mask}, {first}, {lazy})", kind)

    def _choice(self, node: tree.Choice) -> Value:
        start = len(self.events)
        condition = self.number(node.condition)
        yes, lazy_yes, safe_yes = self._operand(node.yes, bool(condition.spread))
        no, lazy_no, safe_no = self._operand(node.no, bool(condition.spread))
        kind = joined([yes, no], Spread.NEAR) if yes.spread or no.spread else joined([condition])
        kind = replace(kind, constant=joined([condition, yes, no]).constant)
        self.count(Work.ARITHMETIC, kind, node.token)
        if not kind.spread:
            return Value(f"({condition.text} ? {yes.text} : {no.text})", kind)
        if safe_yes and safe_no and not touched(self.events[start:], Effect.WRITE):
            return Value(f"{L}choose({listed([condition, yes, no])})", kind)
        test = f"{L}spread<bool>({condition.text})"
        return Value(f"{L}choose_lazily({self.mask}, {test}, {lazy_yes}, {lazy_no})", kind)

    def _library(self, node: tree.Library) -> Value:
        arguments, name = self.numbers(node.arguments), node.name
        if name in ("sincos", "swap"):
            raise Unsupported(f"lanes do not know this use of `{name}`", node.token)
        if name == "require":
            self.events.append((Effect.HAZARD, None))
            if arguments[0].spread:
                self.cost.meet(Obstacle.REQUIRE, node.token)
            place = f"{json.dumps(node.token.file, ensure_ascii=False)}, {node.token.line}"
            return Value(f"{L}require({self.mask}, {listed(arguments)}, {place})")
        kind = joined(arguments, Spread.NEAR if _KEEP_NEAR.fullmatch(name) else Spread.VARYING)
        heavy = Work.BY_LANE if name in _BY_LANE else Work.FUNCTION
        work = Work.DIVISION if "sqrt" in name else heavy
        self.count(Work.ARITHMETIC if CHEAP.fullmatch(name) else work, kind, node.token)
        if not kind.spread:
            return Value(f"{node.spelled}({listed(arguments)})", kind)
        if not CHEAP.fullmatch(name):
            self.events.append((Effect.COSTLY, None))
            self.note_condition(node.token)
        if self.level and re.fullmatch("sin|cos|tan", name):
            self.cost.meet(Obstacle.PERIODIC, node.token)
        return Value(f"FERRULE_LANES_MATH({node.spelled}, {name})({listed(arguments)})", kind)

    def _method(self, node: tree.Method) -> Value:
        target = self.value(node.target)
        if target.kind.shape is Shape.TEAM:
            return self.teamwork(node)
        arguments = self.numbers(node.arguments)
        if target.kind.shape is Shape.NUMBER and node.name in ("real", "imag") and not arguments:
            return Value(f"{target.text}.{node.name}()", joined([target]))
        is_shaped = target.kind.shape in (Shape.VIEW, Shape.SUM) and not joined(arguments).spread
        if not is_shaped or node.name not in ("size", "shape"):
            raise Unsupported(f"it calls `.{node.name}()`", node.token)
        axes = target.kind.array.axes if target.kind.array else ()
        axes = axes[int(arguments[0].text) :][:1] if listed(arguments).isdigit() else axes
        kind = Kind(constant=target.kind.constant, sizes=Names().union(*axes))
        return Value(f"{target.text}.{node.name}({listed(arguments)})", kind)
