// Has `assert` and `__trap` fail the call, where they would end the CUDA context or the process.

#pragma once

// The C library must declare its function before that name is taken, whatever NDEBUG says.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#include <assert.h>
#pragma pop_macro("NDEBUG")
#include <assert.h>

#include "ferrule/config.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cuda/failure.h"

// These names are global, as code may write `::__trap()`.

[[noreturn]] FERRULE_FORCE_INLINE void ferrule_assert_fail(const char* condition, const char* file,
                                                           int line, const char* /*function*/) {
  namespace detail = ferrule::detail;
  const char* const format = "assert(%s) failed at %s:%d";
  FERRULE_ON_DEVICE_ELSE(detail::cuda::fail(format, condition, file, line),
                         throw detail::cpu::Failure().add(format, condition, file, line));
  __builtin_unreachable();
}

[[noreturn]] __device__ __forceinline__ void ferrule_trap(const char* file = __builtin_FILE(),
                                                          int line = __builtin_LINE()) {
  ferrule::detail::cuda::fail("the code traps at %s:%d", file, line);
}

#if defined(FERRULE_FAILS)  // See prelude.h.
FERRULE_FAILS ferrule_throw(const char* what) {
  ferrule::detail::cuda::fail("the code throws std::%s", what);
}
#endif

#define __assert_fail ferrule_assert_fail
#define __trap ferrule_trap
