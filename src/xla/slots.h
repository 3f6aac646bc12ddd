// A fixed stock of distinct XLA handlers. A call frame does not hold the name of its target, and
// `jax.ffi.ffi_call` adds no attribute of ours, so a target is known only by its handler's address.

#pragma once

#include <array>
#include <utility>

#include "xla/ffi/api/c_api.h"

namespace ferrule::xla {

template <auto Handle, int Slot>
XLA_FFI_Error* handler_of_slot(XLA_FFI_CallFrame* frame) {
  return Handle(frame, Slot);
}

/// Element `slot` calls `Handle(frame, slot)`, which should be `noinline`.
template <auto Handle, int Count>
inline constexpr auto kSlotHandlers = []<int... Slots>(std::integer_sequence<int, Slots...>) {
  return std::array<XLA_FFI_Handler*, Count>{handler_of_slot<Handle, Slots>...};
}
(std::make_integer_sequence<int, Count>());

}  // namespace ferrule::xla
