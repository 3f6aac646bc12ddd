// C's `printf` would take a 16-bit float for a struct, and print something else.

#pragma once

#include "ferrule/scalar/traits.h"

template <class... A>
requires(ferrule::detail::Narrow<A> || ...) FERRULE_FORCE_INLINE
    int printf(const char* format, A... values) {
#if defined(__NVCC__)
  return printf(format, static_cast<ferrule::detail::Compute<A>>(values)...);
#else
  return __builtin_printf(format, static_cast<ferrule::detail::Compute<A>>(values)...);
#endif
}

namespace std {  // NOLINT(cert-dcl58-cpp)
using ::printf;
}
