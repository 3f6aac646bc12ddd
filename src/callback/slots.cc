// Stamps out the handlers of slots.h.

#include "callback/slots.h"

#include <utility>

namespace ferrule::callback {
namespace {

template <int Slot>
XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  return handle(frame, Slot);
}

template <int... Slots>
XLA_FFI_Handler* pick(int slot, std::integer_sequence<int, Slots...>) {
  static constexpr XLA_FFI_Handler* kHandlers[] = {handler<Slots>...};
  return kHandlers[slot];
}

}  // namespace

XLA_FFI_Handler* slot_handler(int slot) {
  return pick(slot, std::make_integer_sequence<int, kSlots>());
}

}  // namespace ferrule::callback
