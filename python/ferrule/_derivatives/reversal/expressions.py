"""Turns expressions into values, and into a step for each operation that has a derivative."""

import abc
import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ferrule._derivatives.reversal import integers
from ferrule._derivatives.reversal.bindings import (
    Binding,
    Builder,
    Indexed,
    Items,
    Point,
    Scalar,
    number_in,
    type_of,
)
from ferrule._derivatives.reversal.idioms import FLAT, is_pure
from ferrule._derivatives.reversal.integers import DECIMAL, PLAIN_TYPE, defined_number, number
from ferrule._derivatives.reversal.steps import (
    AD,
    CAST,
    Array,
    Define,
    Element,
    If,
    Load,
    Step,
    Value,
    Write,
    combined,
    value_of,
)
from ferrule._lanes import tree
from ferrule._lanes.parser import Program
from ferrule._lanes.tree import Expression, Unsupported
from ferrule._signature.model import Role
from ferrule._source.tokens import Token, words

_NAMED_CONSTANT = re.compile(r"ferrule_lanes::constant\((.*)\)", re.DOTALL)


def call_formula(function: str, count: int, wrapper: str = "") -> str:
    operands = (f"{wrapper}({{{n}}})" if wrapper else f"{{{n}}}" for n in range(count))
    return f"{_escaped(function)}({', '.join(operands)})"


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class Expressions(Builder, abc.ABC):
    def __init__(self, program: Program, token: Token) -> None:
        super().__init__(token)
        self.program = program

    @abc.abstractmethod
    def call(self, node: tree.Call | tree.Apply | tree.Method) -> Value | None:
        """Of a helper, a lambda or the Team."""

    @abc.abstractmethod
    def assign(self, node: tree.Assign) -> None: ...

    def value(self, node: Expression, active: bool = True) -> Value:
        """Without `active`, its derivative is not wanted."""
        self.token = node.token
        if (found := self.place(node)) is not None:
            return self.fetch(found, active)
        match node:
            case tree.Fixed():
                return self._fixed(node.text)
            case tree.Unary(operator="-" | "+" | "!" | "~"):
                operand = self.value(node.operand, active and node.operator in "+-")
                if node.operator == "-" and operand.integer:
                    return self.arithmetic("-", number(0), operand)
                result = self.operation(f"({node.operator}{{0}})", [operand])
                return integers.test(result, [operand]) if node.operator == "!" else result
            case tree.Binary(operator="&&" | "||"):
                return self._logical(node)
            case tree.Binary() if node.operator != ",":
                active &= node.operator in ("+", "-", "*", "/")
                left, right = (self.value(side, active) for side in (node.left, node.right))
                return self.arithmetic(node.operator, left, right)
            case tree.Assign(target=tree.Apply() as target, postfix=False) if is_pure(target):
                if isinstance(self.place(target), Element):
                    self.assign(node)
                    return self.value(target, active)
            case tree.Choice():
                condition = self.value(node.condition, False)
                return self._choose(condition, *(self._arm(n, active) for n in (node.yes, node.no)))
            case tree.Cast():
                active &= not PLAIN_TYPE.fullmatch(node.type)
                return self.cast(node.type, self.value(self.only_item(node.operand), active))
            case tree.Library() if node.name not in ("swap", "sincos"):
                return self._library(node, active and not FLAT.fullmatch(node.name))
            case tree.Apply() if self._is_table(node):
                parts = [self.value(part, False) for part in (node.target, *node.arguments)]
                return replace(combined("{0}[{1}]", parts), from_data=True)
            case tree.Method(name="size" | "shape"):
                return self._length(node)
            case tree.Call() | tree.Apply() | tree.Method() if returned := self.call(node):
                return returned if active else replace(returned, source=None)
        raise Unsupported(f"this use of `{node.token.text}` has no reverse", node.token)

    def only_item(self, node: Expression) -> Expression:
        if not isinstance(node, tree.Braces):
            return node
        if len(node.items) > 1:
            raise Unsupported("it makes a struct", node.token)
        return node.items[0] if node.items else tree.Fixed(node.token, "0")

    def place(self, node: Expression) -> Binding | None:
        """What `node` names, if it is a variable, an element, or anything but a number."""
        if isinstance(node, tree.Use):
            found = self.scope[node.local]
            assert found is not None and not isinstance(found, Value)
            return found
        target = self._named(node.target) if isinstance(node, tree.Apply) else None
        if not isinstance(node, tree.Apply) or not isinstance(target, Array | Items | Point):
            return None
        index = [part for argument in node.arguments for part in self._index(argument)]
        if isinstance(target, Array):
            return self.element(target, index)
        position = index[0].constant
        items = target.items if isinstance(target, Items) else target.coordinates
        if position is None or not 0 <= position < len(items):
            if isinstance(target, Items):
                raise Indexed(target.local)
            raise Unsupported("the axis of an Index is no constant", node.token)
        item = items[position]
        return Scalar(target.local, item) if isinstance(item, Value) else item

    def _named(self, node: Expression) -> Binding | None:
        return self.place(node) if isinstance(node, tree.Use | tree.Apply) else None

    def _index(self, node: Expression) -> tuple[Value, ...]:
        if isinstance(node, tree.Use) and isinstance(point := self.place(node), Point):
            return point.coordinates
        return (self.value(node, False),)

    def element(self, array: Array, index: Sequence[Value]) -> Element:
        """A gradient writes where its kernel reads, so an index that comes from data is checked."""

        def prepared(axis: int, part: Value) -> Value:
            part = part if part.constant is None else number(part.constant)
            if array.active and (part.from_data or array.role is Role.SUM):
                text = f"{array.name}.template checked<{axis}>({part.text})"
                return replace(part, text=text, from_data=True)
            return part

        if len(index) != len(array.shape):
            raise Unsupported("an array takes one index for each of its dims", self.token)
        return Element(array, tuple(prepared(*pair) for pair in enumerate(index)))

    def fetch(self, found: Binding, active: bool) -> Value:
        match found:
            case Scalar():
                return found.value if active else replace(found.value, source=None)
            case Point(coordinates=[only]):
                return only
            case Element(array=array) if array.role is Role.IN and not (active and array.active):
                return Value(f"{array.name}({found.text})", found.reads, from_data=True)
            case Element(array=array):
                loaded = self.variable(number_in(array), active=active and array.active)
                self.steps.append(Load(loaded, found))
                return value_of(loaded)
        raise Unsupported(f"`{self.token.text}` is used as a number", self.token)

    def operation(self, formula: str, operands: Sequence[Value]) -> Value:
        plain = combined(formula, operands)
        if not any(operand.source for operand in operands):
            return plain
        result = self.variable(type_of(plain.text), active=True)
        self.steps.append(Define(result, formula, tuple(operands)))
        return value_of(result)

    def arithmetic(self, symbol: str, left: Value, right: Value) -> Value:
        whole = integers.DIVISIONS.get(symbol) if left.integer and right.integer else None
        result = self.operation(whole or f"({{0}} {symbol} {{1}})", [left, right])
        return integers.binary(result, symbol, left, right)

    def cast(self, type_text: str, value: Value) -> Value:
        if value.source and not PLAIN_TYPE.fullmatch(type_text):
            result = self.variable(self.spell(type_text), active=True)
            self.steps.append(Define(result, CAST, (value,)))
            return value_of(result)
        formula = f"static_cast<{AD}::Object<{_escaped(self.spell(type_text))}>>({{0}})"
        return integers.converted(combined(formula, [value]), type_text, value)

    def _fixed(self, text: str) -> Value:
        if DECIMAL.fullmatch(text):
            return number(int(text))
        named = _NAMED_CONSTANT.fullmatch(text)
        if not named:
            return Value(self.spell(text) if text.startswith("sizeof") else text)
        if isinstance(own := self.scope.get(named[1]), Value):
            return own
        found = self.program.names.declared(named[1])
        known = [defined_number(" ".join(words(entity.statement.tokens))) for entity in found]
        constant = known[0] if len(known) == 1 else None
        return Value(self.spell(named[1]), integer=constant is not None, constant=constant)

    def _is_table(self, node: Expression) -> bool:
        """Whether it is a constant array, or a part of one."""
        if isinstance(node, tree.Apply):
            return node.token.text == "[" and self._is_table(node.target)
        return isinstance(node, tree.Fixed)

    def _length(self, node: tree.Method) -> Value:
        array = self.place(node.target)
        if not isinstance(array, Array):
            raise Unsupported(f"`{node.name}` is not that of an array", node.token)
        axes = [self.value(argument, False) for argument in node.arguments]
        lengths = list(array.shape)
        if axes:
            axis = axes[0].constant
            valid = axis is not None and -len(lengths) <= axis < len(lengths)
            lengths = [lengths[axis] if axis is not None and valid else None]
        known = [length for length in lengths if length is not None]
        result = combined(call_formula(f"{array.name}.{node.name}", len(axes)), axes)
        constant = math.prod(known) if len(known) == len(lengths) else None
        return replace(result, integer=True, constant=constant)

    def _library(self, node: tree.Library, active: bool) -> Value:
        operands = [self.value(argument, active) for argument in node.arguments]
        if node.name == "require" and len(operands) == 2:
            operands += [
                Value(json.dumps(node.token.file, ensure_ascii=False)),
                number(node.token.line),
            ]
        name = node.spelled.partition("<")[0]  # The parser has cast the arguments of `max<T>`.
        result = self.operation(call_formula(self.spell(name), len(operands)), operands)
        return integers.function(result, node.name, operands)

    def _arm(self, node: Expression, active: bool) -> tuple[list[Step], Value]:
        with self.collecting() as steps:
            return steps, self.value(node, active)

    def _logical(self, node: tree.Binary) -> Value:
        left, (steps, right) = self.value(node.left, False), self._arm(node.right, False)
        if not steps:
            operands = [left, right]
            return integers.test(combined(f"({{0}} {node.operator} {{1}})", operands), operands)
        rest = (steps, combined("static_cast<bool>({0})", [right]))
        if node.operator == "&&":
            return self._choose(left, rest, ([], Value("false")))
        return self._choose(left, ([], Value("true")), rest)

    def _choose(self, condition: Value, *arms: tuple[list[Step], Value]) -> Value:
        values = [value for _, value in arms]
        plain = combined("({0} ? {1} : {2})", [condition, *values])
        active = any(value.source for value in values)
        if not active and not any(steps for steps, _ in arms):
            return integers.choice(plain, condition, *values)
        result = self.define(type_of(plain.text), number(0), active=active, mutable=True)
        yes, no = ((*steps, Write(result, "", value)) for steps, value in arms)
        self.steps.append(If(condition, yes, no))
        return value_of(result)
