"""Writes the masked twin of a kernel, and of each helper and lambda for each mix of arguments.

A helper's twin is a lambda that a copy of the helper's declaration returns. The compiler so deduces
template arguments and parameter types just as it does for the original.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ferrule._lanes import tree
from ferrule._lanes.cost import Cost, Obstacle
from ferrule._lanes.expressions import VARYING, listed
from ferrule._lanes.state import (
    Effect,
    Event,
    Kind,
    L,
    Region,
    Shape,
    Spread,
    Value,
    Variable,
    touched,
)
from ferrule._lanes.statements import Lines, Statements, braced
from ferrule._lanes.tree import Function, Local, Unsupported

_MAX_PASSES = 2000  # Over all functions of a kernel.

_Key = tuple[Function, tuple[Kind, ...], bool]


class Family:
    """The twins that one kernel needs."""

    def __init__(self, teams_of_one: bool) -> None:
        self.teams_of_one = teams_of_one  # Whether each lane runs a whole Team.
        self.helpers: dict[_Key, Twin] = {}
        self.numbers = itertools.count()
        self.passes = 0

    def helper(self, function: Function, kinds: Sequence[Kind], alone: bool) -> "Twin":
        key = (function, tuple(kinds), alone)
        if key not in self.helpers:
            self.helpers[key] = twin = Twin(self, function, kinds, alone)
            twin.settle()
        return self.helpers[key]


class Twin(Statements):
    def __init__(
        self,
        family: Family,
        function: Function,
        kinds: Sequence[Kind],
        alone: bool,
        outer: "Twin | None" = None,
    ) -> None:
        """`outer` is the function in which a lambda stands."""
        super().__init__()
        self.family, self.function, self.kinds, self.outer = family, function, kinds, outer
        self.name = f"ferrule_twin{next(family.numbers)}"
        self.variables: dict[Local, Variable] = {}
        self.lambdas: dict[_Key, Twin] = {}
        self.callees: list[Twin] = []
        self.lines: Lines = []
        self.result = Kind()
        self.returns_apart = False  # Whether some lanes return before others.
        self.team_cost = Cost()  # Of the lambdas of a Team's loops.
        self.is_alone = alone  # Whether it runs in one lane, as code around a Team's loops does.
        self._names = itertools.count()

    @property
    def outside_events(self) -> list[Event]:
        return [(effect, v) for effect, v in self.events if not v or v.owner is not self]

    def fresh(self, stem: str) -> str:
        return f"ferrule_{stem}{next(self._names)}"

    def variable(self, local: Local) -> Variable:
        if local in self.variables:
            return self.variables[local]
        if not self.outer:
            raise Unsupported(f"`{local.name}` is used in its own declaration", local.token)
        return self.outer.variable(local)

    def declare(self, local: Local, kind: Kind) -> Variable:
        known = self.variables.get(local)
        if not known:
            known = self.variables[local] = Variable(local, kind, owner=self, level=self.level)
        widened = replace(
            known.kind,
            spread=max(kind.spread, known.kind.spread),
            constant=min(kind.constant, known.kind.constant),
            sizes=kind.sizes | known.kind.sizes,
            sweeps=kind.sweeps | known.kind.sweeps,
        )
        self.changed |= widened != known.kind
        known.kind = widened
        known.depth, known.forms = len(self.regions), {}
        return known

    def check_independent(self) -> None:
        """Invocations that update one element race. A small call hides that; lanes would not."""
        for memory in touched(self.events, Effect.PEEK) & touched(self.events, Effect.WRITE):
            what = f"it may read elements of `{memory.text}` that its neighbours write"
            raise Unsupported(what, self.function.token)

    def settle(self) -> None:
        self.changed = True
        while self.changed:
            self.translate()

    def translate(self) -> None:
        function = self.function
        self.family.passes += 1
        if self.family.passes > _MAX_PASSES:
            raise Unsupported("it has too many helpers and lambdas", function.token)
        self.changed, self.events, self.narrowed, self.callees = False, [], [], []
        self.cost, self.team_cost, self._names = Cost(), Cost(), itertools.count()
        self.counters, self.literals, self.table = {}, {}, None
        self.regions, self.untested = [Region(self.fresh("on"))], set()
        arguments = [self.fresh("argument") for _ in self.kinds]
        lines = self._open(arguments) + self.block(function.body)
        if self.returns_apart and self._has_result:
            lines.append(self.idle_return)
        parameters = "".join(f", auto&& {name}" for name in arguments)
        head = f"[{'&' * bool(self.outer)}]({L}Mask {self.mask}, auto ferrule_returns{parameters})"
        self.lines = braced(f"{head} FERRULE_INLINED", self._with_lambdas(lines), ";")
        for local, variable in self.variables.items():
            if local.in_type and (variable.kind.spread or variable.text != local.name):
                raise Unsupported(f"a type depends on the variable `{local.name}`", local.in_type)

    @property
    def _has_result(self) -> bool:
        return any(jump.value for jump in self.function.returns)

    @property
    def idle_return(self) -> str:
        return "return ferrule_result;" if self._has_result else "return;"

    def _open(self, arguments: list[str]) -> Lines:
        lines = []
        if self._has_result and self._result_type:
            lines.append(f"using ferrule_Result = {L}Number<{self._result_type}>;")
            lines += [f"{L}Lanes<ferrule_Result> ferrule_result{{}};"] * self.returns_apart
        for index, local in enumerate(self.function.parameters):
            if index < len(arguments):
                value = Value(arguments[index], self.kinds[index])
            else:
                value = self.number(self.function.defaults[local])
            lines += self._bind(local, value, f"ferrule_{index}_{local.name}") if local.name else []
        return lines

    @property
    def _result_type(self) -> str:
        """Empty for a lambda that leaves it to be deduced from an expression."""
        if not self.outer:
            return "::std::remove_cv_t<typename decltype(ferrule_returns)::Type>"
        for value in (jump.value for jump in self.function.returns):
            if isinstance(value, tree.Cast | tree.Fixed) and not self.function.result:
                written = value.type if isinstance(value, tree.Cast) else f"decltype({value.text})"
                return f"::std::remove_cvref_t<{written}>"
        return self.function.result

    def _bind(self, local: Local, value: Value, name: str) -> Lines:
        declared = local.type if self.outer else f"decltype({local.name})"
        if value.kind.shape is not Shape.NUMBER:
            text = value.text if declared == "auto" else f"{L}handle<{declared}>({value.text})"
            lines = self.define(local, replace(value, text=text), name)
            self.variables[local].borrowed = value.kind.shape is Shape.ARRAY
            return lines
        if local.reference and not local.const and self.declare(local, value.kind).modified:
            self.variables[local].text = name
            return [f"auto& {name} = {value.text};"]
        if local.reference and declared != "auto":
            declared = f"::std::remove_cvref_t<{declared}>"
        converted = self.cast(declared, value)
        if not self.outer and local.type in ("auto", "int64_t", "int"):
            converted = replace(converted, kind=value.kind)
        lines = self.define(local, converted, name)
        self.variables[local].borrowed = local.reference and not local.const
        return lines

    def _with_lambdas(self, lines: Lines) -> Lines:
        forms = {f"@{id(v)}": v.forms for v in self.variables.values() if v.definition}
        filled = []
        for line in lines:
            found = forms.get(line.lstrip())
            indent = line[: -len(line.lstrip())]
            filled += [line] if found is None else [indent + s for f in found.values() for s in f]
        return filled

    def leave(self, node: tree.Jump) -> Lines:
        apart = any(not r.loop or r.loop.breaks or r.loop.continues for r in self.regions[1:])
        self.changed |= apart and not self.returns_apart
        self.returns_apart |= apart
        self.jumps += not apart
        if not node.value:
            return self.narrow(self.regions) if apart else ["return;"]
        value = self.converted("ferrule_Result" if self._result_type else "auto", node.value)
        alone = len(self.function.returns) == 1
        spread = Spread.VARYING if self.returns_apart else max(value.spread, self.result.spread)
        self.changed |= spread != self.result.spread
        self.result = Kind(spread, sizes=value.kind.sizes, sweeps=value.kind.sweeps)
        if not self.returns_apart:
            return [
                f"return {value.text if alone or not spread else f'{L}lanes_of({value.text})'};"
            ]
        if not self._result_type:
            raise Unsupported("a lambda with several returns has no `-> type`", node.token)
        kept = f"{L}set({self.mask}, ferrule_result, {value.text});"
        return [kept, *self.narrow(self.regions)] if apart else [f"return {kept}"]

    def call(self, node: tree.Call | tree.Apply, closure: Variable | None) -> Value:
        function = node.function if isinstance(node, tree.Call) else _function_of(closure)
        values, spans = self.unordered(node.arguments)
        pairs = zip(values, function.parameters, strict=False)
        values = [self._passed(value, local, node) for value, local in pairs]
        kinds = [value.kind for value in values]
        if isinstance(node, tree.Call):
            twin = self.family.helper(function, kinds, self.is_alone)
            self.callees.append(twin)
            text = _call_text(node, twin, self.mask, values)
        else:
            assert closure
            twin = self._form(closure, kinds, self.is_alone)
            text = f"{twin.name}({self.mask}, 0{''.join(f', {value.text}' for value in values)})"
        self.cost.include(twin.cost, self.level)
        self.team_cost.include(twin.team_cost, self.level)
        start = len(self.events)
        self.events += twin.outside_events
        # Its loops and jumps assume that some lane is running.
        self.events += [(Effect.HAZARD, None)] * bool(
            twin.jumps > len(function.returns) or twin.exits
        )
        self._write_back(twin, values, spans, start)
        return Value(text, twin.result)

    def teamwork(self, node: tree.Method) -> Value:
        self.events.append((Effect.HAZARD, None))
        if node.name == "sync":
            return Value("0")
        if node.name not in ("once", "for_each", "sum", "max", "min") or not (
            self.is_alone or self.family.teams_of_one
        ):
            raise Unsupported(f"it calls `.{node.name}()`", node.token)
        *counts, given = node.arguments
        lengths = self.numbers(counts)
        count = listed(lengths)
        if isinstance(given, tree.Lambda):
            closure = Variable(None, Kind(shape=Shape.LAMBDA), owner=self, definition=given)
        elif not (named := self.value(given).variable) or not named.definition:
            raise Unsupported("a Team is given something other than a lambda", node.token)
        else:
            closure = named
        steps = [Kind(Spread.RAMP) if self.is_alone else Kind(sweeps=n.kind.sizes) for n in lengths]
        twin = self._form(closure, steps, alone=self.is_alone and not counts)
        form = " ".join(map(str.strip, twin.lines))[:-1] if closure.local is None else twin.name
        self.events += twin.outside_events
        if not counts:
            self.cost.include(twin.cost, self.level)
            return Value(f"{form}({self.mask}, 0)")
        text = f"{L}team::{node.name}({self.mask}, {count}, {form})"
        if not self.is_alone:
            if lengths[0].spread:
                raise Unsupported("a Team's loop has another length in each invocation", node.token)
            self.cost.include(twin.cost, self.level + 1)
            if node.name != "for_each":
                self.cost.meet(Obstacle.TEAM, node.token)
            return Value(text, VARYING)
        for variable in touched(twin.outside_events, Effect.READ, Effect.WRITE):
            if variable.local and variable.kind.spread:  # Only its first lane has a value.
                raise Unsupported(f"a Team's loop uses `{variable.local.name}`", node.token)
        twin.check_independent()
        self.team_cost.include(twin.cost, self.level)
        return Value(text)

    def _passed(self, value: Value, local: Local, node: tree.Node) -> Value:
        if value.kind.shape is Shape.LAMBDA:
            raise Unsupported("a lambda is passed to a function", node.token)
        keeps_point = value.kind.rank > 1 or "Index" in local.type or local.type == "auto"
        if value.kind.shape is Shape.POINT and not keeps_point:
            return self.as_number(value, node.token)
        return value

    def _write_back(
        self, twin: "Twin", values: list[Value], spans: list[list[Event]], start: int
    ) -> None:
        """Notes what a callee changes through references. The others were copied."""
        copied = []
        for value, span, local in zip(values, spans, twin.function.parameters, strict=False):
            parameter = twin.variables.get(local)
            if parameter and parameter.borrowed and parameter.modified:
                if not value.variable:
                    raise Unsupported(f"`{local.name}` refers to no variable", local.token)
                self.modify(value.variable, Spread.VARYING)
            elif local.reference and value.kind.shape is Shape.NUMBER:
                copied.append((local, span))
        for local, span in copied:
            if touched(span, Effect.READ) & touched(self.events[start:], Effect.WRITE):
                raise Unsupported(f"what `{local.name}` refers to may change", local.token)

    def _form(self, closure: Variable, kinds: list[Kind], alone: bool) -> "Twin":
        owner, function = closure.owner, _function_of(closure)
        assert isinstance(owner, Twin) and closure.definition
        for local in closure.definition.copied:
            variable = owner.variable(local)
            if variable.modified or variable.borrowed:
                raise Unsupported(f"a lambda copies `{local.name}`, which changes", function.token)
        key = (function, tuple(kinds), alone)
        twin = owner.lambdas.get(key) or Twin(self.family, function, kinds, alone, owner)
        owner.lambdas[key] = twin
        twin.translate()
        self.changed |= twin.changed
        self.callees += twin.callees
        closure.forms[twin.name] = [f"auto {twin.name} = {twin.lines[0]}", *twin.lines[1:]]
        return twin

    @property
    def path(self) -> str:
        return "::" + "::".join([*filter(None, self.function.scope), self.name])

    def text(self, written: set["Twin"]) -> str:
        """The definitions of this twin and of those it calls, less the ones already `written`."""
        if self in written:
            return ""
        written.add(self)
        lines = braced(self.function.head, [f"return {self.lines[0]}", *self.lines[1:]])
        for name in reversed([*self.function.scope, self.name]):
            lines = [f"namespace {name} {{", *lines, "}"]
        return "".join(callee.text(written) for callee in self.callees) + "\n".join(lines) + "\n"


def _function_of(closure: Variable | None) -> Function:
    assert closure and closure.definition
    return closure.definition.function


def _call_text(node: tree.Call, twin: Twin, mask: str, values: list[Value]) -> str:
    name = twin.function.token.text
    # The copy ties with the original exactly when the call would have reached that.
    rivals = f"using {node.qualified}; using {twin.path}::{name};"
    lookup = rivals if "::" in node.qualified else f"using namespace {twin.path};"
    names = f"{node.qualified}{node.template}), ({name}{node.template}), ({twin.path}::{name}"
    arguments = listed([Value(mask), *values])
    return f"FERRULE_LANES_CALL(({lookup}), ({names}{node.template}))({arguments})"
