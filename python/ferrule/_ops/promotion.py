"""Finds an op's type arguments from its arrays, and converts each array to its parameter."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrule._ops.values import check_range
from ferrule._programs.instance import dtype_of
from ferrule._signature import dtypes
from ferrule._signature.model import ArrayParam, Generic, Role, Signature, python_name

# A value converts only to a later kind. The last stands for keys and other special types.
_KINDS = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
_BOOL, _INTEGER = 0, 1


def promote(signature: Signature, name: str, arrays: Mapping[str, Any]) -> str | None:
    """The type parameter `name`, or None if no array that was passed names it."""
    naming = [p.name for p in signature.arrays if p.names(name) and p.name in arrays]
    if not naming:
        return None
    try:
        dtype = str(jnp.result_type(*(arrays[array] for array in naming)))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{signature.name}: {', '.join(naming)} do not promote to one {name}: {error}"
        ) from None
    if dtype not in dtypes.CXX_TYPES:
        raise TypeError(
            f"{signature.name}: {', '.join(naming)} would make {name} {dtype}; "
            f"convert to one of {', '.join(dtypes.CXX_TYPES)}"
        )
    if not is_part_of_complex(signature, name):
        return dtype
    # What promotion with complex64 gives, which JAX's strict mode would refuse to compute.
    return "float64" if dtype in ("float64", "complex128") else "float32"


def inferred(signature: Signature, arrays: Collection[str], keywords: Collection[str]) -> list[str]:
    """The type parameters that follow from the arrays that were passed, and that nobody chose."""
    elements = [p.element for p in signature.arrays if p.name in arrays]
    names: list[str] = []
    for param in signature.template:
        follows = Generic(param.name) in elements or param.default in [*map(Generic, names)]
        if follows and param.name not in keywords:
            names.append(param.name)
    return names


def is_part_of_complex(signature: Signature, name: str) -> bool:
    return any(p.element == Generic(name, complex=True) for p in signature.arrays)


def _kind(dtype: Any) -> int:
    return next((i for i, kind in enumerate(_KINDS) if jnp.issubdtype(dtype, kind)), len(_KINDS))


def _widens(source: Any, target: Any) -> bool:
    """Whether every value of `source` is one of `target`."""
    kinds = _kind(source), _kind(target)
    if kinds[0] == _BOOL or kinds[0] > kinds[1]:
        return kinds[0] == _BOOL
    if kinds[1] == _INTEGER:
        return bool(np.can_cast(source, target))
    wide = jnp.finfo(target)
    if kinds[0] == _INTEGER:
        return bool(jnp.iinfo(source).max <= 2 ** (wide.nmant + 1))
    narrow = jnp.finfo(source)
    return bool(narrow.nmant <= wide.nmant and narrow.nexp <= wide.nexp)


def convert(op: str, declared: ArrayParam, param: ArrayParam, array: jax.Array) -> jax.Array:
    """`array` with the type of `param`, which is `declared` in an instance."""
    aval, target = jax.typeof(array), jnp.dtype(dtype_of(param))
    if aval.dtype != target:
        promoted = isinstance(declared.element, Generic) or aval.weak_type
        if not (_kind(aval.dtype) <= _kind(target) if promoted else _widens(aval.dtype, target)):
            got = f"a weakly typed {aval.dtype}" if aval.weak_type else aval.dtype
            raise TypeError(
                f"{op}: {python_name(param.name)} must be {target}, got {got}, which does not "
                f"convert without loss; if that is meant, pass jnp.asarray(..., jnp.{target})"
            )
    # With x64 off, lowering widens the argument from here. An integer stays, and so stays exact.
    narrow = jax.dtypes.canonicalize_dtype(target)
    if aval.dtype == narrow or (narrow != target and _kind(aval.dtype) <= _INTEGER):
        return array
    return jax.lax.convert_element_type(array, narrow)


def key_words(op: str, name: str, key: jax.Array) -> jax.Array:
    is_typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    words = jax.random.key_data(key) if is_typed else key
    if words.dtype != jnp.uint32 or words.shape[-1:] != (2,):
        raise TypeError(
            f"{op}: {python_name(name)} must be a key of 64 bits, as jax.random.key(0) gives by "
            f"default, got {jax.typeof(key).str_short()}"
        )
    return words


def check_chosen(signature: Signature, name: str, dtype: str, arrays: Mapping[str, Any]) -> None:
    """An integer type that the caller chose for the parameter `name` must hold each array."""
    for param in signature.arrays:
        if param.element != Generic(name) or param.name not in arrays:
            continue
        aval = jax.typeof(arrays[param.name])
        if dtype in dtypes.FLOAT_OF and not aval.weak_type and not _widens(aval.dtype, dtype):
            raise TypeError(
                f"{signature.name}: {python_name(param.name)} is {aval.dtype}, which does not "
                f"convert to {name}={dtype} without loss; if that is meant, convert it first"
            )


def check_results(signature: Signature) -> None:
    for result in signature.results:
        dtype = dtype_of(result)
        if result.role is Role.SUM and dtype == "bool":
            raise TypeError(
                f"{signature.name}: {result.name} would be a Sum of bool, which cannot be added "
                "to; to count, convert the arguments to an integer type"
            )
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(
                f"{signature.name}: {result.name} is {dtype}, but JAX has 64-bit types off; run "
                'jax.config.update("jax_enable_x64", True), or use a 32-bit type'
            )


def python_integer(op: str, param: ArrayParam, dtype: str, value: int) -> Any:
    """A Python integer as an argument of type `dtype`. JAX alone would wrap it, or refuse it."""
    if "int" not in dtype:
        check_range(op, param.name, "float64", value)
        return float(value) if dtype != "bool" and abs(value) >= 2**31 else value
    dtype = str(jax.dtypes.canonicalize_dtype(dtype))
    check_range(op, param.name, dtype, value)
    return np.asarray(value, dtype)


def check_rounding(op: str, param: ArrayParam, value: Any) -> None:
    """With x64 off, JAX rounds a host value to 32 bits on its way to a parameter that has 64."""
    if not isinstance(value, float | complex | np.ndarray | np.generic):
        return
    array = np.asarray(value)
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if array.dtype.kind not in "fc" or narrow == array.dtype:
        return
    with np.errstate(over="ignore"):
        exact = np.array_equal(array.astype(narrow), array, equal_nan=True)
    if not exact:
        warnings.warn(
            f"{op}: {python_name(param.name)} is {param.element}, but JAX has 64-bit types off and "
            f'rounds it to {narrow} first; run jax.config.update("jax_enable_x64", True)',
            stacklevel=3,
        )


def check_narrowing(op: str, name: str, array: Any) -> None:
    """With x64 off, JAX takes NumPy's 64-bit integers by dropping their high bits."""
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if array.dtype.kind not in "iu" or narrow == array.dtype or array.size == 0:
        return
    for value in (int(array.min()), int(array.max())):
        if not np.iinfo(narrow).min <= value <= np.iinfo(narrow).max:
            raise ValueError(
                f"{op}: {python_name(name)} holds {value}, but JAX has 64-bit types off and would "
                f'wrap it to {narrow}; run jax.config.update("jax_enable_x64", True)'
            )
