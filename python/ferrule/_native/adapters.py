"""Writes the C++ that turns an instance's plain arrays and values into what its op declares."""

import itertools
import json
import math
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from ferrule._errors import CompileError
from ferrule._programs.instance import Instance, dtype_of
from ferrule._signature import dtypes, model


def element_type(array: model.ArrayParam) -> str:
    """Of an array of an instance."""
    if array.long_long:
        return "unsigned long long" if array.element == "uint64" else "long long"
    name = dtypes.spelled(dtype_of(array))
    return f"InMemory<{name}>" if array.element in dtypes.SHORT_FLOATS else name


def filled(pattern: str, arguments: Mapping[str, model.Value]) -> str:
    """A C++ type, with each template argument in its place."""
    types = {name: dtypes.spelled(str(v)) for name, v in arguments.items() if v in dtypes.CXX_TYPES}
    return string.Template(pattern).safe_substitute({**arguments, **types})


def call(instance: Instance, function: str) -> str:
    """The member `call` of an `Op`, in the words of ferrule/adapters.h."""
    declared = instance.definition.signature
    flat = {param.name: f"a{i}" for i, param in enumerate(instance.signature.params)}
    at = next((flat[p.name] for p in declared.params if isinstance(p, model.IndexParam)), "")
    lines, passed = list[str](), []
    for name, group in itertools.groupby(declared.params, lambda p: p.name.partition(".")[0]):
        if name:
            passed.append(_argument(list(group), flat, at, instance, lines))
    lines.append(f"{'return ' * bool(declared.makes)}{function}({', '.join(passed)})")
    lines += [
        f"p{flat[p.name]}.pushes.finish()" for p in declared.results if p.form is model.Form.LIST
    ]
    body = "".join(f"    {line};\n" for line in lines)
    if made := filled(declared.makes, instance.arguments):
        body = f"    keep<{made}>({flat[model.MADE]}, [&](Copies& copies) {{\n{body}    }});\n"
    types = ", ".join(f"class A{each}" for each in flat.values()) or "class = void"
    params = ", ".join(f"A{each}&& {each}" for each in flat.values())
    return (
        f"  template <{types}>\n  FERRULE_GLUE_INLINE static void call({params}) {{\n{body}  }}\n"
    )


def _field(struct: str, array: model.ArrayParam) -> str:
    path = array.name.partition(".")[2]
    place = f"offsetof({struct}, {path}), decltype({struct}::{path})" if path else f"0, {struct}"
    place = "0, ::std::uint32_t[2]" if array.holds == "::ferrule::Key" else place
    count = math.prod(int(str(dim)) for dim in array.dims[len(array.dims) - array.inner :])
    return f"Field<{place}, {element_type(array)}, {count}>"


def check_copies(instance: Instance, platform: str, why: str) -> None:
    """Refuses what `Records` cannot give to code that is built as written, for the reason `why`."""
    op, on_cuda = instance.signature, platform != "cpu"
    for array in op.arrays:
        is_struct = array.root != array.name and bool(array.holds)
        has_dims = len(array.dims) > array.inner
        if op.kind is not model.Kind.KERNEL and on_cuda:  # The host would read the device's memory.
            is_beyond = is_struct or bool(array.holds and not has_dims and not array.whole_batch)
        elif has_dims:
            is_beyond = is_struct and (on_cuda or bool(op.grid))
        else:
            is_shared = bool(op.grid) or (op.has_team and on_cuda)
            is_beyond = is_struct and is_shared and array.role is not model.Role.IN
        if is_beyond:
            raise CompileError(
                f"{op.file}:{op.line}: {op.name} cannot take {array.root} whole, because {why}; "
                'take a plain array for each field or vector, as in In<float, "n,3">'
            )


def _argument(
    group: Sequence[model.Param],
    flat: Mapping[str, str],
    at: str,
    instance: Instance,
    lines: list[str],
) -> str:
    """The expression for one parameter. It may need `lines` ahead of it."""
    param, own, arguments = group[0], flat[group[0].name], instance.arguments
    typed: dict[str, Any] = {each.name: each for each in instance.signature.params}
    holds = filled(getattr(param, "holds", ""), arguments)
    if isinstance(param, model.StaticParam) and holds:
        if read := " && ".join(f"{holds}::{name} == {holds}({n})" for name, n in param.choices):
            lines.append(f'static_assert({read}, "Clang misread this enum; simplify its values")')
        return f"static_cast<{holds}>({own})" if param.choices else f"object<{holds}>({own})"
    element = str(getattr(typed[param.name], "element", ""))
    is_value = isinstance(param, model.StaticParam) or (
        isinstance(param, model.ArrayParam)
        and param.role is model.Role.IN
        and not (param.dims or holds or param.optional)
    )
    makes = instance.definition.signature.makes
    if is_value and arguments and not makes and re.match("bool|u?int|float(32|64)", element):
        spelled = dtypes.spelled(element)
        return f"Exactly<{spelled}>{{static_cast<{spelled}>({own})}}"
    if not isinstance(param, model.ArrayParam):
        return f"copies.of({own})" if makes and element == dtypes.STRING else own
    if param.optional and not arguments[param.root + model.GIVEN]:
        return "::std::nullopt"
    rank, value = len(param.dims) - param.inner + param.whole_batch, own
    name = json.dumps(param.root, ensure_ascii=False)
    parts = [each for path, each in flat.items() if path.startswith(f"{param.name}.")]
    if holds and param.role is model.Role.SUM:
        value = f"SumView<{holds}, {rank}>({own})"
    elif holds:
        fields = (_field(f"E{own}", typed[each.name]) for each in group)
        arrays = ", ".join(flat[each.name] for each in group)
        lines.append(f"using E{own} = {holds}")
        const = "const " * (param.role is model.Role.IN)
        lines.append(
            f"Records<{const}E{own}, {rank}, {', '.join(fields)}> r{own}({name}, {arrays})"
        )
        value = f"r{own}.get()"
    if makes and param.role is model.Role.IN:
        value = f"copies.of({value}, {name})"
    elif param.form is model.Form.LIST:
        counter, end, start, *bins = parts
        point = f"({at})" if at else ""
        pushes = f"{{{counter}{point}, {end}{point}, {start}}}"
        item = holds or element_type(typed[param.name])
        value = f"Lists<{item}, {rank}>{{{', '.join((value, pushes, *bins))}}}"
    elif param.form in (model.Form.MAX, model.Form.MIN):
        is_max, again = param.form is model.Form.MAX, arguments[model.AGAIN]
        members = ", ".join(["{}"] * (rank > 0) + [own, *parts])  # With dims, it has a base.
        total = element_type(typed[f"{param.name}.total"])
        value = f"Extremes<{total}, {rank}, {is_max:d}>{{{members}, {again:d}}}"
    if value == own:
        return own
    lines.append(f"auto&& p{own} = {value}")
    return f"p{own}"
