// Failing a call from inside an op.

#pragma once

#include "ferrule/config.h"
#include "ferrule/cpu/failure.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/markers.h"
#elif defined(__CUDACC__)
#include "ferrule/cuda/failure.h"
#include "ferrule/cuda/traps.h"
#endif

namespace ferrule {

/// Fails the call with `message` unless `condition` holds. Nothing after a failed `require` runs
/// in this invocation, whether it stands in the op, a helper or a lambda.
FERRULE_FORCE_INLINE void require(bool condition, const char* message,
                                  const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE()) {
  if (condition) return;
#if defined(FERRULE_READING)
  detail::reading::fail(message, file, line);
#else
  FERRULE_ON_DEVICE_ELSE(detail::cuda::fail("%s (a require failed at %s:%d)", message, file, line),
                         detail::cpu::fail_requirement(message, file, line));
#endif
}

}  // namespace ferrule
