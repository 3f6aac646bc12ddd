// The Python objects that calls rely on. All are used with the GIL held, and live for ever.

#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "xla/dtypes.h"

namespace ferrule::callback {

namespace nb = nanobind;

/// One of JAX's thread-local settings, and a value for it.
struct Setting {
  nb::object swap_local, set_local, value;
};

/// Given by python/ferrule/_callbacks/native.py.
struct Helpers {
  nb::object context, cuda_array, call_on_cuda, fill_on_cuda, describe, find_views;
  std::array<Setting, 3> without_jax;
  std::array<nb::object, 64> dtypes;
};

inline Helpers* helpers = nullptr;

/// Takes over a new reference from Python's C API, or throws the error that a null stands for.
inline nb::object own(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

inline std::uintptr_t as_number(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

inline nb::handle numpy_dtype(XLA_FFI_DataType code) {
  const xla::Dtype* known = xla::find_dtype(code);
  if (!known || known->bytes == 0) {
    throw std::invalid_argument("XLA's element type " + std::to_string(code) +
                                " is narrower than a byte, so NumPy cannot view it; convert the "
                                "array to a wider type");
  }
  nb::object& dtype = helpers->dtypes.at(code);
  if (!dtype.is_valid()) {
    dtype = nb::module_::import_("numpy").attr("dtype")(
        nb::str(known->name.data(), known->name.size()));
  }
  return dtype;
}

inline nb::object as_tuple(std::span<const std::int64_t> shape) {
  return own(PyArray_IntTupleFromIntp(static_cast<int>(shape.size()), shape.data()));
}

inline PyArray_Descr* descriptor(nb::handle dtype) {
  return reinterpret_cast<PyArray_Descr*>(dtype.ptr());
}

inline PyArrayObject* as_array(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

/// A row-major NumPy array over memory that it does not own.
inline nb::object numpy_view(void* data, nb::handle dtype, int rank, const std::int64_t* shape,
                             bool writable) {
  // Given null, as an empty buffer may have, NumPy would allocate and read the flags differently.
  alignas(16) static char nothing[16];
  return own(PyArray_NewFromDescr(&PyArray_Type, descriptor(dtype.inc_ref()), rank, shape, nullptr,
                                  data ? data : nothing,
                                  writable ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO, nullptr));
}

}  // namespace ferrule::callback
