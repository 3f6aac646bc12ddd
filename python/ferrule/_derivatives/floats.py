"""Which of a kernel's parameters carry derivatives: those typed by a float type parameter."""

from ferrule._programs.instance import Instance
from ferrule._signature import dtypes
from ferrule._signature.model import Generic, TypeParam


def float_types(primal: Instance) -> tuple[str, ...]:
    """The type parameters that a class stands in for."""
    return tuple(
        t.name
        for t in primal.definition.signature.template
        if isinstance(t, TypeParam) and primal.arguments[t.name] in dtypes.FLOATS
    )


def active(primal: Instance) -> frozenset[str]:
    """The names of the arrays and static values of those types."""
    declared = primal.definition.signature
    elements = [Generic(name) for name in float_types(primal)]
    return frozenset(p.name for p in declared.arrays if p.element in elements) | frozenset(
        p.name for p in declared.statics if p.element in elements
    )


def has_complex(primal: Instance) -> bool:
    """Whether a parameter is a `Complex` of one of those types."""
    elements = [Generic(name, complex=True) for name in float_types(primal)]
    return any(p.element in elements for p in primal.definition.signature.arrays)


def working_type(primal: Instance) -> str:
    """The one type in which a derivative is computed."""
    wide = any(primal.arguments[name] == "float64" for name in float_types(primal))
    return "float64" if wide else "float32"
