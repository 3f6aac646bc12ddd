"""Whole bodies, which keep the rules of their parameters and of a Team, and the op around them."""

import random
from dataclasses import replace
from pathlib import Path

from compiler.fuzzing.expressions import Place
from compiler.fuzzing.statements import Context, Statements, braced

TYPES = (Path(__file__).parent / "types.h").read_text()


def frozen(scope):
    return [replace(place, writable=False) for place in scope]


class Body(Statements):
    def __init__(self, batch, number):
        super().__init__(batch, random.Random(f"body {batch.seed} {number}"))
        self.point = [f"at{axis}" for axis in range(len(batch.grid))]
        self.memory = []  # What the invocation may write, other than its variables.

    def own(self, name, *rest):
        indices = ", ".join((*self.point, *rest))
        return f"{name}({indices})" if indices else name

    def arguments(self):
        scope = [self.counter(*pair) for pair in zip(self.point, self.batch.grid, strict=True)]
        scope.append(Place("k", "int32_t"))
        row, column = self.index("r", scope, -1), self.index("n", scope, -1)
        rows = [
            Place("keys({})", "int32_t", "n"),
            Place("w({})", "U", "4"),
            Place(f"m({{}}, {column})", "T", "r", is_dense=False),
            Place(f"v({column}, {{}})", "T", "3"),
            Place(f"v({{}}, {self.pick(0, 1, 2)})", "T", "n", is_dense=False),
            Place(f"m({row}, {{}})", "T", "n"),
            Place("x({})", "T", "n"),
        ]
        return frozen([*scope, Place("steps", "int32_t"), Place("a", "T"), *rows])

    def each(self, length, line_for, scope):
        """A loop that writes a whole row."""
        j = self.name("j")
        line = line_for(j, [*scope, self.counter(j, length)])
        if self.batch.has_team:
            return f"team.for_each({length}, [&](int64_t {j}) {{ {line} }});"
        return f"for (int {j} = 0; {j} < {length}; ++{j}) {line}"

    def fill(self, row, scope, depth=0):
        def line_for(j, inner):
            return f"{row.text.format(j)} = {self.real(inner, depth)};"

        return self.each(row.length, line_for, scope)

    def once(self, line):
        return f"team.once([&] {{ {line} }});" if self.batch.has_team else line

    def lines(self):
        scope, length = self.arguments(), self.batch.row
        is_read = self.has("reading back")
        y = Place(self.own("y", "{}"), "T", length, readable=is_read, is_local=False)
        z = Place(self.own("z"), "U", readable=is_read, is_local=False)
        lines, memory = [], self.memory
        if self.has("overwriting"):
            lines += [self.fill(y, scope), self.once(f"{z.text} = a; {self.own('hash')} = 0;")]
            memory += [z, y]
        if self.has("in place"):
            memory.append(Place(self.own("level"), "T", is_local=False))
            memory.append(Place(self.own("state", "{}"), "T", length, is_local=False))
        private = [Place("work({})", "T", length, is_local=False)] * self.has("scratch")
        if self.batch.has_team and self.chance.random() < 0.4:
            lines.append("auto tile = team.template tile<T, 4>();")
            private.append(Place("tile({})", "T", "4", is_local=False))
        lines += [self.fill(row, scope) for row in private]
        memory += private
        lines += [f"T sum = {self.real(scope, 0)};", "uint32_t h = 1;"]
        scope += [Place("h", "uint32_t"), Place("sum", "T")]
        context, depth = Context(("sum", "h")), 1 if self.batch.is_brief else 2
        if self.batch.has_team:
            scope += frozen(memory)
            context = replace(context, may_add=False, further=(self.team_call,) * 6)
            inner = list(scope)
            main = self.team_call(inner, depth, context)
            main += self.block(inner, depth, context, (0, 1) if self.batch.is_brief else (1,))
            main += self.observe(inner[len(scope) :], inner, context)
        else:
            scope += memory
            main = self.block(scope, depth, context, (1, 2, 2))
        # Where the results are not yet written, a `return` may only leave a lambda.
        is_bare = self.has("overwriting") and self.chance.random() < 0.5
        lines += braced("", main) if is_bare else braced("[&]", main, "();")
        lines += self.observe(private, scope, context)
        lines += ["team.sync();"] * self.batch.has_team
        if not self.has("overwriting"):
            lines.append(self.fill(y, scope, self.pick(0, 1)))
        keeps = self.has("overwriting") and is_read
        lines.append(self.once(f"{z.text} {'+=' if keeps else '='} sum; {self.own('hash')} = h;"))
        return lines

    def step(self, scope, depth, last, may_add):
        """The body of a Team's lambda, which has its own variables. `last` takes its value."""
        real, integer = self.name("s"), self.name("h")
        lines = [f"T {real} = {self.real(scope, 1)};", f"uint32_t {integer} = 0;"]
        inner = [*scope, Place(integer, "uint32_t"), Place(real, "T")]
        context = Context((real, integer), f"{{ {last.format(real)} }}", may_add=may_add)
        lines += self.block(inner, min(depth - 1, 1), context, (0, 0, 1, 1, 2))
        return [*lines, last.format(f"{real} + T({integer} % 4)")]

    def team_call(self, scope, depth, context):
        j = self.name("j")
        # Without the pointers that may lead to the row that a step writes.
        unaliased = frozen(place for place in scope if place.is_local)
        rows = [place for place in self.memory if place.length]

        def for_each():
            row = self.pick(*rows)
            mine = replace(row, text=row.text.format(j), length="")
            others = frozen(place for place in self.memory if place is not row)
            inner = [*unaliased, *others, self.counter(j, row.length), mine]
            count = self.pick(row.length, row.length, self.index(row.length, scope, 0))
            last = mine.text + self.pick(" =", " +=" if row.readable else " =") + " {}; return;"
            head = f"team.for_each({j}_count, [&](int64_t {j})"
            body = self.step(inner, depth, last, True)
            return [f"int64_t {j}_count = {count};", "team.sync();", *braced(head, body, ");")]

        def add():
            inner = [*frozen(scope), self.counter(j, "n")]
            body = self.step(inner, depth, f"bins(keys({j})) += T({{}}); return;", True)
            return braced(f"team.for_each(n, [&](int64_t {j})", body, ");")

        def once():
            place = self.pick(*self.memory)
            last = self.element(place, unaliased) + " = {}; return;"
            body = self.step([*unaliased, *self.memory], depth, last, True)
            return ["team.sync();", *braced("team.once([&]", body, ");")]

        def reduce():
            name, kind = self.name("s"), self.pick("sum", "sum", "max", "min")
            length = self.pick("n", "n", "n", "3", "r")
            count = self.pick(length, length, self.index(length, scope, 0))
            inner = [*frozen(scope), self.counter(j, length)]
            call = f"team.{kind}({count}, [&](int64_t {j})"
            if self.chance.random() < 0.15:
                term = f"int(int16_t({self.integer(inner, 2)}))"
                scope.append(Place(name, "int32_t"))
                return [f"int32_t {name} = {call} {{ return {term}; }});"]
            body = self.step(inner, depth, "return {};", False)
            scope.append(Place(name, "T"))
            # The extreme of no terms is infinite.
            bounded = [f"{name} = clamp({name}, T(-64), T(64));"] * (count != length)
            return braced(f"T {name} = {call} -> T", body, ");") + bounded

        return self.one_of(
            reduce, reduce, *[rows and for_each] * 2, self.memory and once, self.has("sums") and add
        )


def aliases(floats):
    return "using " + "; using ".join(f"{name} = {type_}" for name, type_ in floats.items()) + ";"


def op_source(batch, bodies):
    """`bodies` has the lines of each, by its number."""
    params = [f'Index<"{",".join(batch.grid)}"> at'] * bool(batch.grid)
    params += ["Team team"] * batch.has_team
    params += [*map(str, batch.arrays), "int steps"]
    params.append("int which" if batch.is_static else "In<int32_t> which")
    lines = ["const int64_t n = x.size(), r = m.shape(0);"]
    lines += [f"const int64_t at{axis} = at[{axis}];" for axis in range(len(batch.grid))]
    for number, body in bodies.items():
        lines += braced(f"if (which == {number})", [*body, "return;"])
    return "\n".join(
        [
            *(
                f"#include <{name}>"
                for name in ("ferrule/ferrule.h", "algorithm", "array", "numeric")
            ),
            "using namespace ferrule;",
            f"// An op keeps its builds, so this needs its own: FERRULE_LANES={batch.lanes}",
            aliases(batch.floats),
            TYPES,
            *braced(f"FERRULE_KERNEL void many({', '.join(params)})", lines),
        ]
    )
