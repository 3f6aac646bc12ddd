// The platform's own maths, overloaded on the float type: CUDA's under nvcc, else the C library's.

#pragma once

#include "ferrule/math/names.h"
#include "ferrule/scalar/traits.h"

namespace ferrule::detail::libm {

#if defined(__NVCC__)
#define FERRULE_LIBM_NAME(name) ::name
#else
#define FERRULE_LIBM_NAME(name) __builtin_##name
#endif

#define FERRULE_DEFINE(name)                                    \
  template <class F, class... Rest>                             \
  FERRULE_FORCE_INLINE constexpr auto name(F x, Rest... rest) { \
    if constexpr (std::is_same_v<F, float>) {                   \
      return FERRULE_LIBM_NAME(name##f)(x, rest...);            \
    } else if constexpr (std::is_same_v<F, double>) {           \
      return FERRULE_LIBM_NAME(name)(x, rest...);               \
    } else {                                                    \
      return FERRULE_LIBM_NAME(name##l)(x, rest...);            \
    }                                                           \
  }
FERRULE_EACH_UNARY(FERRULE_DEFINE)
FERRULE_EACH_BINARY(FERRULE_DEFINE)
FERRULE_DEFINE(fma)
FERRULE_DEFINE(ldexp)
FERRULE_DEFINE(frexp)
#undef FERRULE_DEFINE
#undef FERRULE_LIBM_NAME

}  // namespace ferrule::detail::libm
