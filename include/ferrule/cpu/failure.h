// How host code leaves a failed invocation and tells the runtime why.

#ifndef FERRULE_CPU_FAILURE_H_
#define FERRULE_CPU_FAILURE_H_

#include <csetjmp>
#include <cstdint>
#include <exception>

#include "ferrule/abi.h"

namespace ferrule::detail::cpu {

class Failure : public std::exception {
 public:
  const char* what() const noexcept override { return text; }

  char text[1024];
};

/// The way out of the kernel that this thread is running, if any. Kernels leave by `longjmp`, as
/// an exception would end the process in a `noexcept` helper. Other host code owns resources, and
/// leaves by an exception.
struct KernelExit {
  const FerruleCall* call;
  std::jmp_buf target;
};

inline thread_local KernelExit* kernel_exit = nullptr;

[[noreturn]] inline void fail(const Failure& failure) {
  if (!kernel_exit) throw failure;
  kernel_exit->call->fail(kernel_exit->call, failure.text);
  std::longjmp(kernel_exit->target, 1);
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_requirement(const char* message,
                                                                    const char* file, int line) {
  Failure failure;
  __builtin_snprintf(failure.text, sizeof failure.text, "%s (a require failed at %s:%d)", message,
                     file, line);
  fail(failure);
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_index(const char* name, int axis,
                                                              std::int64_t index,
                                                              std::int64_t extent) {
  Failure failure;
  __builtin_snprintf(failure.text, sizeof failure.text,
                     "index %lld is out of range for axis %d of %s, which has length %lld",
                     static_cast<long long>(index), axis, name, static_cast<long long>(extent));
  fail(failure);
}

/// Runs host code, and reports an exception that leaves it as the call's failure.
template <class Body>
void report_exceptions(const FerruleCall& call, const Body& body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    call.fail(&call, error.what());
  } catch (...) {
    call.fail(&call, "the code threw an exception that is not a std::exception");
  }
}

/// Runs a kernel's loop, up to its first failure.
template <class Body>
void run_until_failure(const FerruleCall& call, Body body) noexcept {
  KernelExit exit;
  exit.call = &call;
  kernel_exit = &exit;
  if (setjmp(exit.target) == 0) report_exceptions(call, body);
  kernel_exit = nullptr;
}

}  // namespace ferrule::detail::cpu

#endif  // FERRULE_CPU_FAILURE_H_
