"""The inputs of one body, what the reference makes of them, and the comparison with that."""

from dataclasses import dataclass

import numpy as np

from compiler.fuzzing.expressions import CONSTANTS
from compiler.fuzzing.reference import dtype_of, epsilon_of
from compiler.fuzzing.subject import STEPS

# The bounds are of the first order, and follow the reference's own order of operations.
_MARGIN = 4
_TRIES = 4


@dataclass(frozen=True)
class Layout:
    """What all bodies of a batch have in common, so that they share their builds."""

    shared: frozenset[str]  # The arguments that have no batch axis.
    moving: tuple[str, ...]  # Those that are differentiated.
    used: tuple[str, ...]  # The results that are.
    table: np.ndarray


def layout_of(batch):
    chance = np.random.default_rng(batch.seed)

    def some(arrays, share):
        return tuple(array.name for array in arrays if chance.random() < share)

    reals = [array for array in batch.arrays if array.is_real]
    shared = {"table", *some((a for a in batch.arrays if a.role == "In"), 0.35)}
    length = batch.sizes["p"]
    table = chance.integers(-(2**31), 2**31, length) >> chance.integers(0, 32, length)
    return Layout(
        frozenset(shared - {chance.choice(["x", "a", "k"])}),
        some((array for array in reals if array.is_argument), 0.85) or ("x",),
        some((array for array in reals if array.is_result), 0.9) or ("z",),
        table.astype(np.int32),
    )


class Case:
    def __init__(self, batch, layout, reference, number):
        self.batch, self.layout = batch, layout
        self.arrays = {array.name: array for array in batch.arrays}
        self.chance = np.random.default_rng([batch.seed, number])
        self.first, self.second, self.cotangents = (
            {name: self._drawn(name, (-1.5, -1, -0.5, 0.75, 1, 1.25, 2)) for name in names}
            for names in (layout.moving, layout.moving, layout.used)
        )
        own, shared = (
            {name: t for name, t in self.first.items() if (name in layout.shared) == wanted}
            for wanted in (False, True)
        )

        def along(direction):
            return reference.jets(number, STEPS, self.arguments, direction, self.second)

        self.is_decided = False
        for _ in range(_TRIES):
            self.arguments = self._arguments()
            self.by_own, doubts = along(own)
            if doubts.all():
                continue
            if doubts.any():
                self._replace_members(doubts)
                self.by_own, doubts = along(own)
            self.by_shared, further = along(shared)
            if not (doubts | further).any():
                self.is_decided = True
                self.values = reference.values(number, STEPS, self.arguments)
                break

    @property
    def operands(self):
        return self.arguments, self.first, self.second, self.cotangents

    def _drawn(self, name, values):
        array = self.arrays[name]
        is_shared = name in self.layout.shared or array.role == "Sum"
        shape = (*[self.batch.members] * (not is_shared), *self.batch.shape(array))
        return np.asarray(self.chance.choice(values, shape), dtype_of(self.batch, array))

    def _arguments(self):
        reals = (*CONSTANTS, -1.5, -0.75, -0.25, 0.75, 1.25, 3)
        values = {"keys": range(self.batch.sizes["n"]), "k": range(-2, 7)}
        names = (name for name, a in self.arrays.items() if a.is_argument and name != "table")
        drawn = {name: self._drawn(name, values.get(name, reals)) for name in names}
        return {**drawn, "table": self.layout.table}

    def _replace_members(self, doubts):
        others = self.chance.choice(np.flatnonzero(~doubts), doubts.sum())
        for name, array in self.arguments.items():
            if name not in self.layout.shared:
                array[doubts] = array[others]

    def differences(self, values, derivative):
        """Says what is wrong with Ferrule's results, if anything."""
        for name, found in values.items():
            yield from self._differ(f"the value of {name}", found, *self._value(name))
        part = 1 if self.batch.mode in ("forward", "reverse") else 3
        if self.batch.mode.endswith("forward"):
            for name, found in derivative.items():
                both = self.by_own[name][..., part, :] + self.by_shared[name][..., part, :]
                expected = self._joined(name, both[..., 0], both[..., 1])
                yield from self._differ(f"the tangent of {name}", found, *expected)
            return
        for is_shared, jets in ((False, self.by_own), (True, self.by_shared)):
            names = [name for name in derivative if (name in self.layout.shared) == is_shared]
            if names:
                products = self._products({n: derivative[n] for n in names}, jets, part, is_shared)
                yield from self._differ(f"the gradient by {', '.join(names)}", *products)

    def _value(self, name):
        array, plain = self.arrays[name], self.values[name]
        if not array.is_real:
            return plain.sum(0, plain.dtype) if array.role == "Sum" else plain, 0
        batch = self.batch
        is_exact = "-ffp-contract=off" in batch.flags and "maths" not in batch.features
        if is_exact and not batch.has_team and array.role != "Sum":
            return plain, 0
        return self._joined(name, plain.astype(float), self.by_own[name][..., 0, 1])

    def _joined(self, name, value, error):
        if self.arrays[name].role != "Sum":
            return value, error
        rounding = epsilon_of(self.batch) * np.sqrt(len(value)) * abs(value).sum(0)
        return value.sum(0), error.sum(0) + rounding

    def _products(self, gradients, jets, part, is_shared):
        """A gradient times a direction is the cotangents times the tangents, for each member."""
        members = self.batch.members

        def by_member(terms, count):
            return terms.reshape(count, -1).sum(1)

        found = sum(
            by_member(gradient.astype(float) * self.first[name], 1 if is_shared else members)
            for name, gradient in gradients.items()
        )
        expected, error = 0, 0
        for name, cotangent in self.cotangents.items():
            terms = cotangent * jets[name][..., part, 0]
            rounding = epsilon_of(self.batch) * abs(terms) * (2 + is_shared * np.sqrt(terms.size))
            expected += by_member(terms, members)
            error += by_member(abs(cotangent) * jets[name][..., part, 1] + rounding, members)
        if is_shared:
            return found, expected.sum(keepdims=True), error.sum(keepdims=True)
        return found, expected, error

    def _differ(self, subject, found, expected, error):
        assert found.shape == np.shape(expected), (subject, found.shape, np.shape(expected))
        allowed = np.broadcast_to(_MARGIN * error + 1e-30, found.shape)
        wrong = ~(abs(found.astype(float) - expected) <= allowed)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0])) if wrong.ndim else ()
            yield (
                f"{subject} at {at} is {found[at]}, not {np.asarray(expected)[at]} "
                f"± {allowed[at]:.2g} ({wrong.sum()} of {wrong.size} differ)"
            )
