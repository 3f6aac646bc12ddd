"""Writes the C++ that turns an instance's plain arrays and values into what its op declares."""

import itertools
import json
import string
from collections.abc import Mapping, Sequence

from ferrule._programs.instance import Instance
from ferrule._signature import dtypes
from ferrule._signature.model import (
    AGAIN,
    GIVEN,
    MADE,
    ArrayParam,
    Form,
    IndexParam,
    Param,
    Role,
    StaticParam,
    Value,
)


def filled(pattern: str, arguments: Mapping[str, Value]) -> str:
    """A C++ type, with each template argument in its place."""
    types = {name: dtypes.spelled(str(v)) for name, v in arguments.items() if v in dtypes.CXX_TYPES}
    return string.Template(pattern).safe_substitute({**arguments, **types})


def call(instance: Instance, function: str) -> str:
    """The member `call` of an `Op`, in the words of ferrule/adapters.h."""
    declared = instance.definition.signature
    flat = {param.name: f"a{i}" for i, param in enumerate(instance.signature.params)}
    at = next((flat[p.name] for p in declared.params if isinstance(p, IndexParam)), "")
    lines, passed = list[str](), []
    for name, group in itertools.groupby(declared.params, lambda p: p.name.partition(".")[0]):
        if name:
            passed.append(_argument(list(group), flat, at, instance.arguments, lines))
    invocation = f"{function}({', '.join(passed)})"
    if declared.makes:
        invocation = f"keep({flat[MADE]}, [&] {{ return {invocation}; }})"
    types = ", ".join(f"class A{each}" for each in flat.values()) or "class = void"
    params = ", ".join(f"A{each}&& {each}" for each in flat.values())
    return (
        f"  template <{types}>\n  FERRULE_GLUE_INLINE static void call({params}) {{\n"
        + "".join(f"    {line};\n" for line in (*lines, invocation))
        + "  }\n"
    )


def _argument(
    group: Sequence[Param],
    flat: Mapping[str, str],
    at: str,
    arguments: Mapping[str, Value],
    lines: list[str],
) -> str:
    """The expression for one parameter. It may need `lines` ahead of it."""
    param, own = group[0], flat[group[0].name]
    holds = filled(getattr(param, "holds", ""), arguments)
    if isinstance(param, StaticParam) and holds:
        return f"static_cast<{holds}>({own})" if param.choices else f"object<{holds}>({own})"
    if not isinstance(param, ArrayParam):
        return own
    if param.optional and not arguments[param.root + GIVEN]:
        return "::std::nullopt"
    rank, value = len(param.dims) - param.inner + param.whole_batch, own
    parts = [each for name, each in flat.items() if name.startswith(f"{param.name}.")]
    if holds and param.role is Role.SUM:
        value = f"SumView<{holds}, {rank}>({own})"
    elif holds:
        paths = (each.name.partition(".")[2] for each in group)
        fields = (f"FERRULE_GLUE_FIELD(E{own}, {p})" if p else f"Field<0, E{own}>" for p in paths)
        arrays = ", ".join(flat[each.name] for each in group)
        lines.append(f"using E{own} = {holds}")
        lines.append(
            f"Records<{'const ' * (param.role is Role.IN)}E{own}, {rank}, {', '.join(fields)}> "
            f"r{own}({json.dumps(param.root, ensure_ascii=False)}, {arrays})"
        )
        value = f"r{own}.get()"
    if param.form is Form.LIST:
        parts[0] += f"({at})" * bool(at)
        value = f"lists({', '.join((value, *parts))})"
    elif param.form in (Form.MAX, Form.MIN):
        flags = str((param.form is Form.MAX, arguments[AGAIN]))[1:-1].lower()
        value = f"extremes<{flags}>({', '.join((own, *parts))})"
    if value == own:
        return own
    lines.append(f"auto&& p{own} = {value}")
    return f"p{own}"
