// Memory that is reached by address.

#pragma once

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

FERRULE_FORCE_INLINE void fill_bytes(u64 to, u8 byte, u64 count) {
  __builtin_memset(reinterpret_cast<void*>(to), byte, count);
}

FERRULE_FORCE_INLINE void move_bytes(u64 to, u64 from, u64 count) {
#if defined(__CUDACC__)  // It has no `memmove`.
  for (u64 step = 0; step < count; ++step) {
    const u64 i = to < from ? step : count - 1 - step;
    store_raw(to + i, load_raw<u8>(from + i));
  }
#else
  __builtin_memmove(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), count);
#endif
}

}  // namespace ferrule::detail::emitted
