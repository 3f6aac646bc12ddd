// Kernels whose counts can be worked out by hand. `x` and `y` have 1,024 floats each.

#include <cuda_runtime.h>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

#define HANDLER(name, ...)                                                        \
  ffi::Error Run##name(cudaStream_t stream, Floats in, ffi::Result<Floats> out) { \
    const float* x = in.typed_data();                                             \
    float* y = out->typed_data();                                                 \
    __VA_ARGS__;                                                                  \
    return ffi::Error::Success();                                                 \
  }                                                                               \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(                                                  \
      name, Run##name,                                                            \
      ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<Floats>().Ret<Floats>())

#define KERNEL(name, blocks, threads)                                \
  __global__ void name##Kernel(const float* x, float* y);            \
  HANDLER(name, name##Kernel<<<blocks, threads, 0, stream>>>(x, y)); \
  __global__ void name##Kernel(const float* x, float* y)

__device__ int own() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(Dense, 2, 64) { y[own()] = x[own()]; }
KERNEL(Shifted, 1, 32) { y[own()] = x[own() + 1]; }
KERNEL(Strided, 1, 32) { y[own()] = x[8 * own()]; }
KERNEL(Broadcast, 1, 64) { y[own()] = x[5]; }
KERNEL(PartOfAWarp, 1, 40) { y[own()] = x[own()]; }

KERNEL(RowForEachLane, 1, 32) {
  float sum = 0;
  for (int k = 0; k < blockDim.x / 2; ++k) sum += x[16 * own() + k];
  y[own()] = sum;
}

KERNEL(Branches, 1, 32) {
  if (own() % 2) {
    y[own()] = 1;
  } else {
    atomicAdd(y + own(), x[own()]);
  }
}

// The lanes' turns differ, until the warp meets.
KERNEL(TurnsAfterMeeting, 1, 32) {
  float sum = 0;
  for (int k = 0; k < blockDim.x / 16; ++k) {
    if (own() % 2 == k) sum += x[own()];
    __syncwarp();
  }
  y[own()] = sum;
}

KERNEL(Wide, 1, 32) {
  const float4 in = reinterpret_cast<const float4*>(x)[own()];
  reinterpret_cast<float4*>(y)[own()] = make_float4(in.w, in.z + 1, in.y, in.x);
}

KERNEL(WideByMemcpy, 1, 32) {
  float values[4];
  memcpy(values, x + 4 * own(), sizeof values);
  values[1] += 1;
  memcpy(y + 4 * own(), values, sizeof values);
}

KERNEL(FourNarrow, 1, 32) {
  for (int k = 0; k < 4; ++k) y[4 * own() + k] = x[4 * own() + k];
}

KERNEL(TwiceAsWide, 1, 32) {
  struct alignas(16) Eight {
    float at[8];
  };
  reinterpret_cast<Eight*>(y)[own()] = reinterpret_cast<const Eight*>(x)[own()];
}

KERNEL(Atomics, 2, 32) { atomicAdd(y, 1.0f); }

KERNEL(SharedAndLocal, 1, 64) {
  __shared__ float tile[64];
  float local[4] = {};
  tile[own()] = x[own()];
  __syncthreads();
  atomicAdd(tile + own(), 1.0f);
  __syncthreads();
  local[own() % 4] = tile[63 - own()];
  y[own()] = local[(own() + 4) % 4];
}

HANDLER(Transfers, cudaMemsetAsync(y, 0, 4096, stream),
        cudaMemcpyAsync(y, x, 320, cudaMemcpyDeviceToDevice, stream));
HANDLER(TwoLaunches, DenseKernel<<<1, 32, 0, stream>>>(x, y),
        AtomicsKernel<<<1, 8, 0, stream>>>(x, y));

// Every block stores all of `y`, and each with other values but the last.
KERNEL(Racing, 2, 1024) { y[threadIdx.x] = x[threadIdx.x] + (1.0f - blockIdx.x); }

// Passing a struct by value hides its load from GCC's instrumentation.
__device__ __attribute__((noipa)) float4 same(float4 value) { return value; }
KERNEL(Hiding, 1, 256) {
  reinterpret_cast<float4*>(y)[own()] = same(reinterpret_cast<const float4*>(x)[own()]);
}
