"""Finds what each step of a loop computes from its counters alone, such as a filter's weights.

Every gang would compute it again. If that costs enough, a table keeps it: see `lanes/recall.h`.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ferrule._lanes import tree
from ferrule._lanes.counters import Counters
from ferrule._lanes.expressions import CHEAP
from ferrule._lanes.state import ROWS, Effect, Event, Exits, L, Shape, Value, Variable, touched

# Rough numbers of instructions that compete with the vectors'. Sums are mostly of indices.
_PRODUCT, _CHEAP_FUNCTION, _DIVISION, _FUNCTION = 1, 2, 4, 15
_WORTH_A_TABLE = 12
_MOST_ENTRIES = 24
_LONGEST_TEXT = 4000


class Formula(NamedTuple):
    """Scalar C++ that has no effect and cannot fail."""

    text: str
    inputs: frozenset[Variable] = frozenset()
    work: int = 0  # Less that of the variables which it spells out.


@dataclass
class Table:
    name: str
    loop: Exits
    nest: int  # The place of the outermost loop among the regions,
    depth: int  # and of this one.
    entries: dict[str, Formula] = field(default_factory=dict)
    variables: dict[Variable, Formula] = field(default_factory=dict)  # Those of the loop's body.
    has_types: bool = False  # Whether a formula might name a type that the body declares.


class Tables(Counters):
    def __init__(self) -> None:
        super().__init__()
        self.table: Table | None = None  # Of the loop whose body this is.

    def value(self, node: tree.Expression) -> Value:
        table, formula = self.table, self._formula(node)
        if not (table and formula and formula.work and self._counters(table, formula)):
            return super().value(node)
        self.table = None
        value, self.table = super().value(node), table
        table.entries.setdefault(formula.text, formula)
        if not table.loop.has_table:
            return value
        place = list(table.entries).index(formula.text)
        return replace(value, text=f"{L}value_at<{place}>({table.name}_step)")

    def note_formula(self, node: tree.Statement) -> None:
        if not self.table:
            return
        is_constant = isinstance(node, tree.Declare) and bool(node.local.in_type)
        self.table.has_types |= is_constant or isinstance(node, tree.Verbatim)
        if isinstance(node, tree.Declare) and node.value and not node.extents:
            variable, given = self.variable(node.local), node.value
            given = (
                given
                if node.local.type == "auto"
                else tree.Cast(node.token, node.local.type, given)
            )
            if not variable.modified and (formula := self._formula(given)):
                self.table.variables[variable] = formula._replace(work=0)

    def open_table(self, loop: Exits) -> Table:
        nest = next(place for place, region in enumerate(self.regions) if region.loop)
        self.table = Table(self.fresh("table"), loop, nest, len(self.regions) - 1)
        return self.table

    def close_table(
        self, table: Table, body: list[Event], is_unrolled: bool
    ) -> tuple[list[str], list[str]]:
        """The lines that go before the outermost loop, and those that start this one's body."""
        loop, formulas = table.loop, table.entries.values()
        whole = _joined("", list(formulas), len(formulas))
        is_worth = whole.work >= _WORTH_A_TABLE and any(f.work >= _DIVISION for f in formulas)
        wanted = (
            is_worth and len(formulas) <= _MOST_ENTRIES and not (is_unrolled or table.has_types)
        )
        moving = whole.inputs & touched(body, Effect.WRITE)
        self.changed |= wanted != loop.has_table or bool(moving)
        loop.has_table = wanted
        loop.moving |= moving
        if not wanted:
            return [], []
        counters = self._counters(table, whole)
        given = "".join(sorted(f", {v.text}" for v in whole.inputs - set(counters)))
        compute = f"[&]() FERRULE_INLINED {{ return {L}values({', '.join(table.entries)}); }}"
        arguments = ", ".join([table.name, compute, *(counter.text for counter in counters)])
        return (
            [f"const {L}Table {table.name} = {L}table([] {{}}{given});"],
            [f"const auto& {table.name}_step = {L}recall({arguments});"],
        )

    def _counters(self, table: Table, formula: Formula) -> list[Variable]:
        """The inputs that may change while the outermost loop runs, the innermost last."""
        found = (
            v for v in formula.inputs if v.modified or (v.owner is self and v.depth > table.nest)
        )
        return sorted(found, key=lambda variable: (variable.depth, variable.text))

    def _formula(self, node: tree.Expression) -> Formula | None:
        if not self.table:
            return None
        match node:
            case tree.Fixed():
                return Formula(node.text)
            case tree.Use():
                return self._input(self.table, self.variable(node.local))
            case tree.Unary(operator="+" | "-" | "~" | "!"):
                return self._filled(f"({node.operator}", [node.operand], "", ")", 0)
            case tree.Binary(operator="/"):
                return self._filled(
                    f"{L}divide_early(", [node.left, node.right], ", ", ")", _DIVISION
                )
            case tree.Binary() if node.operator not in (",", "%"):
                work = _PRODUCT * (node.operator == "*")
                return self._filled("(", [node.left, node.right], f" {node.operator} ", ")", work)
            case tree.Cast() if node.type != "auto":
                convert = f"static_cast<{L}Number<{node.type}>>("
                return self._filled(convert, [node.operand], "", ")", _PRODUCT)
            case tree.Braces(items=[item]):
                return self._formula(item)
            case tree.Library() if node.name not in ("require", "sincos", "swap"):
                work = _CHEAP_FUNCTION if CHEAP.fullmatch(node.name) else _FUNCTION
                return self._filled(f"{node.spelled}(", node.arguments, ", ", ")", work)
        return None

    def _input(self, table: Table, variable: Variable) -> Formula | None:
        kind = variable.kind
        if kind.spread or kind.shape is not Shape.NUMBER or ROWS in kind.sweeps:
            return None
        if variable.owner is self and variable.depth > table.depth:
            return table.variables.get(variable)
        return (
            None if variable in table.loop.moving else Formula(variable.text, frozenset({variable}))
        )

    def _filled(
        self, start: str, nodes: list[tree.Expression], between: str, end: str, work: int
    ) -> Formula | None:
        parts = []
        for node in nodes:
            if not (part := self._formula(node)):
                return None
            parts.append(part)
        text = start + between.join(part.text for part in parts) + end
        return _joined(text, parts, work) if len(text) <= _LONGEST_TEXT else None


def _joined(text: str, parts: list[Formula], work: int) -> Formula:
    inputs = frozenset[Variable]().union(*(part.inputs for part in parts))
    return Formula(text, inputs, work + sum(part.work for part in parts))
