"""Weighs accesses to views, and the loops that walk along rows, for the choice of lanes."""

import itertools
import re

from ferrule._lanes import tree
from ferrule._lanes.cost import Obstacle, RowAccess, Work
from ferrule._lanes.expressions import Expressions, joined, listed
from ferrule._lanes.state import (
    Array,
    Effect,
    Event,
    Known,
    Shape,
    Spread,
    Value,
    Variable,
    touched,
)

_INTEGERS = re.compile(r"int|long|size_t|unsigned")


class Weighing(Expressions):
    def weigh(
        self, view: Value, indices: list[Value], level: int, node: tree.Apply, writes: bool
    ) -> str:
        """Counts an access. Returns whether its lanes are likely to be consecutive, as C++."""
        self.events.append((Effect.HAZARD, None))
        array, last = view.kind.array, indices[-1].spread
        assert array
        along = not joined([view, *indices[:-1]]).spread
        likely = not view.spread and last in (Spread.RAMP, Spread.NEAR)
        within_row = self._within_row(view, indices, node)
        is_short = view.spread and view.kind.constant is Known.SMALL
        is_staged = within_row and (array.staged or is_short)
        if along and not last:
            work = Work.ARITHMETIC if writes else Work.UNIFORM
        elif is_staged or (along and likely and view.kind.shape is Shape.VIEW):
            work = Work.RUN
        elif not last and level:
            work = Work.OWN_ROW
        else:
            work = Work.SCATTER if writes else Work.GATHER
        self.cost.add(work, self.level if writes else level, node.token)
        if not (along or last or (is_short and is_staged)) and 0 < level == self.level:
            self.cost.own_rows.append(RowAccess(node.token, array.name, listed(indices), writes))
        if within_row and self._sweeps(array, within_row):
            self.cost.swept.add(array.name)
        if last is Spread.NEAR:
            self.cost.meet(Obstacle.INDEX, node.token)
        elif work is Work.GATHER and last is Spread.VARYING:
            self.cost.meet(Obstacle.GATHER, node.token)
        self.note_condition(node.token)
        return str(likely).lower()

    def _within_row(self, view: Value, indices: list[Value], node: tree.Apply) -> list[Value]:
        """The indices that name the same element in each lane's own row, if the access has such."""
        at_point = indices[0].spread is Spread.RAMP and isinstance(node.arguments[0], tree.Use)
        rest = indices if view.spread else indices[1:] * at_point
        return [] if joined(rest).spread or view.kind.shape is not Shape.VIEW else rest

    def _sweeps(self, array: Array, indices: list[Value]) -> bool:
        """Whether loops are likely to take these last indices of `array` through all values."""
        if any(region.loop and region.loop.breaks for region in self.regions):
            return False
        pairs = zip(reversed(array.axes), reversed(indices), strict=False)
        return all(names <= index.kind.sweeps for names, index in pairs)

    def carried(self, body: list[Event]) -> list[Variable]:
        """The variables that the loop which has just ended hands from step to step."""
        return [v for v in touched(body, Effect.WRITE) if v.local and v.depth <= len(self.regions)]

    def weigh_row(self, accesses: list[RowAccess], body: list[Event], is_flat: bool) -> None:
        """The compiler vectorises a flat loop along a row, if no step waits for the last one."""
        chained = any(
            body.count((Effect.WRITE, v)) > body.count((Effect.ADD, v))
            or not (v.local and _INTEGERS.search(v.local.type))
            for v in self.carried(body)
        ) or any(
            write.writes and not read.writes and write.array == read.array
            for write, read in itertools.product(accesses, accesses)
            if write.indices != read.indices
        )
        if accesses and chained:
            self.cost.chained = True
            self.cost.add(Work.CHAIN, self.level + 1, accesses[0].token)
        elif accesses and is_flat:
            place = accesses[0].token.place
            self.cost.veto = f"a loop walks along each invocation's own row at {place}"
