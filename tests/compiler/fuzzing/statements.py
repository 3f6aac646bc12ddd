"""Random statements. Each method gives lines, and adds what they declare to its `scope`."""

import itertools
from dataclasses import dataclass, replace

from compiler.fuzzing.expressions import INTEGERS, REALS, RECORDS, Expressions, Place


@dataclass(frozen=True)
class Context:
    """What the statements of a block may do."""

    sinks: tuple[str, str]  # The real and the integer through which values reach the results.
    leave: str = "return;"
    in_loop: bool = False
    may_add: bool = True  # To a `Sum`.
    further: tuple = ()  # More kinds of statement.


def braced(head, lines, tail=""):
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), f"}}{tail}"]


class Statements(Expressions):
    def __init__(self, batch, chance):
        super().__init__(batch, chance)
        self.numbers = itertools.count()

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def block(self, scope, depth, context, counts=(1, 1, 1, 2, 2)):
        inner, lines = list(scope), []
        for _ in range(self.pick(*counts)):
            lines += self.statement(inner, depth, context)
        return lines + self.observe(inner[len(scope) :], inner, context)

    def observe(self, places, scope, context):
        """Makes the results depend on variables whose scope ends."""
        real, integer = context.sinks
        lines = []
        for place in places:
            text = self.element(place, scope)
            fields = RECORDS.get(place.type) or {"": place.type}
            for name, type_ in ({"sum()": "T"} if place.type == "Vec3" else fields).items():
                seen = f"{text}.{name}" if name else text
                if type_ in INTEGERS:
                    lines.append(f"{integer} = mixed({integer}, {seen});")
                else:
                    lines.append(f"{real} += {seen} * F({self.pick(0.5, -0.5, 1, 0.25)});")
        return lines

    def statement(self, scope, depth, context):
        kinds = [self.declare, self.assign, self.assign, self.assign]
        kinds += [self.jump] * self.has("jumps") * (1 + context.in_loop)
        kinds += [self.declare_array, self.use_algorithm] * self.has("arrays")
        kinds += [self.declare_pointer] * self.has("pointers")
        kinds += [self.add] * (self.has("sums") and context.may_add)
        nested = [self.branch, self.branch, self.switch, *[self.loop] * 5, *context.further]
        nested += [self.call] * self.has("calls")
        kinds += nested * max(depth, 0)
        return self.pick(*kinds)(scope, depth, context)

    def any_type(self):
        types = [*REALS, self.pick(*INTEGERS)]
        types += [self.pick(*INTEGERS)] * 3 * self.has("integers")
        return self.pick(
            *types, *["Vec3"] * 3 * self.has("vectors"), *[*RECORDS] * self.has("records")
        )

    def declare(self, scope, depth, context):
        name, type_ = self.name("s"), self.any_type()
        line = f"{type_} {name} = {self.value(type_, scope, self.pick(1, 1, 2))};"
        scope.append(Place(name, type_))
        return [line]

    def declare_array(self, scope, depth, context):
        name, type_, length = self.name("t"), self.any_type(), self.pick(2, 2, 3, 4, 9)
        declared = self.pick(f"{type_} {name}[{length}]", f"std::array<{type_}, {length}> {name}")
        place = Place(name + "[{}]", type_, str(length))

        def listed():
            values = (f"{type_}({self.value(type_, scope, 0)})" for _ in range(length))
            return [f"{declared} = {{{', '.join(values)}}};"]

        def filled():
            i = self.name("i")
            value = self.value(type_, [*scope, self.counter(i, place.length)], 1)
            return [
                f"{declared};",
                f"for (int {i} = 0; {i} < {length}; ++{i}) {name}[{i}] = {value};",
            ]

        def chosen():
            whole = f"std::array<{type_}, {length}>"
            first, second = (f"{whole}{{{type_}({self.value(type_, scope, 0)})}}" for _ in "12")
            return [f"auto {name} = {self.test(scope, 0)} ? {first} : {second};"]

        lines = self.one_of(length < 5 and listed, filled, chosen, lambda: [f"{declared} = {{}};"])
        scope.append(place)
        return lines

    def dense_rows(self, scope):
        return [p for p in scope if p.length and p.is_dense and p.readable and not p.below]

    def use_algorithm(self, scope, depth, context):
        rows = [place for place in self.dense_rows(scope) if place.type in ("U", *REALS)]
        row, name = self.recent(rows), self.name("s")
        begin = f"&{row.text.format(0)}"
        whole = f"{begin}, {begin} + {row.length}"
        if row.length.isdigit() and self.chance.random() < 0.5:
            inner = [*scope, Place(each := self.name("e"), row.type)]
            scope.append(Place(name + "[{}]", row.type, row.length))
            return [
                f"std::array<{row.type}, {row.length}> {name};",
                f"std::copy({whole}, {name}.begin());",
                *[f"for (auto& {each} : {name}) {each} = {self.real(inner, 1)};"] * self.pick(0, 1),
            ]
        if row.writable and self.chance.random() < 0.5:
            return [self.pick(f"std::reverse({whole});", f"std::fill({whole}, {row.type}(a));")]
        scope.append(Place(name, "T"))
        value = self.pick(f"std::accumulate({whole}, T(0))", f"*std::max_element({whole})")
        return [f"T {name} = {value};"]

    def declare_pointer(self, scope, depth, context):
        """To a row, or to one of two rows or variables."""
        name = self.name("p")
        variables = [p for p in scope if not p.length and p.writable and p.readable]
        first = self.recent(self.pick(variables, *[self.dense_rows(scope)] * 3))
        alike = [
            place
            for place in (self.dense_rows(scope) if first.length else variables)
            if (place.type, place.length) == (first.type, first.length)
        ]
        second = self.pick(first, *alike)
        target = f"&{first.text.format(0)}"
        if second is not first:
            target = f"{self.test(scope, 0)} ? {target} : &{second.text.format(0)}"
        text = name + "[{}]" if first.length else f"(*{name})"
        writable, is_local = first.writable and second.writable, first.is_local and second.is_local
        scope.append(replace(first, text=text, writable=writable, is_local=is_local))
        return [f"auto* {name} = {target};"]

    def assign(self, scope, depth, context):
        writable = [place for place in scope if place.writable]
        place = self.recent(writable)
        target, type_ = self.element(place, scope), place.type
        if type_ in RECORDS and self.chance.random() < 0.4:
            name, type_ = self.pick(*RECORDS[type_].items())
            target += f".{name}"
        alike = [p for p in writable if p.type == type_ == place.type and p.readable]
        if place.readable and alike and self.chance.random() < 0.1:
            return [f"exchange({target}, {self.element(self.pick(*alike), scope)});"]
        value = self.value(type_, scope, self.pick(1, 1, 2))
        if not place.readable or type_ in RECORDS:
            return [f"{target} = {value};"]
        if type_ in INTEGERS:
            update = self.pick("=", "^=", "+=" if type_[0] == "u" else "|=")
            return [f"{target} {update} {type_}({value});"]
        if type_ == "Vec3":
            return [f"{target} {self.pick('=', '+=')} {value};"]
        forms = ("{0} = {1};", "{0} += {1};", "{0} -= {1};", "{0} = {0} * F(0.5) + {1};")
        forms += ("{0} *= clamp({1}, F(-1), F(1));", "{0} = max({0}, {1});")
        return [self.pick(*forms).format(target, value)]

    def add(self, scope, depth, context):
        sign = self.pick("+=", "+=", "-=")
        return self.one_of(
            lambda: [f"bins({self.index('n', scope, 1)}) {sign} T({self.real(scope, 1)});"],
            lambda: [f"bins({self.index('n', scope, 1)}) {sign} T({self.real(scope, 1)});"],
            lambda: [f"total {sign} T({self.real(scope, 1)});"],
            lambda: [
                f"counts({self.index('4', scope, 1)}) {sign} int8_t({self.integer(scope, 1)});"
            ],
        )

    def jump(self, scope, depth, context):
        jumps = (context.leave, *("break;", "break;", "continue;") * context.in_loop)
        return [f"if ({self.test(scope, 1)}) {self.pick(*jumps)}"]

    def branch(self, scope, depth, context):
        lines = braced(f"if ({self.test(scope, 1)})", self.block(scope, depth - 1, context))
        if self.chance.random() < 0.5:
            lines += braced("else", self.block(scope, depth - 1, context, (1, 2)))
        return lines

    def switch(self, scope, depth, context):
        lines = []
        for label in self.chance.sample(("case 0:", "case 1:", "case 3: case 4:", "default:"), 3):
            body = self.block(scope, depth - 2, context, (1,))
            lines += braced(label, body, self.pick(" break;", " break;", ""))
        return braced(f"switch (static_cast<int>({self.integer(scope, 1)} % 5))", lines)

    def counter(self, name, below):
        return Place(name, "int64_t", writable=False, below=below)

    def loop(self, scope, depth, context):
        i, type_ = self.name("i"), self.pick("int", "int", "int64_t")
        length = self.pick("n", "n", "n", "r", "3", "4", self.batch.row)
        # Loops along a long axis would make a body too slow if they were nested.
        if length == "n" and self.batch.sizes["n"] > 8 and any(p.below == "n" for p in scope[-6:]):
            length = "3"
        inner, inside = [*scope, self.counter(i, length)], replace(context, in_loop=True)
        limit = self.one_of(
            lambda: length,
            lambda: length,
            lambda: self.index(length, scope, 1),
            lambda: f"min(int64_t({self.pick('steps', 'k')}), int64_t({length}))",
        )
        if self.has("pointers") and self.chance.random() < 0.2:
            row, p = self.recent(self.dense_rows(scope)), self.name("p")
            begin = f"&{row.text.format(0)}"
            inner[-1] = replace(row, text=f"(*{p})", length="")
            head = f"for (auto *{p} = {begin}, *{i} = {p} + {row.length}; {p} != {i}; ++{p})"
            return braced(head, self.block(inner, depth - 1, inside))
        body = self.block(inner, depth - 1, inside)
        start = f"{type_} {i} = "
        if self.chance.random() < 0.25:
            # The counter is used after the loop.
            head, tail, first = self.pick(
                (f"while (++{i} < {length} && {self.test(inner, 0)})", "", -1),
                (f"for (; {i} < ({limit}); ++{i})", "", 0),
                ("do", f" while (++{i} < ({limit}));", 0),
            )
            scope.append(Place(i, "int64_t", writable=False))
            return [f"{start}{first};", *braced(head, body, tail)]
        head = self.pick(
            *[f"{start}0; {i} < ({limit}); ++{i}"] * 4,
            f"{start}int({limit}) - 1; {i} >= 0; --{i}",
            f"{start}{self.index(length, scope, 0)}; {i} < {length}; {i} += {self.pick(1, 2, 3)}",
        )
        return braced(f"for ({head})", body)

    def call(self, scope, depth, context):
        """Of a new lambda, which returns early and may change what it is given."""
        function, given, result = self.name("f"), self.name("s"), self.name("s")
        place = self.pick(*(p for p in scope if p.writable and p.readable))
        type_ = self.any_type()
        inner = [*scope, Place(given, place.type)]
        leave = f"return {self.value(type_, inner, 0)};"
        body = self.block(inner, depth - 1, replace(context, leave=leave, in_loop=False))
        body.append(f"return {self.value(type_, inner, 1)};")
        head = f"auto {function} = [&]({place.type}{self.pick('&', '')} {given}) -> {type_}"
        calls = [f"{type_} {result} = {function}({self.element(place, scope)});"]
        calls += [f"{function}({self.element(place, scope)});"] * self.pick(0, 0, 1)
        scope.append(Place(result, type_))
        return braced(head, body, ";") + calls
