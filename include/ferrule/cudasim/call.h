// Opens and closes a call on the CUDA simulator: what XLA does around a handler on a GPU.
//
// Calls take turns, so opening one waits for any other thread's. Close on the thread that opened.

#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

/// One of XLA's buffers. An operand and a result with the same `data` are one buffer, updated in
/// place.
struct FerruleCudasimBuffer {
  /// Opening the call may change this. Give the CUDA code the new value.
  void* data;
  std::size_t bytes;
  /// One is the buffer's position in the call, and the other is -1.
  std::int32_t operand;
  std::int32_t result;
};

enum FerruleCudasimFlags : std::uint32_t {
  /// The code claims that it can be captured in a command buffer.
  kFerruleCudasimCommandBuffer = 1,
  /// The code was built with `--default-stream per-thread`.
  kFerruleCudasimPerThreadStream = 2,
  /// The call builds a handler's state, outside any running program.
  kFerruleCudasimSetUp = 4,
};

/// Returns XLA's stream for this call, a `cudaStream_t`. Close the call whatever happens.
void* ferrule_cudasim_open_call(const char* target, FerruleCudasimBuffer* buffers,
                                std::size_t count, std::uint32_t flags) noexcept;

/// Device memory that lasts until the call closes, or null.
void* ferrule_cudasim_scratch(std::size_t bytes) noexcept;

/// Returns null, or why the call must fail: a kernel faulted, or work was dropped with an error
/// that nobody collected. The text lasts until this thread closes another call.
const char* ferrule_cudasim_close_call() noexcept;

}  // extern "C"
#pragma GCC visibility pop
