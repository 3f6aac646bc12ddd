"""Turns statements into steps. A jump becomes a branch that leaves out what follows it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ferrule._derivatives.reversal import idioms
from ferrule._derivatives.reversal.bindings import (
    Assigned,
    Binding,
    Closure,
    Findings,
    Items,
    Point,
    Scalar,
    type_of,
)
from ferrule._derivatives.reversal.expressions import Expressions
from ferrule._derivatives.reversal.integers import (
    INDEX_TYPE,
    PLAIN_TYPE,
    counting,
    defined_number,
    number,
)
from ferrule._derivatives.reversal.steps import (
    Allocate,
    Array,
    Define,
    Element,
    For,
    Guard,
    If,
    Steps,
    Value,
    Variable,
    While,
    Write,
    value_of,
    written,
)
from ferrule._lanes import heads, tree
from ferrule._lanes.parser import Program
from ferrule._lanes.tree import Expression, Local, Statement, Unsupported
from ferrule._signature.model import Role
from ferrule._source import expansion
from ferrule._source.tokens import Token, tokenise

Jumps = Callable[[tree.Jump], None]

COUNTER = "::std::int64_t"
_LONGEST_TEXT = 2000
_MAX_COPIES = 64
_LONGEST_ARRAY, _MOST_ITEMS = 128, 8


class Statements(Expressions):
    def __init__(self, program: Program, token: Token, findings: Findings, unroll: int) -> None:
        """Loops of at most `unroll` iterations are written out."""
        super().__init__(program, token)
        self.assigned, self.indexed = findings.assigned, findings.indexed
        self.unroll = unroll
        self.copies = 1  # Of the current statement.

    def run(
        self, statements: Sequence[Statement], jump: Jumps, then: Callable[[], None] = lambda: None
    ) -> None:
        """`then` follows the statements, on each path that does not jump."""
        with self.within(self.scope):
            for position, statement in enumerate(statements):
                if idioms.jumps(statement):
                    return self._fork(statement, statements[position + 1 :], jump, then)
                self._statement(statement, jump)
        then()

    def _fork(
        self, first: Statement, rest: Sequence[Statement], jump: Jumps, then: Callable[[], None]
    ) -> None:
        scope = self.scope

        def go_on() -> None:
            with self.within(scope):
                self.run(rest, jump, then)

        match first:
            case tree.Jump():
                jump(first)
            case tree.Block():
                self.run(first.statements, jump, go_on)
            case tree.If():
                self._branch(first, jump, go_on)
            case _:
                raise Unsupported("it returns from inside a loop", first.token)

    def _branch(self, node: tree.If, jump: Jumps, then: Callable[[], None] = lambda: None) -> None:
        test = node.condition
        condition = Value(self.spell(test)) if isinstance(test, str) else self.value(test, False)
        arms = []
        for block in (node.yes, node.no):
            with self.collecting() as steps:
                self.run(block.statements if block else (), jump, then)
            arms.append(tuple(steps))
        self.steps.append(If(condition, *arms))

    def _statement(self, node: Statement, jump: Jumps) -> None:
        self.token = node.token
        if (extreme := idioms.extreme(node)) and self._extend(extreme):
            return
        match node:
            case tree.Verbatim():
                self._compile_time(node)
            case tree.Declare(local=Local(reference=True), value=value) if (
                value and idioms.may_be_place(self.only_item(value))
            ):
                raise Unsupported(f"it cannot tell what `{node.local.name}` refers to", node.token)
            case tree.Declare(extents=[]):
                self.declare(node.local, self.argument(node.value) if node.value else number(0))
            case tree.Declare():
                self.bind(node.local, self._items(node.local, node.extents, node.value))
            case tree.Unpack() if isinstance(point := self.place(node.value), Point):
                for local, coordinate in zip(node.locals, point.coordinates, strict=True):
                    self.declare(local, coordinate)
            case tree.Evaluate():
                self._evaluate(node.value)
            case tree.Block():
                counted = idioms.counted(node)
                if counted and counted.local not in self.assigned:
                    self._count(counted)
                else:
                    self.run(node.statements, jump)
            case tree.If():
                self._branch(node, jump)
            case tree.Loop():
                self._repeat(node)
            case _:
                raise Unsupported(f"this use of `{node.token.text}` has no reverse", node.token)

    def _compile_time(self, node: tree.Verbatim) -> None:
        if node.token.text == "static_assert":
            return
        tokens = tokenise([expansion.Piece(node.token.file, node.token.line, node.text)])
        if node.token.text in ("using", "typedef"):
            if node.token.text == "using" and "=" not in node.text:
                return self.declarations.append(node.text)
            names = [tokens[1 if node.token.text == "using" else -2]]
        else:
            names = heads.declared_names(tokens[:-1])
        constant = defined_number(node.text)
        for name in names:
            self.bind(name.text, Value(self.fresh("c"), integer=bool(constant), constant=constant))
        self.declarations.append(self.spell(node.text))

    def argument(self, node: Expression) -> Binding | Value:
        """What initialises a variable or a parameter."""
        node = self.only_item(node)
        if not isinstance(node, tree.Lambda):
            found = self.place(node)
            return self.value(node) if found is None else found
        for local in node.copied:
            copied = self.scope[local]
            is_array = isinstance(copied, Items) or (isinstance(copied, Array) and copied.local)
            if (
                is_array
                or local in self.assigned
                or (isinstance(copied, Scalar) and copied.variable)
            ):
                raise Unsupported(f"a lambda copies `{local.name}`, which changes", node.token)
            if local.reference and isinstance(copied, Scalar | Element):
                raise Unsupported(f"a lambda copies the reference `{local.name}`", node.token)
        return Closure(node.function, self.scope)

    def declare(self, local: Local, given: Binding | Value) -> None:
        is_number = isinstance(given, Value | Scalar | Element) or (
            isinstance(given, Point) and not re.match(r"auto|.*\bIndex\b", local.type)
        )
        if isinstance(given, Element) and given.array.role is Role.SUM:
            is_number = False
        if isinstance(given, Value) and local.reference and local in self.assigned:
            raise Unsupported(f"it cannot tell what `{local.name}` refers to", local.token)
        if isinstance(given, Scalar | Element) and self._refers(local, given, is_number):
            self.bind(local, self._pinned(given))
        elif is_number:
            value = given if isinstance(given, Value) else self.fetch(given, True)
            self.bind(local, self.scalar(local, value))
        else:
            assert not isinstance(given, Value)
            self.bind(local, given)

    def _refers(self, local: Local, given: Scalar | Element, is_number: bool) -> bool:
        if not is_number or (local.reference and not local.const):
            return True
        changes = given.variable if isinstance(given, Scalar) else given.array.role is not Role.IN
        if local.reference and changes and local.type != "auto":
            # A reference to another type would be to a copy.
            with self.collecting():
                own = type_of(self.fetch(given, False).text)
            self.declarations.append(
                f"static_assert(::std::is_same_v<const {own}, const {self.spell(local.type)}>);"
            )
        return local.reference and bool(changes)

    def _pinned(self, given: Scalar | Element) -> Scalar | Element:
        if isinstance(given, Scalar):
            return given
        return replace(given, index=tuple(self.settled(part) for part in given.index))

    def settled(self, value: Value) -> Value:
        """A value with no derivative, as it is now."""
        stays = not any(isinstance(each, Variable) and each.mutable for each in value.reads)
        if stays and not value.from_data and len(value.text) < _LONGEST_TEXT:
            return value
        kept = self.define(type_of(value.text), value, active=False, mutable=False)
        return Value(kept.name, frozenset({kept}), None, value.from_data, value.integer)

    def scalar(self, local: Local, value: Value) -> Scalar:
        mutable, plain = local in self.assigned, bool(PLAIN_TYPE.fullmatch(local.type))
        if not mutable and not value.source:
            converted = value if local.type == "auto" else self.cast(local.type, value)
            return Scalar(local, self.settled(converted))
        type_text = type_of(value.text) if local.type == "auto" else self.spell(local.type)
        variable = self.define(type_text, value, active=not plain, mutable=mutable)
        result = replace(value_of(variable), integer=bool(INDEX_TYPE.fullmatch(local.type)))
        return Scalar(local, result, variable if mutable else None)

    def _items(self, local: Local, extents: list[str], value: Expression | None) -> Binding:
        if not extents:
            return self.scalar(local, self.value(self.only_item(value)) if value else number(0))
        given = value.items if isinstance(value, tree.Braces) else []
        length = extents[0][1:-1].strip() or str(len(given))
        named = length if length.isdigit() else f"ferrule_lanes::constant({length})"
        count = self.value(tree.Fixed(local.token, named)).constant
        if count is None or not len(given) <= count <= _LONGEST_ARRAY:
            raise Unsupported(f"`{local.name}` is not a short array", local.token)
        if value and not isinstance(value, tree.Braces):
            raise Unsupported(f"`{local.name}` lacks inner braces", local.token)
        if len(extents) == 1 and (local in self.indexed or count > _MOST_ITEMS):
            return self._allocate(local, count, given if value else None)
        self.unroll = max(self.unroll, count)
        padded = [*given, *[None] * (count - len(given))]
        return Items(local, tuple(self._items(local, extents[1:], item) for item in padded))

    def _allocate(self, local: Local, count: int, given: list[Expression] | None) -> Array:
        like = self.variable(self.spell(local.type), active=not PLAIN_TYPE.fullmatch(local.type))
        array = Array(f"{like.name}s", Role.SCRATCH, (count,), like.active, like.type)
        self.steps.append(Allocate(array))

        def store(index: Value, value: Value) -> None:
            self.steps.append(Write(Element(array, (index,)), "", value))

        for position, item in enumerate(given or ()):
            store(number(position), self.value(self.only_item(item)))
        if given is not None:
            ends = number(len(given)), number(count)
            self.steps.append(self.loop(COUNTER, *ends, lambda index: store(index, number(0))))
        return array

    def leave(self, node: tree.Jump) -> None:
        """Of a function with no result, which may still `return helper(x, y);`."""
        if node.value:
            self._evaluate(node.value)

    def _evaluate(self, node: Expression) -> None:
        match node:
            case tree.Binary(operator=","):
                self._evaluate(node.left)
                self._evaluate(node.right)
            case tree.Cast(type="void"):
                self._evaluate(self.only_item(node.operand))
            case tree.Assign():
                self.assign(idioms.as_update(node))
            case tree.Call() | tree.Apply() | tree.Method():
                if result := self.call(node):
                    self.steps.append(Guard(result))
            case tree.Use():
                pass
            case _:
                self.steps.append(Guard(self.value(node, False)))

    def assign(self, node: tree.Assign) -> None:
        given = node.value
        if isinstance(given, tree.Assign) and not given.postfix and idioms.is_pure(given.target):
            self.assign(given)
            given = given.target
        value, target = self.value(self.only_item(given)), self.place(node.target)
        if isinstance(target, Array):  # A scalar Sum.
            target = self.element(target, [])
        if not isinstance(target, Scalar | Element):
            raise Unsupported(f"this use of `{node.token.text}` has no reverse", node.token)
        written_to = self.writable(target)
        if node.operator in ("", "+", "-"):
            self.steps.append(Write(written_to, node.operator, value))
        else:
            value = self.arithmetic(node.operator, self.fetch(target, True), value)
            self.steps.append(Write(written_to, "", value))

    def writable(self, target: Scalar | Element) -> Variable | Element:
        if isinstance(target, Element):
            return target
        if not target.variable:
            raise Assigned(target.local)
        return target.variable

    def _extend(self, extreme: idioms.Extreme) -> bool:
        best = self.scope[extreme.best]
        if not (isinstance(best, Scalar) and best.value.source and best.variable):
            return False
        function = self.spell(extreme.function)
        formula = extreme.formula.replace("{call}", function)
        self.keep_best(best.variable, formula, self.value(extreme.term), extreme.larger)
        return True

    def keep_best(self, best: Variable, formula: str, term: Value, larger: bool) -> None:
        choice = self.variable(best.type, active=best.active)
        self.steps.append(Define(choice, formula, (value_of(best), term), larger))
        self.steps.append(Write(best, "", value_of(choice)))

    def _count(self, loop: idioms.Counted) -> None:
        local = loop.local
        begin = self.value(self.only_item(loop.begin), False)
        with self.collecting() as steps:
            end = self.value(loop.end, False)
        if steps or not (
            begin.integer if local.type == "auto" else INDEX_TYPE.fullmatch(local.type)
        ):
            raise Assigned(local)
        type_text = type_of(begin.text) if local.type == "auto" else self.spell(local.type)
        first, stride = begin, number(loop.stride)
        end = self.arithmetic("+", end, number(loop.beyond)) if loop.beyond else end
        if loop.stride != 1:  # It counts its iterations instead.
            if not end.integer or "size_t" in type_text:
                raise Assigned(local)
            first = self.settled(
                self.cast(COUNTER, self.cast(local.type, begin) if local.type != "auto" else begin)
            )
            ends = (self.cast(COUNTER, end), first)[:: 1 if loop.stride > 0 else -1]
            span = self.arithmetic("+", self.arithmetic("-", *ends), number(abs(loop.stride) - 1))
            begin, end = number(0), self.arithmetic("/", span, number(abs(loop.stride)))

        def iteration(counter: Value) -> None:
            if loop.stride != 1:
                counter = self.arithmetic("+", first, self.arithmetic("*", stride, counter))
                counter = replace(counter, text=f"static_cast<{type_text}>({counter.text})")
            with self.within(self.scope):
                self.bind(local, Scalar(local, counter))
                self.run(loop.body.statements, lambda jump: None)

        if begin.constant is not None and end.constant is not None:
            counts, copies = range(begin.constant, end.constant), self.copies
            if len(counts) <= self.unroll and copies * len(counts) <= _MAX_COPIES:
                self.copies *= len(counts)
                for count in counts:
                    iteration(replace(number(count), text=f"static_cast<{type_text}>({count})"))
                self.copies = copies
                return
        made = self.loop(type_text, begin, end, iteration)
        if end.reads & written(made.body):
            raise Assigned(local)
        self.steps.append(made)

    def loop(self, type_text: str, begin: Value, end: Value, body: Callable[[Value], None]) -> For:
        counter = self.variable(type_text, active=False)
        with self.collecting() as steps:
            body(counting(counter, begin.from_data or end.from_data))
        return For(counter, begin, end, tuple(steps))

    def _repeat(self, node: tree.Loop) -> None:
        going = self.define("bool", Value("true"), active=False, mutable=True)

        def test(step: Expression | None) -> Steps:
            with self.collecting() as steps:
                if step:
                    self._evaluate(step)
                if node.condition:
                    self.steps.append(
                        Write(going, "", self.cast("bool", self.value(node.condition, False)))
                    )
            return tuple(steps)

        def jump(node: tree.Jump) -> None:
            if node.token.text == "break":
                self.steps.append(Write(going, "", Value("false")))

        self.steps += test(None) if node.tests_first else ()
        with self.collecting() as body:
            self.run(node.body.statements, jump)
        self.steps.append(While(value_of(going), (*body, If(value_of(going), test(node.step)))))
