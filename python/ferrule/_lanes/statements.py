"""Translates declarations and control flow.

A mask holds the lanes that are running. Code never runs under an empty one, unless it is harmless,
so a uniform load, division or loop happens only if some invocation really reaches it.
"""

import abc
from dataclasses import replace

from ferrule._lanes import tree
from ferrule._lanes.cost import Obstacle, Work
from ferrule._lanes.expressions import listed
from ferrule._lanes.state import (
    Effect,
    Event,
    Exits,
    Kind,
    Known,
    L,
    Region,
    Shape,
    Spread,
    Sure,
    Value,
    Variable,
    touched,
)
from ferrule._lanes.tables import Tables
from ferrule._lanes.tree import Unsupported

Lines = list[str]

_SHORT_BRANCH = 24  # Events. A longer branch is worth the test that may skip it.


def braced(head: str, lines: Lines, tail: str = "") -> Lines:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), f"}}{tail}"]


class Statements(Tables):
    def __init__(self) -> None:
        super().__init__()
        self.exits: dict[tree.Loop, Exits] = {}
        self.narrowed: list[str] = []  # The masks that jumps have taken lanes from, in order.
        self.untested: set[str] = set()  # Those of them that may be empty here.
        self.jumps = 0  # Of the statements that run for all lanes or none, and of loops.

    @abc.abstractmethod
    def declare(self, local: tree.Local, kind: Kind) -> Variable: ...

    @abc.abstractmethod
    def leave(self, node: tree.Jump) -> Lines:
        """Translates a `return`."""

    @property
    @abc.abstractmethod
    def idle_return(self) -> str:
        """The statement that ends the function once all its lanes have returned."""

    def modify(self, variable: Variable, spread: Spread) -> bool:
        if variable.local and variable.local.const:
            raise Unsupported(f"it writes through `{variable.local.name}`", variable.local.token)
        self.changed |= self.ends_counter(variable, spread)
        masked = self.needs_mask(variable)
        spread = max(spread, variable.kind.spread)
        if spread or masked:
            spread = max(spread, Spread.NEAR) if spread else Spread.VARYING
        sweeps = variable.kind.sweeps
        loop = self.regions[-1].loop
        if loop and variable.owner is self and variable.depth < len(self.regions):
            sweeps |= variable.kind.sizes | loop.sizes
        kind = replace(variable.kind, spread=spread, constant=Known.NO, sweeps=sweeps)
        level = max(variable.level, self.level)
        if (kind, level, True) != (variable.kind, variable.level, variable.modified):
            variable.kind, variable.level, variable.modified = kind, level, True
            self.changed = True
        self.events.append((Effect.WRITE, variable))
        return masked

    def needs_mask(self, variable: Variable) -> bool:
        """Whether a lane that is not running here may still use the variable's value."""
        if variable.borrowed or variable.owner is not self:
            return True
        assert variable.local
        repeats = variable.local.captured
        for region in self.regions[variable.depth :]:
            if not region.loop or region.body_mask:
                return True
            if region.loop.breaks and (repeats or variable.local.last_use > region.loop.end):
                return True
            repeats = True
        return False

    def block(self, block: tree.Block) -> Lines:
        """What follows a statement that may stop every lane is guarded."""
        pieces: list[tuple[Lines, bool]] = []
        literals = dict(self.literals)
        for statement in block.statements:
            is_simple = isinstance(statement, tree.Declare | tree.Evaluate | tree.Jump)
            with self.loading(ahead=is_simple) as loads:
                lines = self._statement(statement) + self._leave_if_idle()
            lines[:0] = [f"auto {name} = {load};" for load, name in loads.items()]
            pieces.append((lines, self.mask in self.untested))
            self.untested.discard(self.mask)
            self.note_literal(statement)
            self.note_formula(statement)
        self.literals = literals
        rest: Lines = []
        for lines, narrows in reversed(pieces):
            guarded = braced(f"if ({L}any({self.mask}))", rest) if narrows and rest else rest
            rest = lines + guarded
        self.untested |= {self.mask for _, narrows in pieces if narrows}
        return rest

    def _leave_if_idle(self) -> Lines:
        """Where a jump can leave the innermost region, it does so once no lane is left."""
        region = self.regions[-1]
        if self.mask not in self.untested or not (region.loop or len(self.regions) == 1):
            return []
        leave = ["break;" if region.loop else self.idle_return]
        if region.body_mask:
            leave = [f"if (!{L}any({region.mask})) break;"] * (region.mask in self.untested)
            leave.append("continue;")
        self.untested -= {region.mask, region.body_mask}
        return braced(f"if (!{L}any({self.mask}))", leave)

    def _statement(self, node: tree.Statement) -> Lines:
        match node:
            case tree.Verbatim():
                return [node.text]
            case tree.Declare():
                return self._declaration(node)
            case tree.Unpack():
                return self._unpack(node)
            case tree.Evaluate():
                return [f"{self.discarded(node.value)};"]
            case tree.Block():
                return braced("", self.block(node))
            case tree.If():
                return self._branch(node)
            case tree.Loop():
                return self._loop(node)
        return self.leave(node) if node.token.text == "return" else self._jump(node)

    def define(self, local: tree.Local, value: Value, text: str = "") -> Lines:
        """Declares a variable that starts as `value`, which has the declared type."""
        variable = self.declare(local, value.kind)
        variable.text, variable.started = text or local.name, value.kind.constant
        if value.kind.shape is not Shape.NUMBER:
            return [f"auto&& {variable.text} = {value.text};"]
        if variable.modified and variable.kind.spread:
            return [f"auto {variable.text} = {L}lanes_of({value.text});"]
        const = "const " * (local.const and not variable.kind.spread)
        return [f"{const}auto {variable.text} = {value.text};"]

    def _declaration(self, node: tree.Declare) -> Lines:
        local, given = node.local, node.value
        if isinstance(given, tree.Lambda) and local.type == "auto":
            variable = self.declare(local, Kind(shape=Shape.LAMBDA))
            variable.definition, variable.text = given, local.name
            return [f"@{id(variable)}"]  # Its forms go here, once its calls have been seen.
        if node.extents:
            return self._array_declaration(node)
        start = len(self.events)
        if isinstance(given, tree.Braces) and len(given.items) == 1:
            given = given.items[0]
        if local.type == "auto" and given:
            value = self.value(given)
            if value.kind.shape in (Shape.ARRAY, Shape.LAMBDA):
                raise Unsupported(f"{value.kind.shape.value} gets a second name", node.token)
        else:
            value = self.converted(local.type, given or tree.Braces(node.token, []))
        if local.reference and value.kind.shape is Shape.NUMBER:
            self.check_reference(local, touched(self.events[start:], Effect.READ))
        return self.define(local, value)

    def check_reference(self, local: tree.Local, sources: set[Variable]) -> None:
        """A reference is as good as a copy if neither it nor what it came from ever changes."""
        if not local.const or any(s.modified or s.borrowed for s in sources):
            raise Unsupported(f"`{local.name}` is a reference", local.token)

    def _array_declaration(self, node: tree.Declare) -> Lines:
        local = node.local
        if local.reference or not isinstance(node.value, tree.Braces | None):
            raise Unsupported(f"lanes do not know how `{local.name}` is filled", node.token)
        varies = bool(
            self.declare(local, Kind(shape=Shape.ARRAY, rank=len(node.extents))).kind.spread
        )
        element = f"{L}Number<{local.type}>"

        def filled(item: tree.Expression) -> str:
            if isinstance(item, tree.Braces):
                return f"{{{', '.join(map(filled, item.items))}}}"
            value = self.converted(local.type, item)
            if value.spread:
                self.declare(local, Kind(Spread.VARYING, Shape.ARRAY, len(node.extents)))
            return f"{L}lanes_of({value.text})" if varies else value.text

        start = f" = {filled(node.value)}" if node.value else ""
        self.variable(local).text = local.name
        line = f"{local.name}{''.join(node.extents)}{start};"
        if varies:
            return [f"{L}Lanes<{element}> {line}", f"{L}confirm_size({local.name});"]
        return [f"{'const ' * local.const}{element} {line}"]

    def _unpack(self, node: tree.Unpack) -> Lines:
        point = self.value(node.value)
        if point.kind.shape is Shape.POINT:
            lines, parts = [], self.coordinates(point)
        elif node.locals[0].reference:
            raise Unsupported(f"`{node.locals[0].name}` is a reference", node.token)
        else:
            parts = [Value(self.fresh("part"), Kind(point.spread)) for _ in node.locals]
            lines = [f"auto [{listed(parts)}] = {self.as_number(point, node.token).text};"]
        for local, part in zip(node.locals, parts, strict=True):
            lines += self.define(local, part)
        return lines

    def _branch(self, node: tree.If) -> Lines:
        if isinstance(node.condition, str):
            return self._plain_branch(f"if constexpr {node.condition}", node)
        start = len(self.events)
        condition = self.number(node.condition)
        self.count(Work.BRANCH, condition.kind, node.token)
        if not condition.spread:
            return self._plain_branch(f"if ({condition.text})", node)
        if condition.sure and self.is_safe(start):
            return self._border_branch(node, condition.text, condition.sure)
        test, around = self.fresh("test"), self.mask
        lines = [f"auto {test} = {L}spread<bool>({condition.text});"]
        for block, pick in ((node.yes, "where"), (node.no, "unless")):
            if block:
                mask, body, brief = self._arm(block)
                # A jump in the first branch takes only that branch's lanes out of `around`.
                lines.append(f"{L}Mask {mask} = {L}{pick}({around}, {test});")
                lines += braced("" if brief else f"if ({L}any({mask}))", body)
        return lines

    def _arm(self, block: tree.Block) -> tuple[str, Lines, bool]:
        """Its mask, its lines, and whether it may as well run when no lane asks for it."""
        mask, start, jumps = self.fresh("on"), len(self.events), self.jumps
        with self.within(Region(mask)):
            body = self.block(block)
        events = self.events[start:]
        harmless = all(effect not in (Effect.HAZARD, Effect.COSTLY) for effect, _ in events)
        return mask, body, harmless and jumps == self.jumps and len(events) < _SHORT_BRANCH

    def _border_branch(self, node: tree.If, condition: str, sure: Sure) -> Lines:
        """Most gangs go one way together, and need no mask to be worked out."""
        around, narrowed = self.mask, len(self.narrowed)

        def arm(block: tree.Block, pick: str, test: str, always: str) -> Lines:
            mask, body, _ = self._arm(block)
            taken = f"{always} || {L}any({mask} = {L}{pick}({around}, {test}))"
            return [f"{L}Mask {mask} = {around};", *braced(f"if ({taken})", body)]

        if not node.no:
            lines = arm(node.yes, "where", condition, sure.always) + self._leave_if_idle()
            test = f"!{sure.never}"
            is_rare = len(self.narrowed) > narrowed
            return braced(f"if (__builtin_expect({test}, {str(not is_rare).lower()}))", lines)
        always, never, test = (self.fresh(stem) for stem in ("always", "never", "test"))
        return [
            f"const bool {always} = {sure.always}, {never} = {sure.never};",
            f"{L}Mask {test}{{}};",
            f"if (!{always} && !{never}) {test} = {L}spread<bool>({condition});",
            *braced(f"if (!{never})", arm(node.yes, "where", test, always)),
            *braced(f"if (!{always})", arm(node.no, "unless", test, never)),
        ]

    def _plain_branch(self, head: str, node: tree.If) -> Lines:
        lines = braced(head, self.block(node.yes))
        return lines + braced("else", self.block(node.no)) if node.no else lines

    def _loop(self, node: tree.Loop) -> Lines:
        exits = self.exits.setdefault(node, Exits(end=node.end))
        mask, around, counters = self.fresh("on"), self.mask, dict(self.counters)
        exits.hoisted = self.start_counters(exits, mask)
        self.jumps += 1
        jumps, narrowed, start = self.jumps, len(self.narrowed), len(self.events)
        rows, spent, functions = len(self.cost.own_rows), self.cost.lanes, self.cost.functions
        with self.within(Region(mask, exits)):
            test = self._test(node, exits)
            step = self.discarded(node.step) if node.step else ""
        region, middle = Region(mask, exits, self.fresh("on") * exits.continues), len(self.events)
        around_table = self.table
        with self.within(region):
            table = self.open_table(exits)
            body = braced("", self.block(node.body))
        self.table, is_unrolled, ended = around_table, False, len(self.events)
        if exits.continues:
            body.insert(0, f"{L}Mask {region.body_mask} = {mask};")
        if exits.breaks or mask in self.narrowed[narrowed:]:
            self.cost.meet(Obstacle.EXIT, node.token)
            self.cost.diverge(spent)
        elif self._length(node, self.events[start:middle]) < Known.SMALL:
            flat = jumps == self.jumps
            self.weigh_row(self.cost.own_rows[rows:], self.events[middle:], flat)
        else:
            is_unrolled = self.cost.functions == functions
        opening, lookup = self.close_table(table, self.events[middle:ended], is_unrolled)
        outermost = next((region.loop for region in self.regions if region.loop), exits)
        outermost.hoisted += opening
        body[:0] = lookup
        self.cost.carries |= bool(self.carried(self.events[middle:]))
        del self.cost.own_rows[rows:]
        self.counters = counters
        head = f"for (; {test}; {step})"
        if not node.tests_first:
            again = self.fresh("again")
            head = f"for (bool {again} = true; {again}; {again} = {test})"
        elif test and not exits.breaks and self.cost.functions > functions:
            # Copies of a gang's maths overflow the processor's cache of decoded instructions.
            head = f"for (; {L}rolled({test}); {step})"
        return [*exits.hoisted, f"{L}Mask {mask} = {around};", *braced(head, body)]

    def _test(self, node: tree.Loop, exits: Exits) -> str:
        if not node.condition:
            return ""
        condition = self.number(node.condition)
        exits.sizes = condition.kind.sizes
        if not condition.spread:
            return f"static_cast<bool>({condition.text})"
        self.changed |= not exits.breaks
        exits.breaks = True
        return f"{L}any({self.mask} = {L}where({self.mask}, {condition.text}))"

    def _length(self, node: tree.Loop, control: list[Event]) -> Known:
        """Notes what the compiler knows of the number of steps of a uniform loop."""
        counters = touched(control, Effect.WRITE)
        known = min((c.started for c in counters), default=Known.NO)
        if isinstance(node.condition, tree.Binary) and node.step:
            sides = (node.condition.left, node.condition.right)
            bounds = [
                s
                for s in sides
                if not (isinstance(s, tree.Use) and self.variable(s.local) in counters)
            ]
            # Translating a bound again repeats its events, which does no harm.
            with self.within(Region(self.mask, self.exits[node])):
                known = min([known, *(self.value(bound).kind.constant for bound in bounds)])
        else:
            known = Known.NO
        if known < Known.SMALL:
            self.cost.meet(Obstacle.LOOP if known else Obstacle.TRIPS, node.token)
        return known

    def narrow(self, regions: list[Region], keep_first: bool = False) -> Lines:
        """Takes the running lanes out of the masks of `regions`, the innermost last."""
        masks = [mask for region in regions for mask in (region.mask, region.body_mask) if mask]
        masks = masks[keep_first:]
        self.narrowed += masks
        self.untested.update(masks)
        return [f"{mask} = {L}unless({mask}, {self.mask});" for mask in masks]

    def _jump(self, node: tree.Jump) -> Lines:
        at = max(i for i, region in enumerate(self.regions) if region.loop)
        exits, is_break = self.regions[at].loop, node.token.text == "break"
        assert exits
        if at == len(self.regions) - 1 and not (is_break and exits.continues):
            self.jumps += 1
            return [f"{node.token.text};"]
        before = replace(exits)
        exits.breaks |= is_break
        exits.continues |= not is_break
        self.changed |= exits != before
        return self.narrow(self.regions[at:], keep_first=not is_break)
