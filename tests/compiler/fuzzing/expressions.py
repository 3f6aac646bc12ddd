"""Random expressions, with no side effect and no undefined behaviour.

Constants are drawn from the values that the inputs take, so that tests for equality, and ties, are
met often.
"""

from dataclasses import dataclass

from compiler.fuzzing.batch import TABLE

INTEGERS = ("int32_t", "uint32_t", "int64_t", "uint64_t", "int8_t", "uint16_t", "bool")
REALS = ("T", "T", "F", "D")
CONSTANTS = (-2, -1, -0.5, 0, 0, 0.25, 0.5, 1, 1, 1.5, 2)
# The fields of the structs of types.h.
RECORDS = {
    "Hit": {"t": "F", "id": "int32_t"},
    "Span": {"low": "F", "high": "F"},
    "Cell": {"tag": "int8_t", "weight": "F", "mass": "D", "on": "bool"},
}


@dataclass(frozen=True)
class Place:
    """A variable, or with a `length` a row of them, whose `text` has `{}` for the index."""

    text: str
    type: str
    length: str = ""
    writable: bool = True
    readable: bool = True
    below: str = ""  # Of an integer: a length for which it is a valid index.
    is_dense: bool = True  # A pointer can walk along the row.
    is_local: bool = True  # It is none of the arrays that the invocation may write.


class Expressions:
    def __init__(self, batch, chance):
        self.batch, self.chance = batch, chance

    def pick(self, *options):
        return self.chance.choice(options)

    def one_of(self, *options):
        """Calls one of the functions. Those that do not apply are given as something false."""
        return self.pick(*filter(None, options))()

    def has(self, feature):
        return feature in self.batch.features

    def recent(self, places):
        """Favours what was declared last, or most variables would never be used."""
        return self.pick(*places, *places[-3:], *places[-2:])

    def element(self, place, scope, depth=1):
        return (
            place.text.format(self.index(place.length, scope, depth))
            if place.length
            else place.text
        )

    def read(self, types, scope, depth):
        """Of any variable, element or field that has one of the types."""
        found = []
        for place in scope:
            if not place.readable or (place.length and depth < 0):
                continue
            if place.type in types:
                found.append((place, ""))
            fields = RECORDS.get(place.type, {})
            found += [(place, f".{name}") for name, type_ in fields.items() if type_ in types]
        place, field = self.recent(found)
        return self.element(place, scope, depth) + field

    def index(self, length, scope, depth):
        fitting = [place.text for place in scope if place.below == length]
        if fitting and self.chance.random() < 0.6:
            return self.pick(*fitting, fitting[-1])
        if self.chance.random() < 0.5:
            known = (
                range(int(length)) if length.isdigit() else (0, f"{length} - 1", f"{length} / 2")
            )
            return str(self.pick(*known))
        counters = [place.text for place in scope if place.below]
        near = f"{self.pick(*counters or ['k'])} {self.pick('+ 1', '- 1', '+ 2', '* 2', '- k')}"
        return self.one_of(
            lambda: f"clamp(int64_t({near}), int64_t(0), int64_t({length} - 1))",
            lambda: f"(({near}) % {length} + {length}) % {length}",
            fitting and (lambda: f"{length} - 1 - {self.pick(*fitting)}"),
            fitting and (lambda: f"({self.pick(*fitting)} + 1) % {length}"),
            fitting and (lambda: f"({fitting[-1]} == 0 ? {length} - 1 : {fitting[-1]} - 1)"),
            length == "n" and (lambda: f"keys({self.index('n', scope, depth - 1)})"),
            depth >= 0 and (lambda: f"uint32_t({self.integer(scope, depth - 1)}) % {length}"),
        )

    def constant(self):
        return f"{self.pick('F', 'F', 'T', 'T', 'D')}({self.pick(*CONSTANTS)})"

    def integer(self, scope, depth):
        if depth <= 0:
            if self.chance.random() < 0.2:
                return self.pick("1", "2", "3", "7", "(-5)", "100u", "4294967296ll", "true")
            return self.read(INTEGERS, scope, depth)

        def part():
            return self.integer(scope, depth - self.pick(1, 1, 2))

        def whole():
            real = f"clamp({self.real(scope, depth - 1)}, F(-99), F(99))"
            return f"{self.pick('int', 'int64_t')}({self.pick('', 'floor')}({real}))"

        wide, bits = self.pick(("uint32_t", 31), ("uint64_t", 63))
        plain = (
            lambda: f"({wide}({part()}) {self.pick(*'+-*')} {wide}({part()}))",
            lambda: f"({part()} {self.pick(*'&|^')} {part()})",
            lambda: f"({self.test(scope, depth - 1)} ? {part()} : {part()})",
            lambda: f"table({part()} & {TABLE - 1})",
            whole,
        )
        further = (
            lambda: f"(int16_t({part()}) {self.pick(*'+-*')} int8_t({part()}))",
            lambda: f"({part()} {self.pick(*'/%')} {self.pick(2, 3, 8, 10, '1000003ll', '16u')})",
            # The divisor is neither 0 nor -1.
            lambda: f"({part()} {self.pick(*'/%')} (int({part()} & 1020) - 502))",
            lambda: f"({wide}({part()}) << ({part()} & {bits}))",
            lambda: f"({self.pick(wide, wide[1:])}({part()}) >> ({part()} & {bits}))",
            lambda: f"static_cast<{self.pick(*INTEGERS)}>({part()})",
            lambda: "{0}({1}({2}), {1}({3}))".format(
                self.pick("min", "max"), self.pick(*INTEGERS[:-1]), part(), part()
            ),
            lambda: f"abs(int(int16_t({part()})))",
            lambda: f"(~(+{part()}))",
            lambda: self.test(scope, depth - 1),
        )
        return self.one_of(*plain, *further * self.has("integers"))

    def real(self, scope, depth):
        if depth <= 0:
            if self.chance.random() < 0.12:
                return self.constant()
            return self.read(("U", *REALS), scope, max(depth + 1, 0))

        def part():
            return self.real(scope, depth - self.pick(1, 1, 2))

        def bound():
            return self.one_of(part, self.constant)

        def pinned():
            value, constant = self.real(scope, 0), self.constant()
            return f"({value} == {constant} ? {value} * {value} : {part()})"

        return self.one_of(
            lambda: f"({part()} {self.pick(*'+-')} {part()})",
            lambda: f"({part()} {self.pick(*'+-')} {part()})",
            lambda: f"({part()} * {part()})",
            lambda: f"({part()} * {part()})",
            lambda: f"({part()} * {bound()} {self.pick(*'+-')} {part()})",
            lambda: f"({self.test(scope, depth - 1)} ? {part()} : {bound()})",
            lambda: f"{self.pick('min', 'max', 'std::min<T>', 'std::max<T>')}({part()}, {bound()})",
            lambda: self.one_of(
                lambda: f"clamp({part()}, F(-1), {self.pick('F(1)', 'D(2)')})",
                lambda: f"(-{part()})",
                lambda: f"abs({part()})",
                lambda: f"{self.pick(*REALS)}({part()})",
                lambda: f"{self.pick('floor', 'stop_gradient')}({part()})",
            ),
            lambda: self.one_of(
                pinned,
                lambda: self.neighbour(scope),
                lambda: f"{self.pick(*REALS)}({self.integer(scope, depth - 1)} % 4)",
                lambda: f"(F(uint32_t({self.integer(scope, depth - 1)})) * F(0x1p-32))",
            ),
            self.has("maths") and (lambda: self.function(part())),
            self.has("vectors") and (lambda: self.of_vector(scope, depth - 1)),
        )

    def function(self, x):
        """Some have a side that is not taken, where they are infinite or NaN."""
        return self.pick(
            f"{self.pick('sin', 'cos', 'tanh')}({x})",
            f"exp(-abs({x}))",
            f"({x} / F({self.pick(2, 3, -4)}))",
            f"(F(1) / (F(1) + square({x})))",
            f"{self.pick('root_or_zero', 'log_or_zero', 'inverse_or_zero')}({x})",
        )

    def neighbour(self, scope):
        """A load that is in range only where its guard holds."""
        rows = [p for p in scope if p.length and p.readable and p.type in ("U", *REALS)]
        row = self.pick(*rows)
        at = self.pick(*(place.text for place in scope if place.below), "k")
        at = f"{at} {self.pick('+ 1', '- 1', '- 2')}"
        return f"({at} >= 0 && {at} < {row.length} ? {row.text.format(at)} : {self.constant()})"

    def test(self, scope, depth):
        if depth > 0 and self.chance.random() < 0.3:
            first, second = self.test(scope, depth - 1), self.test(scope, depth - 1)
            return self.pick(f"({first} && {second})", f"({first} || {second})", f"(!{first})")
        compare = self.pick("<", "<=", ">", ">=", "<", ">", "==", "!=")
        counters = [place.text for place in scope if place.below]
        return self.one_of(
            lambda: f"({self.real(scope, depth)} {compare} {self.constant()})",
            lambda: f"({self.real(scope, depth)} {compare} {self.real(scope, depth - 1)})",
            lambda: f"({self.integer(scope, depth)} {compare} {self.integer(scope, depth - 1)})",
            lambda: f"(({self.integer(scope, depth)} & {self.pick(1, 3)}) == 1)",
            counters
            and (lambda: f"({self.pick(*counters)} {compare} {self.pick(1, 2, 'k', 'n - 2')})"),
        )

    def of_vector(self, scope, depth):
        vector = self.vector(scope, depth)
        return self.one_of(
            lambda: f"{vector}.dot({self.vector(scope, depth - 1)})",
            lambda: f"{vector}.{self.pick(*'xyz')}",
            lambda: f"{vector}.along({self.index('3', scope, 0)})",
        )

    def vector(self, scope, depth):
        if depth <= 0:
            is_known = any(place.type == "Vec3" for place in scope)
            return self.one_of(
                is_known and (lambda: self.read(("Vec3",), scope, 0)),
                is_known and (lambda: self.read(("Vec3",), scope, 0)),
                lambda: f"Vec3::at(&v({self.index('n', scope, 0)}, 0))",
                lambda: f"Vec3({', '.join(self.real(scope, 0) for _ in range(3))})",
            )
        first = self.vector(scope, depth - 1)
        return self.one_of(
            lambda: f"({first} {self.pick(*'+-')} {self.vector(scope, depth - 1)})",
            lambda: f"({first} * {self.real(scope, 0)})",
            lambda: f"{first}.cross({self.vector(scope, 0)})",
            lambda: f"({self.test(scope, 0)} ? {first} : {self.vector(scope, 0)})",
        )

    def record(self, type_, scope, depth):
        def made():
            fields = (f"{each}({self.value(each, scope, 0)})" for each in RECORDS[type_].values())
            return f"{type_}{{{', '.join(fields)}}}"

        def part():
            return self.record(type_, scope, depth - 1)

        is_known = any(place.type == type_ for place in scope)
        return self.one_of(
            made,
            is_known and (lambda: self.read((type_,), scope, 1)),
            is_known and (lambda: self.read((type_,), scope, 1)),
            depth > 0 and (lambda: f"({self.test(scope, 0)} ? {part()} : {part()})"),
            depth > 0 and (lambda: f"first_of({part()}, {part()})"),
        )

    def value(self, type_, scope, depth):
        if type_ in RECORDS:
            return self.record(type_, scope, min(depth, 1))
        if type_ == "Vec3":
            return self.vector(scope, min(depth, 1))
        return (self.integer if type_ in INTEGERS else self.real)(scope, depth)
