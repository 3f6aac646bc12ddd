"""Finds variables that are the same in every lane for as long as the lane stays in a loop.

Lanes leave with different values, so such a variable varies. Inside the loop a scalar stands for
it, which makes its tests scalar too, and turns a gather at it into one load.
"""

from ferrule._lanes import tree
from ferrule._lanes.accesses import Accesses
from ferrule._lanes.state import Counter, Effect, Exits, L, Literal, Spread, Variable


class Counters(Accesses):
    def __init__(self) -> None:
        super().__init__()
        self.literals: dict[Variable, Literal] = {}  # From the blocks that are open.
        self.is_kernel = False  # Its references, unlike a helper's, cannot name one variable twice.

    def note_literal(self, node: tree.Statement) -> None:
        match node:
            case tree.Declare(local=local, extents=[], value=value):
                pass
            case tree.Evaluate(
                value=tree.Assign(operator="", target=tree.Use(local=local), value=value)
            ):
                pass
            case _:
                return
        if isinstance(value, tree.Fixed) and value.text.isdigit() and not local.captured:
            self.literals[self.variable(local)] = Literal(value.text, len(self.events), self.level)

    def start_counters(self, loop: Exits, mask: str) -> list[str]:
        """Returns the declarations that go before the loop."""
        lines = []
        for variable, literal in self.literals.items():
            holds = (Effect.WRITE, variable) not in self.events[literal.start :]
            is_own = variable.owner is self and (self.is_kernel or not variable.borrowed)
            is_free = variable not in loop.unlike and variable not in self.counters
            if holds and is_own and is_free and literal.level == self.level:
                name, declared = self.fresh("count"), f"decltype({variable.text})"
                self.counters[variable] = Counter(name, mask, loop)
                if variable.kind.spread:
                    scalar = f"{L}Scalar<::std::remove_cvref_t<{declared}>>"
                    lines.append(f"{scalar} {name} = {literal.text};")
        return lines

    def ends_counter(self, variable: Variable, spread: Spread) -> bool:
        """For a write here. Returns whether it shows that no scalar can stand for the variable."""
        counter = self.counters.get(variable)
        if not counter or not (spread or self.mask != counter.mask):
            return False
        counter.loop.unlike.add(variable)
        return True
