"""Translates reads of elements, and assignments to variables, elements and sums."""

import abc
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ferrule._lanes import tree
from ferrule._lanes.cost import Work
from ferrule._lanes.expressions import VARYING, joined, listed
from ferrule._lanes.state import (
    Effect,
    Kind,
    Known,
    L,
    Shape,
    Spread,
    Value,
    Variable,
    touched,
)
from ferrule._lanes.tree import Unsupported
from ferrule._lanes.weighing import Weighing


class Target(NamedTuple):
    old: Value | None  # None where the operator is left to `write`, or there is none.
    write: Callable[[Value], Value]


class Accesses(Weighing):
    @abc.abstractmethod
    def modify(self, variable: Variable, spread: Spread) -> bool:
        """Notes that `variable` gets a new value here. Returns whether that needs the mask."""

    @abc.abstractmethod
    def needs_mask(self, variable: Variable) -> bool: ...

    def apply(self, node: tree.Apply) -> Value:
        target = self.value(node.target)
        if target.kind.shape is Shape.LAMBDA:
            return self.call(node, target.variable)
        if target.kind.shape is Shape.VIEW:
            start = len(self.events)
            indices, level = self._indices(node)
            # A helper in an index may add to a Sum, and must then run as often as it is written.
            is_pure = (Effect.COSTLY, None) not in self.events[start:]
            loaded = self._load(target, indices, level, node)
            hoisted = self._hoisted(target, indices, node)
            return hoisted or (self._named(target, loaded) if is_pure else loaded)
        if target.kind.shape is Shape.POINT:
            match node.arguments:
                case [tree.Fixed(text=axis)] if axis in map(str, range(target.kind.rank)):
                    return self.coordinates(target)[int(axis)]
            raise Unsupported("an axis of the Index is not a literal", node.token)
        return self._element(target, node)[0]

    def _indices(self, node: tree.Apply) -> tuple[list[Value], int]:
        """With the number of loops in which they change."""
        start, indices = len(self.events), []
        for value in self.unordered(node.arguments)[0]:
            is_point = value.kind.shape is Shape.POINT
            indices += self.coordinates(value) if is_point else [self.as_number(value, node.token)]
        levels = [variable.level for variable in touched(self.events[start:], Effect.READ)]
        return indices, min(self.level, max(levels, default=0))

    def _load(self, view: Value, indices: list[Value], level: int, node: tree.Apply) -> Value:
        if memory := view.kind.memory:
            own = view.spread or any(index.spread is Spread.RAMP for index in indices)
            self.events += [(Effect.READ, memory), *[(Effect.PEEK, memory)] * (not own)]
            level = self.level
        likely = self.weigh(view, indices, level, node, writes=False)
        if not joined([view, *indices]).spread:
            return Value(f"{view.text}({listed(indices)})")
        return Value(f"{L}load<{likely}>({self.mask}, {listed([view, *indices])})", VARYING)

    def _named(self, view: Value, loaded: Value) -> Value:
        if not self.ahead or not loaded.spread or view.kind.memory:
            return loaded
        if any(effect is Effect.WRITE for effect, _ in self.events[self.ahead.start :]):
            return loaded
        return Value(self.ahead.names.setdefault(loaded.text, self.fresh("loaded")), VARYING)

    def _hoisted(self, view: Value, indices: list[Value], node: tree.Apply) -> Value | None:
        """Moves a gather ahead of the loops in which it does not change. A compiler would not."""
        is_staged = view.kind.array and view.kind.array.staged and not indices[-1].spread
        if view.kind.memory or is_staged or not joined([view, *indices[:-1]]).spread:
            return None
        used = [self._steady(part) for part in (node.target, *node.arguments)]
        if None in used:
            return None
        depth = max(depth or 0 for depth in used)
        for around, region in itertools.pairwise(self.regions[max(depth, 1) - 1 :]):
            if region.loop:
                name, arguments = self.fresh("loaded"), listed([view, *indices])
                region.loop.hoisted.append(
                    f"auto {name} = {L}load_ahead({around.current}, {arguments});"
                )
                return Value(name, VARYING)
        return None

    def _steady(self, node: tree.Expression) -> int | None:
        """The number of regions outside which an index has its value, if that is plain to see."""
        if isinstance(node, tree.Use) and not (variable := self.variable(node.local)).modified:
            return None if variable.borrowed else variable.depth * (variable.owner is self)
        return 0 if isinstance(node, tree.Fixed) and node.text.isdigit() else None

    def _element(self, array: Value, node: tree.Apply) -> tuple[Value, Value]:
        """Of a local array or a table, and its index."""
        is_table = array.kind.shape is Shape.NUMBER and not array.spread and not array.variable
        if node.token.text != "[" or not (is_table or array.kind.shape is Shape.ARRAY):
            raise Unsupported("lanes do not know what is called or indexed", node.token)
        index = self.number(node.arguments[0])
        self.events += [(Effect.HAZARD, None)] * (not isinstance(node.arguments[0], tree.Fixed))
        rank = max(array.kind.rank - 1, 0)
        if not index.spread:
            kind = Kind(array.spread, Shape.ARRAY if rank else Shape.NUMBER, rank)
            return Value(f"{array.text}[{index.text}]", kind, array.variable), index
        if rank:
            raise Unsupported("an array's row differs between invocations", node.token)
        self.cost.add(Work.GATHER, self.level, node.token)
        return Value(f"{L}element({self.mask}, {array.text}, {index.text})", VARYING), index

    def assign(self, node: tree.Assign, wants_old: bool) -> Value:
        start = len(self.events)
        braces = node.value.items if isinstance(node.value, tree.Braces) else []
        value = self.number(braces[0] if len(braces) == 1 else node.value)
        computing, middle = self.events[start:], len(self.events)
        old, write, root = self._target(node)
        finding = self.events[middle:]
        if not node.operator:  # The write comes last in any order.
            finding = [event for event in finding if event != (Effect.READ, root)]
        self.check_order(computing, finding, node.token)
        if old and touched(finding, Effect.WRITE):  # It would be evaluated twice.
            raise Unsupported("the target of an update changes a variable", node.token)
        if node.operator in ("+", "-") and (Effect.READ, root) not in computing:
            self.events.append((Effect.ADD, root))
        new = write(self.arithmetic(node, node.operator, old, value, start) if old else value)
        grown = old.variable if old and node.operator == "+" else None
        if old and grown and grown not in self.counters and self.needs_mask(grown):
            new = replace(new, text=f"{L}increase({self.mask}, {old.text}, {value.text})")
        if not (wants_old and old):
            return new
        change = f"[&]() FERRULE_INLINED {{ {new.text}; }}"
        return Value(f"{L}value_before({old.text}, {change})", replace(old.kind, constant=Known.NO))

    def _target(
        self, node: tree.Assign
    ) -> tuple[Value | None, Callable[[Value], Value], Variable | None]:
        place = node.target
        if isinstance(place, tree.Member) and (part := self.value(place)).variable:
            return *self._variable(part, node), part.variable
        if isinstance(place, tree.Use | tree.Apply):
            base = self.value(place if isinstance(place, tree.Use) else place.target)
            if base.kind.shape is Shape.SUM:
                return *self._sum(base, node), None
            if isinstance(place, tree.Use):
                if base.kind.shape is Shape.NUMBER:
                    return *self._variable(base, node), base.variable
            elif base.kind.shape is Shape.VIEW:
                return *self._view(base, place, node), None
            elif base.kind.shape is Shape.ARRAY:
                return *self._array(base, place, node), base.variable
        raise Unsupported("lanes do not know what is assigned to", node.token)

    def _variable(self, place: Value, node: tree.Assign) -> Target:
        variable = place.variable
        assert variable

        def write(value: Value) -> Value:
            mask = f"{self.mask}, " * self.modify(variable, value.spread)
            if variable in self.counters and variable.kind.spread:
                counted = f"{L}set({place.text}, {value.text})"
                return Value(f"{L}set({mask}{variable.text}, {counted})", VARYING)
            return Value(f"{L}set({mask}{place.text}, {value.text})", Kind(variable.kind.spread))

        return Target(place if node.operator else None, write)

    def _array(self, array: Value, place: tree.Apply, node: tree.Assign) -> Target:
        element, index = self._element(array, place)
        if not index.spread:
            return self._variable(self.as_number(element, node.token), node)

        def write(value: Value) -> Value:
            assert array.variable
            self.modify(array.variable, Spread.VARYING)
            self.cost.add(Work.SCATTER, self.level, node.token)
            return Value(f"{L}set_element({self.mask}, {listed([value, array, index])})", VARYING)

        return Target(element if node.operator else None, write)

    def _view(self, view: Value, place: tree.Apply, node: tree.Assign) -> Target:
        indices, level = self._indices(place)

        def write(value: Value) -> Value:
            likely = self.weigh(view, indices, level, place, writes=True)
            self.events.append((Effect.WRITE, view.kind.memory))
            arguments = listed([value, view, *indices])
            return Value(f"{L}store<{likely}>({self.mask}, {arguments})", VARYING)

        return Target(self._load(view, indices, level, place) if node.operator else None, write)

    def _sum(self, total: Value, node: tree.Assign) -> Target:
        indices = list[Value]()
        if isinstance(node.target, tree.Apply):
            indices, level = self._indices(node.target)
            self.weigh(total, indices, level, node.target, writes=True)

        def write(value: Value) -> Value:
            self.events.append((Effect.COSTLY, None))
            negate = str(node.operator == "-").lower()
            return Value(f"{L}add<{negate}>({self.mask}, {listed([value, total, *indices])})")

        return Target(None, write)
