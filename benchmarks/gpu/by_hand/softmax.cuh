// Softmax of rows of 1,024. A warp holds a row in its registers, so there is no barrier.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_SOFTMAX_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_SOFTMAX_CUH_

#include "common.cuh"

namespace softmax {

constexpr int kPacks = 8, kLength = 32 * 4 * kPacks, kRows = kBlock / 32;

__device__ __forceinline__ int first_pack() {
  return thread_number() / 32 * 32 * kPacks + threadIdx.x % 32;
}

__device__ __forceinline__ void load(Four (&own)[kPacks], const Four* __restrict__ rows) {
#pragma unroll
  for (int p = 0; p < kPacks; ++p) own[p] = rows[first_pack() + 32 * p];
}

__device__ __forceinline__ float warp_sum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(kAllLanes, value, lanes);
  return value;
}

/// Returns what makes the row's total one.
__device__ __forceinline__ float exponentiate(Four (&row)[kPacks]) {
  float top = row[0].at[0], total = 0;
  for (const Four& pack : row) {
    for (const float each : pack.at) top = fmaxf(top, each);
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) {
    top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, lanes));
  }
#pragma unroll
  for (Four& pack : row) {
    for (float& each : pack.at) total += each = __expf(each - top);
  }
  return __fdividef(1, warp_sum(total));
}

__global__ void softmax_rows(const Four* __restrict__ xs, Four* __restrict__ ys) {
  Four row[kPacks];
  load(row, xs);
  const float scale = exponentiate(row);
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    for (float& each : row[p].at) each *= scale;
    ys[first_pack() + 32 * p] = row[p];
  }
}

__global__ void softmax_rows_vjp(const Four* __restrict__ xs, const Four* __restrict__ dys,
                                 Four* __restrict__ dxs) {
  Four row[kPacks], dy[kPacks];
  load(row, xs);
  load(dy, dys);
  const float scale = exponentiate(row);
  float mean = 0;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    for (int k = 0; k < 4; ++k) mean += row[p].at[k] * dy[p].at[k];
  }
  mean = warp_sum(mean) * scale;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    for (int k = 0; k < 4; ++k) row[p].at[k] *= scale * (dy[p].at[k] - mean);
    dxs[first_pack() + 32 * p] = row[p];
  }
}

inline bool fits(In x) { return length(x, 1) == kLength && length(x, 0) % kRows == 0; }

inline ffi::Error value(cudaStream_t stream, In x, Out y) {
  if (!fits(x)) return unfit();
  softmax_rows<<<length(x, 0) / kRows, kBlock, 0, stream>>>(as<Four>(x), as<Four>(y));
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In x, In dy, Out dx) {
  if (!fits(x)) return unfit();
  softmax_rows_vjp<<<length(x, 0) / kRows, kBlock, 0, stream>>>(as<Four>(x), as<Four>(dy),
                                                                as<Four>(dx));
  return status();
}

}  // namespace softmax

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_SOFTMAX_CUH_
