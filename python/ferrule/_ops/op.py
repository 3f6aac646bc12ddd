"""The callable that users get."""

import difflib
import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ferrule._jax.effects.ordering import waiting_when_eager
from ferrule._ops import application, instantiation, interface, objects, promotion, trees, values
from ferrule._ops.application import Keywords
from ferrule._ops.explain import Explanation, explain
from ferrule._programs.instance import Definition, concrete
from ferrule._rules import attachments
from ferrule._rules.attachments import Attachment, Derivatives, Transpose
from ferrule._rules.parameters import declaration_of
from ferrule._signature.model import Expression, Form, Generic, Kind, Role, TypeParam, python_name

_XLA_STATUSES = ("UNKNOWN: ", "INTERNAL: ", "INVALID_ARGUMENT: ", "RESOURCE_EXHAUSTED: ")
_NO_KEYWORDS = Keywords({}, ())
_FORMS_FOR_RULES = (Form.PLAIN, Form.KEY)

# The types that have been seen to need no conversion as an argument. A set lookup is many times
# quicker than `isinstance` on JAX's abstract classes.
_array_types: set[type] = {bool, float, complex}


class Op:
    """One op, called as its declaration says. See `help(op)` and `inspect.signature(op)`."""

    __module__ = "ferrule"

    def __init__(self, definition: Definition) -> None:
        signature = definition.signature
        self.__name__ = self.__qualname__ = python_name(signature.name)
        self.__doc__ = interface.docstring(signature)
        self.__signature__ = interface.python_signature(signature, definition.decode_static)
        self._definition = definition
        self._positional = tuple(dict.fromkeys(p.root for p in signature.arguments))
        self._omissible = {p.root for p in signature.arguments if p.optional}
        self._has_trees = any(p.optional or p.root != p.name for p in signature.arguments)
        # Any type parameter can be chosen. The signature shows those that no argument gives.
        defaults = dict.fromkeys(signature.types) | interface.keyword_defaults(signature)
        self._names = {python_name(name): name for name in (*self._positional, *defaults)}
        self._required = {name for name, value in defaults.items() if value is interface.REQUIRED}
        self._optional = {name for name, value in defaults.items() if value is None}
        self._arrays = {p.name: p for p in signature.arrays if p.role is not Role.SCRATCH}
        self._wide = [p for p in signature.arguments if p.is_wide()]
        self._rules: tuple[Attachment, ...] = ()
        self._without_rules: Op | None = None
        self._run = _compile(definition, self._rules)

    def __repr__(self) -> str:
        return f"<ferrule op {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._without_rules:
            return Op._with_rules, (self._without_rules, *self._rules)
        return Op, (self._definition,)

    def with_derivatives(
        self, *, jvp: Callable[..., Any] | None = None, vjp: Callable[..., Any] | None = None
    ) -> "Op":
        """This op, differentiated by rules. Each is an op, or a JAX function of one batch member.

        A rule also gets those static values and dims of the call that it has keywords for. Where
        one rule is missing, JAX transposes the other if it can.

        Args:
          jvp: From the arguments and then their tangents to the tangents of the results.
          vjp: From the arguments and then the results' cotangents to those of the arguments.
        """
        return self._with_rules(Derivatives(jvp, vjp))

    def with_transpose(
        self, transpose: Callable[..., Any], *, linear: str | Sequence[str] | None = None
    ) -> "Op":
        """This op, declared to be linear, which gives it derivatives of every order.

        Args:
          transpose: An op, or a JAX function of one batch member. From the results' cotangents and
            then the other arguments to the cotangents of the linear arguments. For complex
            numbers it is the plain transpose, as in JAX, with no conjugation.
          linear: The arguments in which the op is linear, where `transpose` does not show them.
        """
        names = (linear,) if isinstance(linear, str) else linear
        return self._with_rules(Transpose(transpose, None if names is None else tuple(names)))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Whether and how a call with these arguments is vectorised on the CPU, and if not, why.

        Only shapes and types count, so `jax.ShapeDtypeStruct` may stand for an array. Print the
        result, or test its `vectorised` and `lanes`.
        """
        return explain(self._without_rules or self, args, kwargs)

    def _with_rules(self, *rules: Attachment) -> "Op":
        for param in self._definition.signature.arrays:
            if param.optional or param.root != param.name or param.form not in _FORMS_FOR_RULES:
                raise TypeError(
                    f"{self.__name__}: a rule is matched with plain arrays by position, and "
                    f"{param.root} is none; wrap the op with jax.custom_jvp or jax.custom_vjp"
                )
        for rule in rules:
            attachments.check(rule, self._definition.signature)
        op = Op(self._definition)
        op.__doc__ = self.__doc__
        op._rules, op._without_rules = self._rules + rules, self._without_rules or self
        op._run = _compile(self._definition, op._rules)
        return op

    def __get__(self, owner: Any, kind: Any = None) -> "Op":
        # Makes `inspect` and `help` treat this as a routine. It binds nothing.
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(self._positional):
            raise self._misuse(
                f"takes {len(self._positional)} positional arguments, got {len(args)}"
            )
        arrays = dict(zip(self._positional, args, strict=False))
        keywords = self._sort_keywords(kwargs, arrays) if kwargs or self._required else _NO_KEYWORDS
        if len(args) < len(self._positional):
            for name in self._positional:
                if name not in arrays and name not in self._omissible:
                    raise self._misuse(f"missing the argument {python_name(name)}")
        if self._has_trees:
            arrays = trees.flatten(self._definition.signature, arrays)
        for array in arrays.values():
            if type(array) not in _array_types:
                arrays = self._convert(arrays, keywords.values)
                break
        for param in self._wide:
            promotion.check_rounding(self.__name__, param, arrays.get(param.name))
        try:
            return self._run(keywords, arrays)
        except ValueError as error:
            # Once JAX has cached a call, it raises this for a failure that it learns of at once.
            if str(error).startswith(_XLA_STATUSES):
                raise jax.errors.JaxRuntimeError(str(error)) from None
            raise

    def _misuse(self, problem: str) -> TypeError:
        return TypeError(
            f"{self.__name__}: {problem}; call it as {self.__name__}{self.__signature__}"
        )

    def _sort_keywords(self, kwargs: Mapping[str, Any], arrays: dict[str, Any]) -> Keywords:
        """Moves arrays into `arrays`, and returns the rest."""
        checked = {}
        for spelled, value in kwargs.items():
            name = self._names.get(spelled)
            if name is None:
                close = difflib.get_close_matches(spelled, self._names, n=1)
                hint = f" (did you mean {close[0]}?)" if close else ""
                raise self._misuse(f"got an unexpected keyword {spelled}{hint}")
            if name in arrays:
                raise self._misuse(f"got {spelled} twice, by position and by keyword")
            if value is None and name in self._optional:
                continue
            if name in self._arrays or name in self._positional:
                arrays[name] = value
            elif not isinstance(value, Expression):  # That is the default, handed back.
                checked[name] = self._check_keyword(name, value)
        for name in self._required:
            if name not in checked:
                raise self._misuse(f"missing the keyword {python_name(name)}")
        return Keywords(checked, tuple((name, _exact(checked[name])) for name in sorted(checked)))

    def _check_keyword(self, name: str, value: Any) -> Any:
        signature = self._definition.signature
        for param in (*signature.statics, *signature.template):
            if param.name != name:
                continue
            if isinstance(param, TypeParam):
                return values.type_value(signature.name, name, value)
            if param.choices:
                return values.choice_value(signature.name, name, param.choices, value)
            if param in signature.objects:
                return objects.ticket_of(signature.name, name, value)
            if isinstance(param.element, Generic):  # Checked once the type is known.
                return values.number_value(signature.name, name, value)
            encoded = self._definition.encode_static(name, value)
            return encoded or values.static_value(signature.name, name, param.element, value)
        return values.size_value(signature.name, name, value)

    def _convert(self, passed: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        op = self._definition.signature.name
        arrays = {name: _as_array(op, name, value) for name, value in passed.items()}
        integers = {name: value for name, value in arrays.items() if type(value) is int}
        # Promotion goes by kind alone, and JAX refuses to look at a large integer.
        weak = arrays | dict.fromkeys(integers, 0)
        for name, value in integers.items():
            param = self._arrays[name]
            chosen = {
                t: instantiation.type_argument(self._definition, TypeParam(t), weak, keywords, {})
                for t in filter(param.names, self._definition.signature.types)
            }
            dtype = concrete(param.element, chosen)
            try:
                arrays[name] = promotion.python_integer(op, param, dtype, value)
            except ValueError:
                # It may fit the float that the type becomes, which takes longer to find out.
                arguments = instantiation.promoted_arguments(self._definition, weak, keywords)
                if concrete(param.element, arguments) == dtype:
                    raise
                arrays[name] = float(value)
        return arrays


declaration_of.register(Op, lambda op: op._definition.signature)  # noqa: SLF001


def _exact(value: Any) -> Any:
    """Tells apart what compares equal: 1, 1.0 and True; 0.0 and -0.0. A NaN equals itself."""
    return struct.pack("d", value) if type(value) is float else (type(value), value)


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    """JAX has no long doubles and no records."""
    is_long = dtype.type in (np.longdouble, np.clongdouble)
    return dtype.kind not in "OSUMmT" and not is_long and not dtype.names


def _as_array(op: str, name: str, value: Any) -> Any:
    if type(value) in _array_types or type(value) is int:
        return value
    if isinstance(value, jax.core.Tracer) and not hasattr(value.aval, "inner_aval"):
        return value
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        _array_types.add(type(value))
        return value
    if isinstance(value, np.ndarray | np.generic) and _is_numeric(value.dtype):
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{op}: {python_name(name)} is a masked array; pass {name}.filled(...)")
        array = value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))
        promotion.check_narrowing(op, name, array)
        return array
    if hasattr(value, "__jax_array__"):
        return value.__jax_array__()
    kinds: tuple[Any, ...] = (int, float, complex)
    for kind in kinds:  # Subclasses, such as an IntEnum.
        if isinstance(value, kind):
            return kind(value)
    got = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise TypeError(
        f"{op}: {python_name(name)} must be an array or a number, got {got}; "
        "convert it with jnp.asarray"
    )


def _compile(definition: Definition, rules: Sequence[Attachment]) -> objects.Run:
    """The op under `jit`, whose cache lets a repeated call skip all checks of types and shapes."""
    run = objects.taking(definition.signature, functools.partial(_jitted, definition, rules))
    return objects.making(definition, run) if definition.signature.makes else run


def _jitted(definition: Definition, rules: Sequence[Attachment]) -> objects.Run:
    signature = definition.signature

    def run(keywords: Keywords, arrays: Mapping[str, Any]) -> Any:
        # Under `disable_jit` these are still Python scalars and NumPy arrays.
        arrays = {name: jax.numpy.asarray(array) for name, array in arrays.items()}
        results = application.apply(definition, arrays, keywords.values, rules)
        return trees.results(signature.name, results)

    run.__name__ = run.__qualname__ = signature.name
    jitted = jax.jit(run, static_argnums=0, inline=True)
    return waiting_when_eager(jitted) if signature.kind is Kind.EFFECT else jitted
