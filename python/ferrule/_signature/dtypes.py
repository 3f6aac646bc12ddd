"""The element types that ops accept, by their NumPy names."""

import re

CXX_TYPES: dict[str, str] = {
    "bool": "bool",
    "int8": "std::int8_t",
    "int16": "std::int16_t",
    "int32": "std::int32_t",
    "int64": "std::int64_t",
    "uint8": "std::uint8_t",
    "uint16": "std::uint16_t",
    "uint32": "std::uint32_t",
    "uint64": "std::uint64_t",
    "float16": "ferrule::half",
    "bfloat16": "ferrule::bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "ferrule::Complex<float>",
    "complex128": "ferrule::Complex<double>",
}

SHORT_FLOATS = ("float16", "bfloat16")
FLOATS = (*SHORT_FLOATS, "float32", "float64")

COMPLEX_OF = {"float32": "complex64", "float64": "complex128"}
PART_OF = {whole: part for part, whole in COMPLEX_OF.items()}

# The type of a static `std::string_view`. No array has it.
STRING = "str"

# The float that each integer type becomes, as in `jnp.sin`.
FLOAT_OF = {
    name: "float64" if "64" in name else "float32"
    for name in CXX_TYPES
    if name == "bool" or "int" in name
}


def spelled(element: str) -> str:
    """As C++ that means the same in any namespace."""
    name = "std::string_view" if element == STRING else CXX_TYPES[element]
    return f"::{name}" if "::" in name else name


def shown(cxx_type: str) -> str:
    """For a message."""
    return re.sub(r"\$|(?<![\w>])::", "", cxx_type)
