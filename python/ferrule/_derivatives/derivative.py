"""A kernel's derivative of any order, as JAX's transformations see it.

With `k` directions `t`, forward mode is `D^k f(x)(t_1, ..., t_k)`. Reverse mode also takes a
cotangent `c`, and is the gradient of `c . D^k f(x)(t_1, ..., t_k)`. Each is linear in every `t`
and in `c`, so the JVP and the transpose of either is again one of the two. That is why no tape ever
has to record another. Under a rule that is no true derivative, mixed derivatives do not commute: so
the directions keep the order in which JAX took them, and a gradient keeps its place among them.
"""

from dataclasses import dataclass, replace

from ferrule._programs.instance import Definition, Instance
from ferrule._signature.model import ArrayParam, Param, Role

Names = tuple[str, ...]


@dataclass(frozen=True)
class Terms:
    """What is not symbolically zero. Names are in their declared order."""

    directions: tuple[Names, ...]  # For each, the arguments that have a tangent.
    results: Names  # Forward, those whose tangents are wanted; in reverse, those with a cotangent.
    gradients: Names | None = None  # The arguments whose gradients are wanted. None is forward.
    x64: bool = True  # Without it, a 64-bit argument has a narrower array, and so has its gradient.
    later: int = 0  # How many of the directions come after the gradient.

    @property
    def order(self) -> int:
        return len(self.directions) + (self.gradients is not None)

    @property
    def outputs(self) -> Names:
        return self.results if self.gradients is None else self.gradients


class Derivative(Definition):
    """It has no code. Lowering, which knows the shapes and the platform, picks a `Form` for it.

    The operands are the kernel's arguments, each direction's tangents, and any cotangents. A
    gradient is a `Sum` that keeps the batch axes of its argument.
    """

    def __init__(self, primal: Instance, terms: Terms) -> None:
        signature = primal.signature
        arrays = {p.name: p for p in signature.arrays}
        narrowed = (p for p in signature.arguments if p.is_wide() and not terms.x64)
        arrays |= {p.name: p.in_precision(wide=False) for p in narrowed}

        def copies(names: Names, suffix: str, role: Role) -> list[ArrayParam]:
            return [replace(arrays[name], name=name + suffix, role=role) for name in names]

        # The first parameter gives this the kernel's dim names, in the kernel's order.
        params: list[Param] = [ArrayParam(".sizes", Role.SCRATCH, "uint8", signature.dim_names)]
        params += copies(tuple(p.name for p in signature.arguments), "", Role.IN)
        for number, names in enumerate(terms.directions):
            params += copies(names, f".tangent{number}", Role.IN)
        if terms.gradients is None:
            for name in terms.results:
                role = Role.SUM if arrays[name].role is Role.SUM else Role.OUT
                params += copies((name,), ".tangent", role)
        else:
            params += copies(terms.results, ".cotangent", Role.IN)
            params += copies(terms.gradients, ".gradient", Role.SUM)
        name = f"{signature.name}.{'jvp' if terms.gradients is None else 'vjp'}"
        super().__init__(replace(signature, name=name, params=(*params, *signature.statics)), {})
        self.primal = primal
        self.terms = terms
        self.simulated = primal.definition.simulated


def derivative(primal: Instance, terms: Terms) -> Instance:
    found = primal.derived.get(terms) or primal.derived.setdefault(terms, Derivative(primal, terms))
    return found.instance({})
