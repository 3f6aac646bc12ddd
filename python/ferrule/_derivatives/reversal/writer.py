"""Writes steps as C++: forwards for their values, and backwards for their adjoints.

The reverse of a block runs it, and then undoes one step after another. Nothing is recorded of a
branch, or of a loop whose iterations are independent: their reverse runs them again. Any other
loop keeps the variables that it changes, for each iteration. The reverse of anything leaves all
values as it found them.
"""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from ferrule._derivatives.reversal import analysis, runs
from ferrule._derivatives.reversal.steps import (
    AD,
    LINEAR,
    TEAM_CHOICE,
    Allocate,
    Array,
    Define,
    Element,
    For,
    Guard,
    If,
    Load,
    Step,
    Steps,
    Storage,
    Value,
    Variable,
    While,
    Write,
    declared,
    storage_of,
    values_in,
    walk,
    written,
)

Lines = list[str]

_WIDE, _NARROW = 32, 8
_RUN, _AT = "ferrule_run", "ferrule_at"


def braced(head: str, lines: Lines, tail: str = "") -> Lines:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), f"}}{tail}"]


def range_of(loop: For) -> str:
    return f"{AD}::range<{loop.counter.type}>({loop.begin.text}, {loop.end.text})"


def _ordered(storage: Iterable[Storage]) -> list[Storage]:
    return sorted(storage, key=lambda each: each.name)


def _call(array: Array, method: str, *arguments: str) -> str:
    return f"{array.name}.{method}({', '.join(filter(None, arguments))})"


def _function(step: Define) -> str:
    names = [f"ferrule_x{n}" for n in range(len(step.operands))]
    parameters = ", ".join(f"const auto& {name}" for name in names)
    return f"[]({parameters}) {{ return {step.formula.format(*names)}; }}"


def _chooser(step: Define) -> str:
    is_team = step.formula in TEAM_CHOICE.values()
    return step.formula.removesuffix("({0}, {1})") if is_team else _function(step)


def _pass_on(value: Value, adjoint: str, function: str = "add") -> Lines:
    return [f"{AD}::{function}({value.source.adjoint}, {adjoint});"] if value.source else []


def _adjoint_of(variable: Variable) -> Lines:
    return [f"auto {variable.adjoint} = {AD}::adjoint<{variable.type}>();"] * variable.active


@dataclass
class Writer:
    held: Collection[Array]  # The arrays of which the gradient keeps a copy.
    deciding: Collection[Storage]  # The sums among these keep the kernel's order.
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    # Within a run, the names that stand in for its elements and conditions.
    in_run: dict[Element | Value, str] = field(default_factory=dict)
    is_serial: bool = False  # Whether the innermost loop around is a recurrence.

    def _name(self, stem: str) -> str:
        return f"ferrule_{stem}{next(self.numbers)}"

    def _keeps(self, array: Array) -> bool:
        return bool(array.local) or array in self.held

    def _state(self, steps: Steps) -> list[Storage]:
        """What `steps` change, and a later step can see."""
        return _ordered(s for s in written(steps) if isinstance(s, Variable) or self._keeps(s))

    def forward(self, steps: Steps, logged: Collection[Storage] = ()) -> Lines:
        """Writes to the `logged` arrays can be undone."""
        return [line for step in steps for line in self._forward(step, logged)]

    def _forward(self, step: Step, logged: Collection[Storage] = ()) -> Lines:
        match step:
            case Define(variable=variable):
                text = step.formula.format(
                    *(each.text for each in step.operands), type=variable.type
                )
                return [f"{variable.type} {variable.name} = {text};"]
            case Load(variable=variable, element=element) if element in self.in_run:
                return [f"{variable.type} {variable.name} = {self.in_run[element]}_v;"]
            case Load(variable=variable, element=element):
                load = _call(element.array, "or_zero" if step.early else "operator()", element.text)
                return [f"{variable.type} {variable.name} = {load};"]
            case Write(target=Variable() as variable):
                return [f"{variable.name} {step.operator}= {step.value.text};"]
            case Write(target=Element() as element) if self._keeps(element.array):
                array, value = element.array, step.value.text
                if step.operator:
                    value = f"{array.name}({element.text}) {step.operator} {value}"
                log = [f"{_call(array, 'log', element.text)};"] * (array in logged)
                return [*log, f"{_call(array, 'store', value, element.text)};"]
            case Allocate(array=array):
                return [f"{AD}::Local<{array.local}, {array.shape[0]}> {array.name};"]
            case Guard():
                return [f"static_cast<void>({step.call.text});"]
            case If():
                yes, no = self.forward(step.yes, logged), self.forward(step.no, logged)
                return self._branches(step, yes, no)
            case While():
                return braced(f"while ({step.condition.text})", self.forward(step.body, logged))
            case For() if extreme := analysis.extreme_of(step):
                return self._extreme(step, *extreme, f"keep_best<{int(bool(extreme[1].larger))}>")
            case For():
                return self._add_up(step, logged)
        return []

    def _branches(self, step: If, yes: Lines, no: Lines) -> Lines:
        fixed = self.in_run.get(step.condition)
        condition = f"{fixed}({_AT})" if fixed else step.condition.text
        return braced(f"if ({condition})", yes) + (braced("else", no) if no else [])

    def _add_up(self, loop: For, logged: Collection[Storage]) -> Lines:
        total, counter = loop.team_sum, loop.counter
        if total and total in self.deciding:
            (term,) = (s for s in loop.body if isinstance(s, Write) and s.target == total)
            rest = tuple(step for step in loop.body if step is not term)
            body = [*self.forward(rest, logged), f"return {term.value.text};"]
            head = (
                f"{total.name} = {AD}::team_sum<{total.type}>({range_of(loop)}, "
                f"[&]({counter.type} {counter.name})"
            )
            return braced(head, body, ");")
        state = self._state(loop.body) if analysis.is_independent(loop) else []
        sums = [s.name for s in state if isinstance(s, Variable) and s not in self.deciding]
        return self._sweep(loop, range_of(loop), self.forward(loop.body, logged), sums)

    def _sweep(self, loop: For, counts: str, body: Lines, totals: list[str]) -> Lines:
        """A loop in any order, which only adds to `totals`."""
        totals = totals if analysis.is_innermost(loop) else []
        count = loop.count or _WIDE
        lanes = next((n for n in (_WIDE, 2 * _NARROW) if count % n < _NARROW <= count), _NARROW)
        parameters = [f"{loop.counter.type} {loop.counter.name}", *(f"auto& {t}" for t in totals)]
        head = f"{AD}::sweep<{lanes}>({counts}, [&]({', '.join(parameters)})"
        return braced(head, body, "".join(f", {total}" for total in totals) + ");")

    def _extreme(self, loop: For, best: Variable, choice: Define, function: str) -> Lines:
        body = [*self.forward(loop.body[:-2]), f"return {choice.operands[1].text};"]
        head = (
            f"{AD}::{function}({range_of(loop)}, {best.name}, {_chooser(choice)}, "
            f"[&]({loop.counter.type} {loop.counter.name}) -> {best.type}"
        )
        return braced(head, body, ");")

    def reverse(self, steps: Steps, whole: bool = False, seed: Iterable[str] = ()) -> Lines:
        """`whole` says that no step comes before these. `seed` runs between the two halves."""
        there: Lines = []
        back: list[Lines] = []
        for position, (step, is_needed) in enumerate(
            zip(steps, analysis.liveness(steps)[0], strict=True)
        ):
            run, undo = Lines(), Lines()
            if isinstance(step, Define | Load):
                unset = [f"[[maybe_unused]] {step.variable.type} {step.variable.name}{{}};"]
                run = (self._forward(step) if is_needed else unset) + _adjoint_of(step.variable)
            elif isinstance(step, Allocate):
                run = self._forward(step)
            elif is_needed:
                run, undo = self._run_and_undo(step, steps[:position] if whole else None)
            there += run
            back.append(undo + self._backward(step))
        return [*there, *seed, *itertools.chain(*reversed(back))]

    def _run_and_undo(self, step: Step, earlier: Steps | None) -> tuple[Lines, Lines]:
        save, undo, logged = [], [], []
        for each in self._state((step,)):
            old = self._name("old")
            if isinstance(each, Variable):
                save.append(f"const auto {old} = {each.name};")
                undo.append(f"{each.name} = {old};")
            elif isinstance(step, Write) and isinstance(step.target, Element):
                save.append(f"const auto {old} = {each.name}({step.target.text});")
                undo.append(f"{_call(each, 'store', old, step.target.text)};")
            elif earlier is None:
                logged.append(each)
                save.append(f"const auto {old} = {each.name}.mark();")
                undo.append(f"{each.name}.undo({old});")
            elif analysis.needs_old_values(each, earlier, step):
                save.append(
                    f"const auto {old} = {each.name}.template copy<{next(self.numbers)}>();"
                )
                undo.append(f"{each.name}.restore({old});")
        return save + self._forward(step, logged), undo

    def _backward(self, step: Step) -> Lines:
        match step:
            case Define() if step.variable.active:
                return self._chain(step)
            case Load(variable=variable, element=element) if variable.active:
                if element in self.in_run:
                    return [f"{AD}::add({self.in_run[element]}_a, {variable.adjoint});"]
                method = "add_if_inside" if step.early else "add"
                return [f"{_call(element.array, method, variable.adjoint, element.text)};"]
            case Write():
                return self._unwrite(step)
            case If():
                return self._branches(step, self.reverse(step.yes), self.reverse(step.no))
            case For() if extreme := analysis.extreme_of(step):
                return self._share(step, *extreme)
            case For() if analysis.is_independent(step):
                return replace(self, is_serial=False).in_any_order(step)
            case For() | While():
                return replace(self, is_serial=True).last_first(step)
        return []

    def _chain(self, step: Define) -> Lines:
        adjoint, operands = step.variable.adjoint, step.operands
        serial = "<true>" * self.is_serial
        if functions := LINEAR.get(step.formula):
            pairs = zip(operands, functions, strict=True)
            return [line for value, name in pairs for line in _pass_on(value, adjoint, name)]
        if step.formula == "({0} * {1})":
            pairs = zip(operands, (f"{o.text}, {adjoint}" for o in operands[::-1]), strict=True)
            return [
                line
                for value, rest in pairs
                for line in _pass_on(value, rest, f"add_product{serial}")
            ]
        listed = ", ".join(
            f"{AD}::operand({each.text}{f', {each.source.adjoint}' if each.source else ''})"
            for each in operands
        )
        return [f"{AD}::pull_back{serial}({adjoint}, {_function(step)}, {listed});"]

    def _unwrite(self, step: Write) -> Lines:
        target, taken = step.target, self._name("taken")
        if not storage_of(step).active:
            return []
        if isinstance(target, Element) and target in self.in_run:
            text = f"{self.in_run[target]}_v"
        elif isinstance(target, Element):
            text = _call(target.array, "adjoint" if step.operator else "take", target.text)
        else:
            text = target.adjoint if step.operator else f"{AD}::take({target.adjoint})"
        function = "subtract" if step.operator == "-" else "add"
        return [
            f"[[maybe_unused]] const auto {taken} = {text};",
            *_pass_on(step.value, taken, function),
        ]

    def in_any_order(self, loop: For) -> Lines:
        sources = {v.source for step in walk(loop.body) for v in values_in(step) if v.source}
        outer = _ordered(sources - declared(loop.body))
        totals = [each.adjoint for each in outer if isinstance(each, Variable)]
        if found := runs.find(loop, self.held):
            return self._in_runs(loop, found, totals)
        return self._sweep(loop, range_of(loop), self.reverse(loop.body), totals)

    def _in_runs(self, loop: For, found: runs.Runs, totals: list[str]) -> Lines:
        counter = f"{loop.counter.type} {loop.counter.name}"
        fixed: list[Element | Value] = [*found.elements, *found.conditions]
        names = {each: self._name("r") for each in fixed}
        before = [f"[[maybe_unused]] const {counter} = {_RUN}.begin;"]
        before += [
            f"auto {names[e]} = {_call(e.array, 'stretch', e.text)};" for e in found.elements
        ]
        before += [f"const {AD}::Test {names[test]}({test.text});" for test in found.conditions]
        loaded = [names[element] for element in found.loaded]
        body = [
            f"[[maybe_unused]] const auto {_AT} = {loop.counter.name} - {_RUN}.begin;",
            *(f"const auto {names[e]}_v = {names[e]}.value({_AT});" for e in found.elements),
            *(f"auto {name}_a = {name}.no_adjoint();" for name in loaded),
            *replace(self, in_run=names).reverse(loop.body),
            *(f"{name}_terms[{_AT}] = {name}_a.value;" for name in loaded),
        ]
        before += [f"alignas(64) typename decltype({name})::Terms {name}_terms;" for name in loaded]
        after = [f"{name}.add({name}_terms, {_RUN}.end - {_RUN}.begin);" for name in loaded]
        kinks = (
            f"[&]([[maybe_unused]] {counter}) {{ return {AD}::kinks({', '.join(found.kinks)}); }}"
        )
        head = f"{AD}::in_runs({range_of(loop)}, {kinks}, [&](auto {_RUN})"
        return braced(head, before + self._sweep(loop, _RUN, body, totals) + after, ");")

    def _share(self, loop: For, best: Variable, choice: Define) -> Lines:
        if not best.active:
            return []
        share, counter = self._name("share"), loop.counter
        function = f"share_best<{int(bool(choice.larger))}, {next(self.numbers)}>"
        *search, _ = self._extreme(loop, best, choice, function)
        seed = _pass_on(choice.operands[1], share)
        head = f"}}, {best.adjoint}, [&]({counter.type} {counter.name}, const auto& {share})"
        return search + braced(head, self.reverse(loop.body[:-2], seed=seed), ");")

    def last_first(self, loop: For | While) -> Lines:
        trail, state = self._name("trail"), self._state(loop.body)
        arrays = [each for each in state if isinstance(each, Array)]
        names = ", ".join(each.name for each in state)
        there = [f"{trail}.push({names});", *self.forward(loop.body, arrays)]
        back = [f"{trail}.pop({names});", *self.reverse(loop.body)]
        lines = [f"{AD}::Trail<{next(self.numbers)}> {trail};"]
        if isinstance(loop, While):
            lines += braced(f"while ({loop.condition.text})", there)
            return braced("", lines + braced(f"while (!{trail}.is_empty())", back))
        counts, counter = self._name("range"), loop.counter.name
        lines.append(f"const auto {counts} = {range_of(loop)};")
        lines += braced(
            f"for (auto {counter} = {counts}.begin; {counter} < {counts}.end; ++{counter})", there
        )
        lines += braced(f"for (auto {counter} = {counts}.end; {counter}-- > {counts}.begin;)", back)
        return braced("", lines)
