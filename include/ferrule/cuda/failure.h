// How device code leaves a failed invocation and notes why.
//
// A trap would end the CUDA context. The thread instead leaves a message for device.h, and exits.
// Barriers and shuffles do not wait for threads that have exited, so nothing hangs.

#pragma once

#include <cstdint>

#include "ferrule/abi.h"
#include "ferrule/cpu/failure.h"

namespace ferrule::detail::cuda {

/// The first failure of this library's kernels on one device. Its states are a mailbox's.
struct Record {
  unsigned state;
  bool is_read;  // Whether Ferrule launches this library's code.
  char text[sizeof(FerruleMailbox::text)];
};

static __device__ Record record;

template <class Box>
__device__ __forceinline__ volatile unsigned& state_of(Box& box) {
  return box.state;
}

[[noreturn]] __device__ __forceinline__ void exit_thread() {
#if defined(FERRULE_CUDASIM)
  cudasim::exit_thread();
#else
  asm volatile("exit;" ::: "memory");
  __builtin_unreachable();
#endif
}

/// Fills the record, unless it holds an earlier failure.
class Report {
 public:
  __device__ Report() {
    if (!record.is_read) __trap();
    // The plain read spares most failing threads an atomic.
    is_first_ = state_of(record) == FERRULE_MAILBOX_EMPTY &&
                atomicCAS(&record.state, FERRULE_MAILBOX_EMPTY, FERRULE_MAILBOX_CLAIMED) ==
                    FERRULE_MAILBOX_EMPTY;
  }

  /// Appends as `printf` would, given `%s`, `%d` and `%lld`.
  template <class... Values>
  __device__ Report& add(const char* format, Values... values) {
    if (!is_first_) return *this;
    ((format = past_next_hole(format), write(values)), ...);
    write(format);
    return *this;
  }

  // The kernel's end orders these stores. A fence would slow each atomic of the passing path.
  __device__ void send() {
    if (!is_first_) return;
    record.text[length_] = '\0';
    state_of(record) = FERRULE_MAILBOX_FULL;
  }

 private:
  __device__ __noinline__ const char* past_next_hole(const char* format) {
    while (*format != '%') put(*format++);
    return format + (format[1] == 'l' ? 4 : 2);
  }

  __device__ __noinline__ void write(const char* text) {
    while (*text) put(*text++);
  }

  __device__ __noinline__ void write(std::int64_t value) {
    if (value < 0) put('-');
    const std::uint64_t size = value < 0 ? -static_cast<std::uint64_t>(value) : value;
    std::uint64_t unit = 1;
    while (size / 10 >= unit) unit *= 10;
    for (; unit > 0; unit /= 10) put(static_cast<char>('0' + size / unit % 10));
  }

  __device__ void put(char letter) {
    if (length_ + 1 < sizeof record.text) record.text[length_++] = letter;
  }

  bool is_first_;
  unsigned length_ = 0;
};

template <class... Values>
__device__ __noinline__ void report(const char* format, Values... values) {
  Report().add(format, values...).send();
}

template <class... Values>
[[noreturn]] __device__ __forceinline__ void fail(const char* format, Values... values) {
  report(format, values...);
  exit_thread();
}

// For the host code of a CUDA function, which must keep away from the elements of its arrays.
#define FERRULE_HOST_ACCESS_MESSAGE                                                      \
  "host code uses an element of an array that is in device memory; pass the array to a " \
  "kernel, or copy it from data() with cudaMemcpyAsync (a helper for both sides must be inline)"
#if defined(FERRULE_CUDASIM)
// Host and device code are one compilation here, so the fault shows only when it runs.
[[noreturn]] inline void refuse_host_access() {
  throw cpu::Failure().add(FERRULE_HOST_ACCESS_MESSAGE);
}
#elif !defined(__CUDA_ARCH__)
// The host's compiler refuses a call that it would emit. That spares helpers that only kernels use,
// and catches those that host code uses, which nvcc's own check would let pass.
__attribute__((error(FERRULE_HOST_ACCESS_MESSAGE))) void refuse_host_access();
#endif

}  // namespace ferrule::detail::cuda
