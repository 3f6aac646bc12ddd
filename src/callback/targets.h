// The handler of `register_callback`: calls `function(inputs, outputs, attrs, ctx)`.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "callback/invocation.h"
#include "xla/frame.h"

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

/// The values are copies, which a callback may keep.
inline nb::object decode(const XLA_FFI_Attrs& attrs) {
  nb::dict values;
  for (std::int64_t i = 0; i < attrs.size; ++i) {
    values[decode(*attrs.names[i])] =
        xla::visit_attribute(attrs, i, [](const auto& value) { return decode(value); });
  }
  return values;
}

/// A named FFI target on one platform. XLA never forgets one, so it is never destroyed.
struct Target {
  const std::string name;
  const bool cuda;
  const XLA_FFI_Handler_Traits traits;
  const nb::list cell;  // Holds the function, which Python may replace.

  void execute(const XLA_FFI_CallFrame& frame) const {
    Place place{cuda, xla::device_ordinal(frame), cuda ? xla::stream(frame) : nullptr};
    InPython in_python;
    try {
      if (cuda) require_results_apart(frame);
      WithoutJax without_jax;
      clear_results(frame, place);
      Invocation invocation(place);
      nb::object inputs = lend(invocation, "inputs", xla::operands(frame), false);
      nb::object outputs = lend(invocation, "outputs", xla::results(frame), true);
      nb::object args = nb::make_tuple(inputs, outputs, decode(frame.attrs), invocation.context());
      inputs.reset();
      outputs.reset();
      // A reference of the call's own: the name may be registered again while it runs.
      invocation.run(nb::object(cell[0]), std::move(args));
    } catch (const std::exception& error) {
      throw std::runtime_error(name + ": " + error.what());
    }
  }

  /// A result that is aliased to an operand starts as that operand, and any other at zero.
  static void clear_results(const XLA_FFI_CallFrame& frame, const Place& place) {
    for (const XLA_FFI_Buffer* result : xla::results(frame)) {
      const std::int64_t bytes = xla::bytes_of(*result);
      const auto is_alias = [&](const XLA_FFI_Buffer* operand) {
        return operand->data == result->data && xla::bytes_of(*operand) > 0;
      };
      if (bytes == 0 || std::ranges::any_of(xla::operands(frame), is_alias)) continue;
      if (place.cuda) {
        helpers->fill_on_cuda(as_number(result->data), 0, bytes, as_number(place.stream));
      } else {
        std::memset(result->data, 0, bytes);
      }
    }
  }

  /// XLA:GPU may hand a call parts of one array. The very same bytes are taken to be an alias.
  static void require_results_apart(const XLA_FFI_CallFrame& frame) {
    const auto results = xla::results(frame), operands = xla::operands(frame);
    for (std::size_t out = 0; out < results.size(); ++out) {
      const void* const to = results[out]->data;
      const std::int64_t written = xla::bytes_of(*results[out]);
      for (std::size_t in = 0; in < operands.size(); ++in) {
        const void* const from = operands[in]->data;
        const std::int64_t read = xla::bytes_of(*operands[in]);
        if (!xla::overlap(to, written, from, read) || (to == from && written == read)) continue;
        throw std::runtime_error(
            "XLA gave outputs[" + std::to_string(out) + "] memory that overlaps inputs[" +
            std::to_string(in) +
            "]; call the target with jax.ffi.ffi_call, or put stablehlo.optimization_barrier on "
            "the call's operands and results");
      }
    }
  }

  static nb::object lend(Invocation& invocation, std::string_view name,
                         std::span<XLA_FFI_Buffer* const> buffers, bool writable) {
    nb::list views;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const XLA_FFI_Buffer& buffer = *buffers[i];
      views.append(buffer.dtype == XLA_FFI_DataType_TOKEN
                       ? nb::handle(Py_None)
                       : invocation.lend(name, i, buffer.data, numpy_dtype(buffer.dtype),
                                         xla::shape(buffer), writable));
    }
    return views;
  }
};

}  // namespace ferrule::callback
