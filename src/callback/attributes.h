// The attributes of a call frame as Python values. They are copies, which a callback may keep.

#pragma once

#include "callback/helpers.h"

namespace ferrule::callback {

/// XLA does not tell text from bytes, so what is valid UTF-8 is text.
inline nb::object decode(const XLA_FFI_ByteSpan& span) {
  if (PyObject* text = PyUnicode_DecodeUTF8(span.ptr, span.len, nullptr)) return nb::steal(text);
  PyErr_Clear();
  return nb::bytes(span.ptr, span.len);
}

inline nb::object decode(const XLA_FFI_Scalar& scalar) {
  return own(PyArray_Scalar(scalar.value, descriptor(numpy_dtype(scalar.dtype)), nullptr));
}

inline nb::object decode(const XLA_FFI_Array& array) {
  auto size = static_cast<std::int64_t>(array.size);
  nb::object view = numpy_view(array.data, numpy_dtype(array.dtype), 1, &size, false);
  return own(PyArray_NewCopy(as_array(view), NPY_CORDER));
}

inline nb::object decode(const XLA_FFI_Attrs& attrs) {
  nb::dict values;
  for (std::int64_t i = 0; i < attrs.size; ++i) {
    nb::object name = decode(*attrs.names[i]);
    const void* value = attrs.attrs[i];
    switch (attrs.types[i]) {
      case XLA_FFI_AttrType_STRING:
        values[name] = decode(*static_cast<const XLA_FFI_ByteSpan*>(value));
        break;
      case XLA_FFI_AttrType_SCALAR:
        values[name] = decode(*static_cast<const XLA_FFI_Scalar*>(value));
        break;
      case XLA_FFI_AttrType_ARRAY:
        values[name] = decode(*static_cast<const XLA_FFI_Array*>(value));
        break;
      case XLA_FFI_AttrType_DICTIONARY:
        values[name] = decode(*static_cast<const XLA_FFI_Attrs*>(value));
        break;
      default:
        throw std::invalid_argument(std::string("the attribute '") + nb::str(name).c_str() +
                                    "' is not a scalar, a string, an array or a dict");
    }
  }
  return values;
}

}  // namespace ferrule::callback
