// Orders the holders of a state, and its destructor, after the work that the last holder queued.

#pragma once

#include <type_traits>

#include "ferrule/abi.h"

#if defined(__CUDACC__)
#include <cuda_runtime.h>

#include "ferrule/cpu/failure.h"
#endif

namespace ferrule::detail {

#if defined(__CUDACC__)

// The runtime links no CUDA library, so this is compiled into the op's own.
class StateFence {
 public:
  StateFence() {
    check(cudaGetDevice(&device_));
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
  }
  StateFence(const StateFence&) = delete;
  StateFence& operator=(const StateFence&) = delete;
  ~StateFence() {
    cudaEventDestroy(event_);
    if (restore_ >= 0) cudaSetDevice(restore_);
  }

  /// Makes `stream` wait, without blocking the host.
  void enter(void* stream) const {
    check(cudaStreamWaitEvent(static_cast<cudaStream_t>(stream), event_, 0));
  }

  void leave(void* stream) const {
    const auto queue = static_cast<cudaStream_t>(stream);
    if (cudaEventRecord(event_, queue) != cudaSuccess) cudaStreamSynchronize(queue);
  }

  /// Blocks the host. The state's device is then current until the fence is destroyed.
  void drain() {
    int current = device_;
    cudaGetDevice(&current);
    if (current != device_ && cudaSetDevice(device_) == cudaSuccess) restore_ = current;
    cudaEventSynchronize(event_);
  }

 private:
  static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    throw cpu::Failure().add("cannot order the uses of a state: %s", cudaGetErrorString(error));
  }

  int device_ = 0;
  int restore_ = -1;
  cudaEvent_t event_ = nullptr;
};

#else

/// On the CPU a call's work ends with the call.
struct StateFence {
  void enter(void*) const {}
  void leave(void*) const {}
  void drain() {}
};

#endif

/// A state as the runtime keeps it.
template <class State>
struct Kept {
  StateFence fence;
  State state;

  template <class... Arguments>
  static FerruleState make(Arguments&&... arguments) {
    Kept* kept = nullptr;
    if constexpr (requires { State(static_cast<Arguments&&>(arguments)...); }) {
      kept = new Kept{{}, State(static_cast<Arguments&&>(arguments)...)};
    } else {
      kept = new Kept{{}, State{static_cast<Arguments&&>(arguments)...}};
    }
    return {kept, destroy, std::is_empty_v<StateFence> ? nullptr : leave};
  }

  static void leave(void* object, void* stream) { static_cast<Kept*>(object)->fence.leave(stream); }

  static void destroy(void* object) {
    static_assert(noexcept(static_cast<State*>(object)->~State()),
                  "the destructor of a state must not throw");
    static_cast<Kept*>(object)->fence.drain();
    delete static_cast<Kept*>(object);
  }
};

}  // namespace ferrule::detail
