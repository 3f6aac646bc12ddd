// Kernels with a fault, and correct ones that resemble them, marked as in stream_faults.cu. Each
// runs as two blocks of 128 threads, on 256 floats.

#include <cuda_fp16.h>

#include "harness.h"

#define KERNEL(name)                                                    \
  __global__ void name##Kernel(const float* x, float* y, float* zeros); \
  HANDLER(name) {                                                       \
    cudaMemsetAsync(c.out(1), 0, c.bytes(), c.stream);                  \
    name##Kernel<<<2, 128, 512, c.stream>>>(c.in(), c.out(), c.out(1)); \
  }                                                                     \
  __global__ void name##Kernel(const float* x, float* y, float* zeros)

// ---- Bounds and lifetimes

KERNEL(OneBefore) {
  y[flat()] = x[flat() - 1];  // OneBefore: out-of-bounds
}

KERNEL(FarAway) {
  y[flat() + 1000000] = 1;  // FarAway: out-of-bounds
}

KERNEL(SharedOverrun) {
  __shared__ float small[64], next[128];
  small[threadIdx.x] = 1;  // SharedOverrun: out-of-bounds
  next[threadIdx.x] = 1;
}

KERNEL(DynamicOverrun) {
  extern __shared__ double wide[];
  wide[threadIdx.x] = 1;  // DynamicOverrun: out-of-bounds
}

__constant__ float weights[100];

KERNEL(ConstantOverrun) {
  y[flat()] = weights[threadIdx.x];  // ConstantOverrun: out-of-bounds
}

KERNEL(Misaligned) {
  if (flat() == 0) *reinterpret_cast<double*>(y + 1) = 1;  // Misaligned: crash
}

KERNEL(RestoresInput) {
  float* own = const_cast<float*>(x) + flat();
  *own = -*own;  // RestoresInput: input-modified
  __syncthreads();
  *own = -*own;  // RestoresInput: input-modified
}

KERNEL(AddsToGarbage) {
  y[flat()] += x[flat()];  // AddsToGarbage: output-read
}

KERNEL(CountsInGarbage) {
  __shared__ int count;
  atomicAdd(&count, 1);  // CountsInGarbage: output-read
}

KERNEL(UsesUnwrittenShared) {
  __shared__ float tile[128];
  if (threadIdx.x < 100) tile[threadIdx.x] = 1;
  __syncthreads();
  y[flat()] = 2 * tile[127 - threadIdx.x];  // UsesUnwrittenShared: output-read
}

KERNEL(IgnoresUnwrittenShared) {
  __shared__ float tile[128];
  if (threadIdx.x < 100) tile[threadIdx.x] = 1;
  __syncthreads();
  const float value = __shfl_sync(0xffffffff, tile[threadIdx.x], 0);
  y[flat()] = value;
}

__device__ __noinline__ float2 Both(float x) { return {x, x}; }

KERNEL(ReadsWhatItWrote) {
  if (flat() >= 64) return;
  auto* pairs = reinterpret_cast<float2*>(y);
  pairs[flat()] = Both(x[flat()]);
  sincosf(x[flat()], y + 128 + flat(), y + 192 + flat());
  zeros[flat()] = pairs[flat()].y + y[128 + flat()];
}

KERNEL(OwnMemory) {
  static const float kTable[] = {1, 2, 3};
  auto* heap = static_cast<float*>(malloc(8));
  memcpy(heap, kTable + flat() % 2, 8);
  y[flat()] = heap[flat() % 2];
  free(heap);
}

// ---- Races

KERNEL(NoBarrier) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[flat()];
  y[flat()] = threadIdx.x ? tile[threadIdx.x - 1] : 0;  // NoBarrier: data-race
}

KERNEL(NoSecondBarrier) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[flat()];
  __syncthreads();
  const float first = threadIdx.x == 0 ? tile[1] : 0;
  tile[threadIdx.x] = first + 1;  // NoSecondBarrier: data-race
}

KERNEL(NoAtomic) {
  if (threadIdx.x == 0) zeros[0] += x[flat()];  // NoAtomic: data-race
}

KERNEL(BlocksOverlap) {
  y[threadIdx.x] = x[flat()];  // BlocksOverlap: data-race
}

KERNEL(ClearsWithoutBarrier) {
  if (flat() == 0) *y = 0;
  __syncthreads();
  atomicAdd(y, x[flat()]);  // ClearsWithoutBarrier: data-race
}

KERNEL(ReadsTotalEarly) {
  atomicAdd(zeros + blockIdx.x, x[flat()]);
  if (threadIdx.x == 127) y[blockIdx.x] = zeros[blockIdx.x];  // ReadsTotalEarly: data-race
}

KERNEL(SyncsOnlyItsWarp) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[flat()];
  __syncwarp();
  y[flat()] = tile[threadIdx.x / 64 * 64];  // SyncsOnlyItsWarp: data-race
}

KERNEL(Diverges) {
  if (x[flat()] > 0) __syncthreads();  // Diverges: crash
  y[flat()] = 1;
}

KERNEL(WithinItsWarp) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[flat()];
  __syncwarp();
  y[flat()] = tile[threadIdx.x ^ 31];
}

KERNEL(RaisesAFlag) {
  if (x[flat()] > 0) zeros[0] = 1;
}

KERNEL(NarrowNeighbours) {
  reinterpret_cast<__half*>(y)[flat()] = x[flat()];
  reinterpret_cast<char*>(zeros)[flat()] = static_cast<char>(flat());
}

KERNEL(PeeksThenSwaps) {
  auto* largest = reinterpret_cast<int*>(zeros);
  const int own = __float_as_int(x[flat()]);
  for (int old = *largest; old < own;) old = atomicCAS(largest, old, own);
  if (largest[1] < own) atomicMax(largest + 1, own);
}

KERNEL(LastBlockSums) {
  __shared__ bool is_last;
  y[flat()] = x[flat()];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc(reinterpret_cast<unsigned*>(zeros), 2) == 1;
  __syncthreads();
  if (is_last) y[threadIdx.x] += y[128 + threadIdx.x];
}

KERNEL(TakesALock) {
  auto* lock = reinterpret_cast<int*>(zeros);
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  zeros[1] += x[flat()];
  __threadfence();
  atomicExch(lock, 0);
}
