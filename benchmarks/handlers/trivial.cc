// The least that a handler can be: the yardstick for build times.

#include "xla/ffi/api/ffi.h"

static xla::ffi::Error nothing() { return xla::ffi::Error::Success(); }
XLA_FFI_DEFINE_HANDLER_SYMBOL(Nothing, nothing, xla::ffi::Ffi::Bind());
