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

namespace ferrule::detail::cuda {

__device__ __noinline__ inline void report_assertion(const char* condition, const char* file,
                                                     int line) {
  Report report;
  if (!report.is_first()) return;
  report.text("assert(").text(condition).text(") failed at ").text(file).text(":").number(line);
  report.send();
}

__device__ __noinline__ inline void report_trap(const char* file, int line) {
  Report report;
  if (report.is_first()) report.text("the code traps at ").text(file).text(":").number(line).send();
}

[[noreturn]] inline void fail_on_host(const char* condition, const char* file, int line) {
  cpu::Failure failure;
  __builtin_snprintf(failure.text, sizeof failure.text, "assert(%s) failed at %s:%d", condition,
                     file, line);
  throw failure;
}

}  // namespace ferrule::detail::cuda

// These names are global, as code may write `::__trap()`.

[[noreturn]] FERRULE_FORCE_INLINE void ferrule_assert_fail(const char* condition, const char* file,
                                                           int line, const char* /*function*/) {
  namespace cuda = ferrule::detail::cuda;
  FERRULE_ON_DEVICE_ELSE((cuda::report_assertion(condition, file, line), cuda::exit_thread()),
                         cuda::fail_on_host(condition, file, line));
  __builtin_unreachable();
}

[[noreturn]] __device__ __forceinline__ void ferrule_trap(const char* file = __builtin_FILE(),
                                                          int line = __builtin_LINE()) {
  ferrule::detail::cuda::report_trap(file, line);
  ferrule::detail::cuda::exit_thread();
}

#define __assert_fail ferrule_assert_fail
#define __trap ferrule_trap
