// What a library does once for each device, and how the host learns of errors and failures.

#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "ferrule/abi.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cuda/block.h"
#include "ferrule/cuda/failure.h"

namespace ferrule::detail::cuda {

[[noreturn]] inline void refuse(const char* why) {
  throw cpu::Failure().add("the call does not fit the op: %s", why);
}

inline void check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  throw cpu::Failure().add("%s: %s (%s)", what, cudaGetErrorString(error), cudaGetErrorName(error));
}

inline cudaStream_t stream_of(const FerruleCall& call) {
  return static_cast<cudaStream_t>(call.stream);
}

/// Lets this thread allocate and wait, even if it is recording a graph.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

inline void wait_unless_recording(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;
  if (stream) cudaStreamIsCapturing(stream, &status);
  if (status == cudaStreamCaptureStatusNone) cudaStreamSynchronize(stream);
}

/// Zeroed host memory that kernels can use. It is never freed, as that would wait for the device.
inline void* allocate_mapped(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        "cannot allocate pinned memory");
  return std::memset(memory, 0, bytes);
}

struct Result {
  void* data;
  std::int64_t bytes;  // Zero for an array that is no result.
  bool is_float;       // Or complex. With all bits set, each such type is a NaN.
};

__device__ __noinline__ inline void spoil(Result result) {
  const std::uint64_t word = result.is_float ? ~std::uint64_t{0} : 0;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(result.data) % 8 == 0;
  const std::int64_t words = is_aligned ? result.bytes / 8 : 0;
  for (std::int64_t i = threadIdx.x; i < words; i += kWarp)
    static_cast<std::uint64_t*>(result.data)[i] = word;
  for (std::int64_t i = 8 * words + threadIdx.x; i < result.bytes; i += kWarp)
    static_cast<unsigned char*>(result.data)[i] = static_cast<unsigned char>(word);
}

/// Moves the library's failure to the mailbox, unless that holds an earlier one.
__device__ __noinline__ inline void post(FerruleMailbox* mailbox, const char* op) {
  if (atomicCAS(&mailbox->state, FERRULE_MAILBOX_EMPTY, FERRULE_MAILBOX_CLAIMED) ==
      FERRULE_MAILBOX_EMPTY) {
    unsigned i = 0;
    for (; record.text[i]; ++i) mailbox->text[i] = record.text[i];
    mailbox->text[i] = '\0';
    mailbox->op = op;
    __threadfence_system();
    state_of(*mailbox) = FERRULE_MAILBOX_FULL;
  }
  __threadfence_system();
  state_of(record) = FERRULE_MAILBOX_EMPTY;
}

/// The last launch of each call: hands a failure to the host, and fills the call's floats with NaN.
/// The host has moved on by then, and waiting for a result cannot raise. As the device decides,
/// this also holds in a replayed graph.
///
/// For one warp. `op` is a host address. A call behind a failure that the host has yet to collect
/// may have read that one's integers, so its floats are spoilt too.
template <int Count>
__global__ void give_verdict(FerruleMailbox* mailbox, const char* op,
                             std::array<Result, Count + 1> results) {
  const bool has_failed = __any_sync(kAllLanes, state_of(record) != FERRULE_MAILBOX_EMPTY);
  const bool is_behind = __any_sync(kAllLanes, state_of(*mailbox) != FERRULE_MAILBOX_EMPTY);
  if (!has_failed && !is_behind) return;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (has_failed || results[i].is_float) spoil(results[i]);
  }
  __syncwarp();
  // A call on another stream may still be writing the text, and then posts it itself.
  if (threadIdx.x == 0 && state_of(record) == FERRULE_MAILBOX_FULL) post(mailbox, op);
}

static __global__ void open_record() { record.is_read = true; }

#if defined(FERRULE_CUDASIM)
static __global__ void empty_record() { record.state = FERRULE_MAILBOX_EMPTY; }
#endif

/// One library's view of one device. Threads that race to set it up all do the same.
class Device {
 public:
  /// The device of `call`, which XLA has made current. `Op` tells a library's entries apart.
  template <class Op, class... Kernels>
  static Device& of(const FerruleCall& call, Kernels... kernels) {
    static Device devices[FERRULE_MAX_DEVICES];
    cudaGetLastError();  // What an earlier, failed call left.
    Device& device = devices[call.device];
    if (!__atomic_load_n(&device.processors_, __ATOMIC_ACQUIRE))
      device.set_up<Op::kStack>(call, kernels...);
#if defined(FERRULE_CUDASIM)
    cudasim::name_call(call.name);
    // A fault that would end a GPU's context ends only its call, which then gives no verdict.
    if (call.data) empty_record<<<1, 1, 0, stream_of(call)>>>();
#endif
    return device;
  }

  int processors() const { return processors_; }
  int largest_block() const { return largest_block_; }  // For all of the kernels.

 private:
  template <unsigned Stack, class... Kernels>
  void set_up(const FerruleCall& call, Kernels... kernels) {
    constexpr const char* kWhat = "cannot set up the CUDA device";
    constexpr const char* kLoading = "cannot load the op's code on the device";
    const OutsideCapture outside;
    int ordinal = 0, processors = 0;
    check(cudaGetDevice(&ordinal), kWhat);
    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, ordinal), kWhat);
    // With unified addressing, which XLA needs too, mapped memory has one address on both sides.
    if (FerruleMailbox* none = nullptr; !__atomic_load_n(call.mailbox, __ATOMIC_ACQUIRE)) {
      auto* const fresh = static_cast<FerruleMailbox*>(allocate_mapped(sizeof(FerruleMailbox)));
      __atomic_compare_exchange_n(call.mailbox, &none, fresh, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_ACQUIRE);
    }

    // XLA's stream may be recording, and other streams must see the value too.
    cudaStream_t own = nullptr;
    check(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), kWhat);
    open_record<<<1, 1, 0, own>>>();
    const cudaError_t launched = cudaGetLastError(), ran = cudaStreamSynchronize(own);
    cudaStreamDestroy(own);
    check(launched, kLoading);
    check(ran, kWhat);

    // Asking also loads a kernel, which CUDA would put off until its first launch.
    const auto largest_for = [&](auto kernel) {
      cudaFuncAttributes attributes{};
      check(cudaFuncGetAttributes(&attributes, kernel), kLoading);
#if !defined(FERRULE_CUDASIM)
      // The calls that report a failure, or print, need room too.
      std::size_t stack = 0, wanted = attributes.localSizeBytes + Stack + 1024;
      check(cudaDeviceGetLimit(&stack, cudaLimitStackSize), kWhat);
      if (Stack && stack < wanted) check(cudaDeviceSetLimit(cudaLimitStackSize, wanted), kWhat);
#endif
      return attributes.maxThreadsPerBlock;
    };
    largest_block_ = std::min({largest_for(kernels)...}) / kWarp * kWarp;
    __atomic_store_n(&processors_, processors, __ATOMIC_RELEASE);
  }

  int processors_ = 0, largest_block_ = 0;
};

/// For the end of a call: throws if its work could not be queued, or is known to have failed.
inline void check_work([[maybe_unused]] const FerruleCall& call) {
  check(cudaGetLastError(), "CUDA refused the op's work");
#if defined(FERRULE_CHECKED)
  check(cudaStreamSynchronize(stream_of(call)), "the op failed on the device");
  call.services->collect_failure(&call);
#elif defined(FERRULE_CUDASIM) && !defined(FERRULE_CUDA_REPORTS_LATE)
  call.services->collect_failure(&call);  // The simulator runs work as soon as it is queued.
#endif
}

}  // namespace ferrule::detail::cuda
