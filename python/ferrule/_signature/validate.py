"""The rules that a signature obeys, whether it was declared in C++ or in Python."""

from ferrule._signature import model
from ferrule._signature.dims import MAX_RANK
from ferrule._signature.model import ArrayParam, Form, Kind, Role, Signature, StaticParam


def validate(signature: Signature) -> None:
    """Raises `ValueError` with the cause. The caller adds the op's name and place."""
    check_counts(len(signature.params), len(signature.written_template))
    _check_names(signature)
    _check_kind(signature)
    for array in signature.arrays:
        _check_form(signature, array)
    for param in signature.objects:
        if param.form is Form.CHANGED_OBJECT and signature.kind is not Kind.EFFECT:
            raise ValueError(
                f"{param.name}: only an effect may change an object, as JAX drops and merges other "
                "calls; take a const reference, or make it a FERRULE_EFFECT"
            )
    if signature.makes and signature.results:
        raise ValueError("a FERRULE_OBJECT gives only its object; keep the results in that")


def check_counts(params: int, template: int) -> None:
    for count, what in ((params, "parameters"), (template, "template parameters")):
        if count > model.MAX_PARAMS:
            raise ValueError(
                f"{count} {what}, but the limit is {model.MAX_PARAMS}; stack some into one array"
            )


def _check_names(signature: Signature) -> None:
    values: list[model.ValueParam | StaticParam] = [*signature.statics]
    values += (t for t in signature.template if isinstance(t, model.ValueParam))
    sizes = {each.name for each in values if "int" in str(each.element) and not each.holds}
    in_python = (p for p in signature.params if isinstance(p, ArrayParam | StaticParam))
    roots = dict.fromkeys(p.name.partition(".")[0] for p in in_python if p.name != model.MADE)
    seen: dict[str, str] = {}
    for name, what in (
        *((t.name, "template parameter") for t in signature.written_template),
        *((name, "parameter") for name in roots),
        *((name, "dim") for name in signature.dim_names if name not in sizes),
    ):
        spelled = model.python_name(name)
        if not spelled.isidentifier():
            raise ValueError(f"the {what} {name!r} is not a valid name in Python; rename it")
        if spelled in seen:
            raise ValueError(
                f"{seen[spelled]} and the {what} {name} are both {spelled!r} in Python; "
                "parameters, template parameters and dims share one namespace, so rename one"
            )
        seen[spelled] = f"the {what} {name}"


def _check_kind(signature: Signature) -> None:
    kernel = signature.kind is Kind.KERNEL
    for cls, label, allowed, home in (
        (model.IndexParam, "Index", kernel, "a kernel (FERRULE_KERNEL)"),
        (model.TeamParam, "Team", kernel, "a kernel (FERRULE_KERNEL)"),
        (model.ContextParam, "Context", not kernel, "a FERRULE_FUNCTION or FERRULE_EFFECT"),
    ):
        names = [p.name for p in signature.params if isinstance(p, cls)]
        if names and not allowed:
            raise ValueError(f"{names[0]}: only {home} can take the parameter {label}")
        if len(names) > 1:
            raise ValueError(f"expected at most one {label}, got {' and '.join(names)}")
    for param in signature.params:
        if isinstance(param, model.IndexParam) and not param.dims:
            raise ValueError(f'{param.name}: an Index needs at least one axis, as in Index<"n">')
        if kernel and isinstance(param, ArrayParam) and param.whole_batch:
            raise ValueError(
                f"{param.name}: dims can start with '...' only in a FERRULE_FUNCTION or "
                "FERRULE_EFFECT; a kernel runs once for each batch member, so leave it out"
            )
        if isinstance(param, ArrayParam) and param.whole_batch and param.role is Role.SUM:
            raise ValueError(
                f"{param.name}: the dims of a Sum cannot start with '...', as all batch members "
                "add into one array; leave it out, or use an Out"
            )
    if not signature.results and signature.kind is not Kind.EFFECT:
        raise ValueError(
            f"a {signature.kind.value} with no results would never run; give it an Out, InOut or "
            "Sum, or make it an effect (FERRULE_EFFECT, or effect=True for a callback)"
        )


def _check_form(signature: Signature, array: ArrayParam) -> None:
    name, form, rank = array.root, array.form.value, len(array.dims) - array.inner
    if array.role is Role.SUM and array.element == "bool":
        if array.form is not Form.PLAIN:
            raise ValueError(f"{array.name}: a {form} cannot hold bool; use uint8_t")
        raise ValueError(f"{array.name}: Sum<bool> cannot be added to; count with Sum<int32_t>")
    if len(array.dims) > MAX_RANK:
        raise ValueError(f"{name}: has more than {MAX_RANK} axes, with those of its elements")
    if array.form is Form.KEY and array.role is not Role.IN:
        raise ValueError(f"{name}: a Key can only be read; split keys with jax.random")
    if array.role is Role.SUM and name != array.name:
        raise ValueError(f"{name}: cannot collect structs; take a Vec, or one for each field")
    if array.form in (Form.MAX, Form.MIN, Form.LIST) and signature.kind is not Kind.KERNEL:
        raise ValueError(f"{name}: only a kernel can take a {form}, as it runs more than once")
    if array.form in (Form.MAX, Form.MIN) and (array.inner or "omplex" in str(array.element)):
        raise ValueError(f"{name}: a {form} holds real numbers; for a Vec, give it a further dim")
    if array.form is Form.LIST and rank not in (1, 2):
        raise ValueError(f'{name}: the dims of a List are "cap" or "bins,cap"')
