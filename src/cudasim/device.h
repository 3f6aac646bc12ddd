// The simulated device's lock, its open call and its errors.
//
// Work runs as soon as it is queued, under the lock. That is one of the orders that CUDA allows;
// clocks (streams.h) record which others it would allow too.

#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "ferrule/cudasim/abi.h"

#define FERRULE_EXPORT extern "C" __attribute__((visibility("default")))

namespace ferrule::cudasim {

inline constexpr cudaDeviceProp kDevice = [] {
  cudaDeviceProp all{"Ferrule's CUDA simulator", std::size_t{16} << 30};
#define FERRULE_FIELD(name, field, value) all.field = (value);
  FERRULE_CUDASIM_ATTRIBUTES(FERRULE_FIELD)
#undef FERRULE_FIELD
  return all;
}();

/// A point on one stream. Each stream counts in a lane of its own.
struct Epoch {
  std::uint32_t lane = 0;
  std::uint64_t tick = 0;
};

/// Building state outside any program, running, or running with the command-buffer trait.
enum class Phase { kSetUp, kRunning, kCapturable };

/// One run of a handler.
struct Call {
  std::string target;
  /// Whether the code was built with `--default-stream per-thread`.
  bool per_thread_stream;
  Phase phase = Phase::kSetUp;
  cudaStream_t stream = nullptr;
  /// XLA's buffers and scratch memory.
  std::vector<Region*> regions;
  /// Why work was dropped, until the code collects the error.
  std::string dropped;
  /// The call that this one interrupts, on the same thread.
  Call* outer = nullptr;
};

struct Device {
  /// Held for a whole call. JAX may run calls on several CPU devices at once, but they would share
  /// the one simulated device's variables.
  std::recursive_mutex turn;
  /// Held for each operation, which threads outside any call may make too.
  std::recursive_mutex mutex;
  Call* call = nullptr;
  /// A kernel's fault. On a GPU it would end the context; here it ends with the call.
  cudaError_t sticky = cudaSuccess;
  std::string fault;
};

/// Like all of the simulator's state it is never destroyed: simulated code may free its memory as
/// the process ends.
Device& device();

/// Whether instrumented code is being watched.
inline std::atomic<bool> observing = false;

struct HostThread {
  /// The call that this thread opened.
  Call* call;
  Configuration* configuration;
  cudaError_t last_error;
  bool in_kernel;
  bool in_host_function;
};
inline thread_local HostThread self{};

using Lock = std::lock_guard<std::recursive_mutex>;

/// Ends the running kernel, which needs `feature`.
[[noreturn]] void unsupported(const std::string& feature);

enum class AfterFault { kFail, kRun };

/// A function of CUDA's API ends early by throwing its error.
inline void require(bool holds, cudaError_t error = cudaErrorInvalidValue) {
  if (!holds) throw error;
}

/// Runs the body of a function of CUDA's API, and keeps its error.
cudaError_t api(auto&& body, AfterFault after_fault = AfterFault::kFail) {
  if (self.in_kernel) unsupported("the runtime API in device code (dynamic parallelism)");
  if (self.in_host_function) return cudaErrorNotPermitted;
  const Lock lock(device().mutex);
  if (device().sticky && after_fault == AfterFault::kFail) return device().sticky;
  try {
    body();
  } catch (cudaError_t error) {
    return self.last_error = error;
  }
  return cudaSuccess;
}

}  // namespace ferrule::cudasim
