// A fixed stock of distinct XLA handlers. A call frame does not hold the name of its target, and
// `jax.ffi.ffi_call` adds no attribute of ours, so a target is known only by its handler's address.

#ifndef FERRULE_SRC_CALLBACK_SLOTS_H_
#define FERRULE_SRC_CALLBACK_SLOTS_H_

#include "xla/ffi/api/c_api.h"

namespace ferrule::callback {

inline constexpr int kSlots = 2048;

/// The handler that calls `handle(frame, slot)`.
XLA_FFI_Handler* slot_handler(int slot);

XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame, int slot) noexcept;

}  // namespace ferrule::callback

#endif  // FERRULE_SRC_CALLBACK_SLOTS_H_
