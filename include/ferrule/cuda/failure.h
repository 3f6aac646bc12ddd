// How device code leaves a failed invocation and notes why.
//
// A trap would end the CUDA context. The thread instead leaves a message for verdict.h, and exits.
// Barriers and shuffles do not wait for threads that have exited, so nothing hangs.

#pragma once

#include <cstdint>

#include "ferrule/abi.h"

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

  /// Appends texts and integers.
  template <class... Parts>
  __device__ Report& add(Parts... parts) {
    if (is_first_) (write(parts), ...);
    return *this;
  }

  // The kernel's end orders these stores. A fence would slow each atomic of the passing path.
  __device__ void send() {
    if (!is_first_) return;
    record.text[length_] = '\0';
    state_of(record) = FERRULE_MAILBOX_FULL;
  }

 private:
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

/// A shape that travels by value, so that the code that checks an index keeps none in memory.
struct Lengths {
  static constexpr int kMaxRank = 8;
  std::int64_t of[kMaxRank];
};

__device__ __noinline__ inline void report_index(const char* name, int axis, std::int64_t index,
                                                 Lengths shape, int rank, const char* file,
                                                 int line) {
  Report report;
  std::int64_t length = 1;
  for (int i = 0; i < rank; ++i) {
    if (axis < 0 || axis == i) length *= shape.of[i];
  }
  report.add("index ", index, " is out of range for ");
  if (axis >= 0) report.add("axis ", axis, " of ");
  report.add(name, ", which has length ", length, " (shape (");
  for (int i = 0; i < rank; ++i) report.add(i == 0 ? "" : ", ", shape.of[i]);
  report.add(rank == 1 ? ",)" : ")");
  if (file) report.add(", at ", file, ":", line);
  report.add(")").send();
}

template <class... Parts>
__device__ __noinline__ void report(Parts... parts) {
  Report().add(parts...).send();
}

/// The message is made of texts and integers.
template <class... Parts>
[[noreturn]] __device__ __forceinline__ void fail(Parts... parts) {
  report(parts...);
  exit_thread();
}

[[noreturn]] __device__ __forceinline__ void fail_requirement(const char* message, const char* file,
                                                              int line) {
  fail(message, " (a require failed at ", file, ":", line, ")");
}

/// A negative `axis` stands for a pointer into the whole array. `file` may be null.
[[noreturn]] __device__ __forceinline__ void fail_index(const char* name, int axis,
                                                        std::int64_t index,
                                                        const std::int64_t* shape, int rank,
                                                        const char* file, int line) {
  if (rank > Lengths::kMaxRank) rank = Lengths::kMaxRank;
  Lengths lengths{};
  for (int i = 0; i < Lengths::kMaxRank; ++i) {
    if (i < rank) lengths.of[i] = shape[i];
  }
  report_index(name, axis, index, lengths, rank, file, line);
  exit_thread();
}

}  // namespace ferrule::detail::cuda
