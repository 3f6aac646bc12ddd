"""Inlines lambdas, the Team's loops, and the helpers that take more than numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ferrule._derivatives.reversal.analysis import extreme_of
from ferrule._derivatives.reversal.bindings import (
    Binding,
    Closure,
    Items,
    Point,
    Scalar,
    Scope,
    Team,
    type_of,
)
from ferrule._derivatives.reversal.expressions import call_formula
from ferrule._derivatives.reversal.idioms import decides
from ferrule._derivatives.reversal.integers import INDEX_TYPE, number
from ferrule._derivatives.reversal.statements import COUNTER, Statements
from ferrule._derivatives.reversal.steps import (
    AD,
    TEAM_CHOICE,
    Array,
    Define,
    Element,
    Value,
    Variable,
    Write,
    reads_of,
    value_of,
)
from ferrule._lanes import heads, tree
from ferrule._lanes.scopes import Meaning
from ferrule._lanes.tree import Unsupported
from ferrule._signature.model import Role
from ferrule._source.tokens import Tokens, spell

_INDEX_RESULT = re.compile(rf"\b(?:inline|static|constexpr) ({INDEX_TYPE.pattern})$")


class Translation(Statements):
    namespace: Sequence[str] = ()  # The kernel's.
    probes: str = ""  # Functions that go before the gradient's, and tell template arguments.

    def call(self, node: tree.Call | tree.Apply | tree.Method) -> Value | None:
        target = None if isinstance(node, tree.Call) else self.argument(node.target)
        arguments = [self.argument(argument) for argument in node.arguments]
        match node, target:
            case tree.Call() as helper, _:
                return self._helper(helper, arguments)
            case tree.Apply(), Closure() as closure:
                return self._lambda(closure, arguments)
            case tree.Method(name=name), Team():
                return self._team(name, arguments)
        raise Unsupported(f"this use of `{node.token.text}` has no reverse", node.token)

    def _lambda(self, closure: Closure, arguments: Sequence[Binding | Value]) -> Value | None:
        with self.within(closure.scope):
            return self._inline(closure.function, arguments, closure.function.result)

    def _inline(
        self, function: tree.Function, arguments: Sequence[Binding | Value], result_type: str
    ) -> Value | None:
        for position, local in enumerate(function.parameters):
            given = arguments[position : position + 1] or [self.argument(function.defaults[local])]
            self.declare(local, given[0])
        start, results, variables = len(self.steps), list[Value](), list[Variable]()
        at_end = function.returns == function.body.statements[-1:]

        def jump(node: tree.Jump) -> None:
            if node.value is None:
                return
            value = self.value(self.only_item(node.value))
            if at_end:
                results.append(
                    self.scalar(tree.Local(node.token, result_type or "auto"), value).value
                )
                return
            if not variables:
                type_text = self.spell(result_type) or type_of(value.text)
                variables.append(self.variable(type_text, active=True, mutable=True))
                results.append(value_of(variables[0]))
            self.steps.append(Write(variables[0], "", value))

        self.run(function.body.statements, jump)
        self.steps[start:start] = [Define(each, "{0}", (number(0),)) for each in variables]
        return results[0] if results else None

    def _helper(self, node: tree.Call, arguments: Sequence[Binding | Value]) -> Value | None:
        function, name = node.function, self.spell(node.qualified + node.template)
        found = (
            entity.statement.function for entity in self.program.names.declared(function.token.text)
        )
        head = next(each.head for each in found if each and each.defined)
        is_near = list(filter(None, function.scope)) == list(filter(None, self.namespace))
        # An index is worth following, as a stencil's helper may clamp it or wrap it round.
        index = _INDEX_RESULT.search(spell(head[: head.index(function.token)]))
        is_index = index and is_near and function.returns == function.body.statements
        writes = any(local.reference and not local.const for local in function.parameters)
        if not (writes or node.template or is_index) and all(map(_is_number, arguments)):
            return self._call_as_it_is(function, name, arguments)
        if not is_near:
            raise Unsupported(f"`{node.qualified}` is in another namespace", node.token)
        samples = ", ".join(f"::std::declval<{self._type(each)}&>()" for each in arguments)
        words = self._template_arguments(node, head, samples)
        result = self.fresh("c")
        self.declarations.append(f"using {result} = decltype({name}({samples}));")
        with self.within(words):
            return self._inline(function, arguments, index[1] if index else result)

    def _call_as_it_is(
        self, function: tree.Function, name: str, arguments: Sequence[Binding | Value]
    ) -> Value:
        """A function of numbers is differentiated forwards, so it may hold any loop or jump."""
        active = any(jump.value for jump in function.returns)
        operands = [a if isinstance(a, Value) else self.fetch(a, True) for a in arguments]
        operands = [each if active else replace(each, source=None) for each in operands]
        if decides(function):
            self.tested |= reads_of(operands)
        formula = call_formula(name, len(operands), wrapper=f"{AD}::read_only")
        return replace(self.operation(formula, operands), from_data=True)

    def _template_arguments(self, node: tree.Call, head: Tokens, samples: str) -> Scope:
        """The compiler deduces them, from a function with the helper's parameters."""
        name, given = node.function.token.text, self.spell(node.template)
        parameters = heads.template_parameters(head, self.program.names)
        listed = (
            token.text if meaning is Meaning.TYPE else f"{AD}::Known<{token.text}>"
            for token, meaning in parameters
        )
        space = self.fresh("probe")
        self.probes += (
            f"namespace {space} {{\n{node.function.head} {{ "
            f"return {AD}::Arguments<{', '.join(listed)}>(); }}\n}}\n"
        )
        words: dict[tree.Local | str, Value] = {}
        for position, (token, meaning) in enumerate(parameters):
            word = self.fresh("c")
            deduced = f"{AD}::Argument<{position}, decltype({space}::{name}{given}({samples}))>"
            self.declarations.append(
                f"using {word} = {deduced};"
                if meaning is Meaning.TYPE
                else f"constexpr auto {word} = {deduced}::value;"
            )
            words[token.text] = Value(word)
        return words

    def _type(self, argument: Binding | Value) -> str:
        """The type that the kernel's own code would see."""
        match argument:
            case Array(shape=[int(length)]) if argument.local:
                return f"{AD}::Items<{argument.local}, {length}>"
            case Array(active=True):
                return f"{AD}::Parameter<decltype({argument.name})>"
            case Array():
                return type_of(argument.name)
            case Team():
                return "::ferrule::FerruleTeam"
            case Point(coordinates=coordinates):
                return f"::ferrule::detail::Point<{len(coordinates)}>"
            case Items(items=items):
                return f"{AD}::Items<{self._type(items[0])}, {len(items)}>"
            case Value():
                return f"const {type_of(argument.text)}"
            case Scalar() | Element() if _is_number(argument):
                with self.collecting():
                    return type_of(self.fetch(argument, False).text)
        raise Unsupported("a helper takes a lambda", self.token)

    def _team(self, name: str, arguments: Sequence[Binding | Value]) -> Value | None:
        match name, arguments:
            case "sync", []:
                return None
            case "once", [Closure() as closure]:
                self._lambda(closure, [])
                return None
            case "for_each" | "sum" | "max" | "min", [count, Closure() as closure]:
                end = count if isinstance(count, Value) else self.fetch(count, False)
                return self._team_loop(name, self.settled(self.cast(COUNTER, end)), closure)
        raise Unsupported(f"this use of `{name}` has no reverse", self.token)

    def _team_loop(self, name: str, end: Value, closure: Closure) -> Value | None:
        totals = list[Variable]()

        def iteration(counter: Value) -> None:
            term = self._lambda(closure, [counter])
            if name == "for_each" or not term:
                return
            type_text = f"{AD}::{'Total' if name == 'sum' else 'Object'}<{type_of(term.text)}>"
            totals.append(self.variable(type_text, active=bool(term.source), mutable=True))
            if name == "sum":
                self.steps.append(Write(totals[0], "+", term))
            else:
                self.keep_best(totals[0], TEAM_CHOICE[name == "max"], term, name == "max")

        loop = self.loop(COUNTER, number(0), end, iteration)
        for total in totals:
            start = "0" if name == "sum" else f"{AD}::worst<{int(name == 'max')}, {total.type}>()"
            self.steps.append(Define(total, "{0}", (Value(start),)))
        self.steps.append(replace(loop, team_sum=totals[0]) if name == "sum" and totals else loop)
        if name in ("max", "min") and not extreme_of(loop):
            raise Unsupported(f"the lambda of `{name}` writes", self.token)
        return value_of(totals[0]) if totals else None


def _is_number(argument: Binding | Value) -> bool:
    if isinstance(argument, Element):
        return argument.array.role is not Role.SUM
    return isinstance(argument, Value | Scalar)
