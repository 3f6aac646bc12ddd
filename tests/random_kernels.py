"""Writes seeded random kernels with nested control flow, whose results are exactly defined.

Signed arithmetic is kept from overflowing and divisors from zero. Floats only take values that no
operation rounds, or operations that cannot be fused, so two right builds agree in every bit.
"""

import random

INTEGERS = ("int32_t", "uint32_t", "int64_t", "uint64_t", "int8_t", "uint16_t", "bool")
FLOATS = ("float", "double")
TABLE = 32


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.helpers = []

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def pick(self, *options):
        return self.random.choice(options)

    def integer(self, scope, depth):
        if depth <= 0:
            names = [name for name, type_, _ in scope if type_ in INTEGERS]
            literal = self.pick("1", "2", "3", "7", "-5", "100u", "4294967296ll", "true")
            return self.pick(*names, *names, literal)

        def part():
            return self.integer(scope, depth - self.pick(1, 1, 2))

        a, wide = part(), self.pick("uint32_t", "uint64_t")
        bits = 31 if wide == "uint32_t" else 63
        return self.pick(
            lambda: f"({wide}({a}) {self.pick(*'+-*')} {wide}({part()}))",
            lambda: f"(int16_t({a}) {self.pick(*'+-*')} int8_t({part()}))",
            lambda: f"({a} {self.pick(*'&|^')} {part()})",
            lambda: f"({a} {self.pick(*'/%')} {self.pick(2, 3, 8, 10, '1000003ll', '16u')})",
            lambda: f"({a} {self.pick(*'/%')} (int({part()} & 1020) - 502))",
            lambda: f"({wide}({a}) << ({part()} & {bits}))",
            lambda: f"({self.pick(wide, wide[1:])}({a}) >> ({part()} & {bits}))",
            lambda: f"({self.test(scope, depth - 1)} ? {a} : {part()})",
            lambda: f"static_cast<{self.pick(*INTEGERS)}>({a})",
            lambda: f"{self.pick('min', 'max')}(int64_t({a}), int({part()}))",
            lambda: f"table({a} & {TABLE - 1})",
            lambda: f"(~(+{a}))",
            lambda: (
                f"{self.pick('int', 'int64_t')}(clamp({self.real(scope, depth - 1)}, -2e9, 2e9))"
            ),
            lambda: self.test(scope, depth - 1),
        )()

    def real(self, scope, depth):
        names = [name for name, type_, _ in scope if type_ in FLOATS]
        if depth <= 0:
            return self.pick(*names, "0.5f", "-2.25")
        a = self.real(scope, depth - 1)
        return self.pick(
            lambda: f"{self.pick(*FLOATS)}({self.integer(scope, depth - 1)})",
            lambda: f"({a} {self.pick(*'+-')} {self.real(scope, depth - 1)})",
            lambda: f"({a} + {self.integer(scope, depth - 1)})",
            lambda: f"({a} * {self.pick('0.5f', '-0.25')})",
            lambda: f"{self.pick('floor', 'abs', '-', 'float')}({a})",
            lambda: f"({self.test(scope, depth - 1)} ? {a} : {self.integer(scope, 0)})",
        )()

    def test(self, scope, depth):
        compare = self.pick("<", "<=", ">", ">=", "==", "!=")
        if depth > 0 and self.random.random() < 0.4:
            a, b = self.test(scope, depth - 1), self.test(scope, depth - 1)
            return self.pick(f"({a} && {b})", f"({a} || {b})", f"!{a}")
        a, b = self.integer(scope, depth - 1), self.integer(scope, depth - 1)
        real = self.real(scope, depth - 1)
        return self.pick(f"({a} {compare} {b})", f"(({a} & 3) == 1)", f"({real} {compare} {b})")

    def value(self, type_, scope):
        return (self.real if type_ in FLOATS else self.integer)(scope, self.pick(0, 1, 2))

    def block(self, scope, depth, jumps):
        scope = list(scope)
        lines = [self.statement(scope, depth, jumps) for _ in range(self.pick(1, 2, 3))]
        return "{\n" + "\n".join(lines) + f"\n{self.record(scope)}\n}}"

    def record(self, scope):
        name, type_, _ = self.pick(*scope[-4:])
        seen = f"int64_t(clamp({name} * 4, -1e18, 1e18))" if type_ in FLOATS else name
        return f"hash = hash * 31 + uint32_t({seen} ^ uint64_t({seen}) >> 32);"

    def statement(self, scope, depth, jumps):
        kinds = ["declare", "assign", "assign", "jump"]
        kind = self.pick(*kinds, *(["if", "if", "loop", "loop", "call"] if depth else []))
        if kind == "declare":
            name, type_ = self.name("v"), self.pick(*INTEGERS, *FLOATS)
            line = f"{type_} {name} = {self.pick(self.value(type_, scope), '1')};"
            scope.append((name, type_, True))
            return line
        if kind == "assign":
            name, type_, _ = self.pick(*(entry for entry in scope if entry[2]))
            update = "+=" if type_ in FLOATS or (type_[0] == "u" and "16" not in type_) else "^="
            value = self.value(type_, scope)
            if type_[0] == "u" and update == "+=":
                value = f"{type_}({value})"
            return f"{name} {self.pick('=', update)} {value};"
        if kind == "jump":
            return f"if ({self.test(scope, 1)}) {self.pick(*jumps)}"
        if kind == "if":
            other = self.pick("", f" else {self.block(scope, depth - 1, jumps)}")
            return f"if ({self.test(scope, 1)}) {self.block(scope, depth - 1, jumps)}{other}"
        return self.loop(scope, depth, jumps) if kind == "loop" else self.call(scope, depth)

    def loop(self, scope, depth, jumps):
        i, limit = self.name("i"), self.pick("3", f"int({self.integer(scope, 1)} & 7)")
        inner = [*scope, (i, "int32_t", False)]
        body = self.block(inner, depth - 1, [jumps[0], "break;", "break;", "continue;"])
        form = self.pick("for", "for", "outside", "while", "do")
        if form == "for":
            return f"for (int {i} = 0; {i} < {limit}; ++{i}) {body}"
        scope += inner[-1:] * self.pick(0, 1)
        return (
            f"int {i} = 0;\n"
            + {
                "outside": f"for (; {i} < {limit}; {i}++) {body}",
                "while": f"while ({i}++ < {limit}) {body}",
                "do": f"do {body} while (++{i} < {limit});",
            }[form]
        )

    def call(self, scope, depth):
        """Of a new helper or lambda, which changes a variable and returns early."""
        name, a, b = self.name("f"), self.name("a"), self.name("b")
        changed, type_, _ = self.pick(*(entry for entry in scope if entry[2]))
        own = [(a, "int64_t", True), (b, type_, True)]
        as_lambda = self.pick(False, True)
        inner = [*scope, *own] if as_lambda else own
        body = self.block(inner, depth - 1, [f"return {self.integer(inner, 1)};"])
        body = f"{{ {b} = !{b}; {body} return {a}; }}"
        parameters, arguments = f"int64_t {a}, {type_}& {b}", f"{self.integer(scope, 1)}, {changed}"
        result = self.name("v")
        scope.append((result, "int32_t", True))
        if as_lambda:
            definition = f"auto {name} = [&]({parameters}) -> int {body};"
            return f"{definition}\nint {result} = {name}({arguments});"
        self.helpers.append(
            f"FERRULE_INLINE int {name}(auto table, uint32_t& hash, {parameters}) {body}"
        )
        return f"int {result} = {name}(table, hash, {arguments});"


def source(seeds):
    """One kernel, `many`, in which `hashes(k)` follows the random function of `seeds[k]`."""
    text = ["#include <ferrule/ferrule.h>", "using namespace ferrule;"]
    given = [("x", "int32_t", True), ("y", "int64_t", True), ("z", "float", True)]
    given += [("same", "int32_t", True), ("at", "int64_t", False)]
    parameters = ", ".join(f"{type_} {name}" for name, type_, _ in given)
    calls = []
    for index, seed in enumerate(seeds):
        writer = _Writer(seed)
        writer.count = 1000 * index
        body = "".join(writer.block(given, 2, ["return;"]) for _ in range(2))
        text += writer.helpers
        text.append(
            f"FERRULE_INLINE void run{index}(auto table, uint32_t& hash, {parameters}) {{{body}}}"
        )
        calls.append(
            f"hash = 1; run{index}(table, hash, x(at), int64_t(x(at)) * y(at), z(at), same, at);"
            f"hashes({index}, at) = hash;"
        )
    text.append(
        'FERRULE_KERNEL void many(Index<"n"> at, In<int32_t, "n"> x, In<int32_t, "n"> y, '
        f'In<float, "n"> z, In<int32_t, "{TABLE}"> table, In<int32_t> same, '
        f'Out<uint32_t, "{len(seeds)},n"> hashes) {{\nuint32_t hash;\n' + "\n".join(calls) + "\n}"
    )
    return "\n".join(text)
