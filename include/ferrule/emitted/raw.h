// Memory that is reached by address.

#pragma once

#include "ferrule/cuda/standard_library.h"
#include "ferrule/emitted/numbers.h"

namespace ferrule::detail::emitted {

template <class T>
FERRULE_FORCE_INLINE T load_raw(u64 address) {
  T value;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

template <class T>
FERRULE_FORCE_INLINE void store_raw(u64 address, T value) {
  __builtin_memcpy(reinterpret_cast<void*>(address), &value, sizeof value);
}

}  // namespace ferrule::detail::emitted
