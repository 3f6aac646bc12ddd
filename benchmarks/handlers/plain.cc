// A handler as one first writes it.

#include "common.h"

static ffi::Error add(Floats a, Floats b, FloatsOut sum) {
  for (int64_t i = 0, n = size(a); i < n; ++i) {
    sum->typed_data()[i] = a.typed_data()[i] + b.typed_data()[i];
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainAdd, add);
