// What the hand-written kernels and their handlers share.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_COMMON_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_COMMON_CUH_

#include <cuda_runtime.h>

#include <algorithm>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using In = ffi::AnyBuffer;
using Out = ffi::Result<ffi::AnyBuffer>;

constexpr int kBlock = 256;
constexpr unsigned kAllLanes = ~0U;

template <class T>
const T* as(In buffer) {
  return static_cast<const T*>(buffer.untyped_data());
}

template <class T>
T* as(Out buffer) {
  return static_cast<T*>(buffer->untyped_data());
}

inline int length(In buffer, int axis) { return static_cast<int>(buffer.dimensions()[axis]); }

inline int blocks_for(int threads) { return (threads + kBlock - 1) / kBlock; }

inline int processors() {
  int device = 0, count = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
}

inline ffi::Error status() {
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
}

inline ffi::Error unfit() { return ffi::Error::InvalidArgument("written for another shape"); }

__device__ __forceinline__ int thread_number() { return blockIdx.x * kBlock + threadIdx.x; }

/// Elements that are loaded and stored in one access.
template <class T, int Count>
struct alignas(Count * sizeof(T)) Pack {
  static constexpr int kCount = Count;
  T at[Count];
};

using Two = Pack<float, 2>;
using Four = Pack<float, 4>;

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_COMMON_CUH_
