// What is timed but not counted: a copy, an add, a dot product and Kepler's equation.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_OTHERS_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_OTHERS_CUH_

#include "common.cuh"

namespace others {

__global__ void add_packs(const Four* __restrict__ lefts, const Four* __restrict__ rights,
                          Four* __restrict__ sums, int count) {
  const int i = thread_number();
  if (i >= count) return;
  Four sum = lefts[i];
  const Four b = rights[i];
  for (int k = 0; k < 4; ++k) sum.at[k] += b.at[k];
  sums[i] = sum;
}

__global__ void solve_kepler(const float* __restrict__ means, const float* __restrict__ eccs,
                             float* __restrict__ anomaly, int count) {
  const int i = thread_number();
  if (i >= count) return;
  const float mean = means[i], ecc = eccs[i];
  float e = mean;
  for (int step = 0; step < 8; ++step) e -= (e - ecc * sinf(e) - mean) / (1 - ecc * cosf(e));
  anomaly[i] = e;
}

__global__ void add_products(const Four* __restrict__ lefts, const Four* __restrict__ rights,
                             float* total, int count) {
  __shared__ float parts[kBlock / 32];
  float sum = 0;
  for (int i = thread_number(); i < count; i += gridDim.x * kBlock) {
    const Four a = lefts[i], b = rights[i];
    for (int k = 0; k < 4; ++k) sum += a.at[k] * b.at[k];
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(kAllLanes, sum, lanes);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < kBlock / 32; ++warp) sum += parts[warp];
  atomicAdd(total, sum);
}

inline ffi::Error copy(cudaStream_t stream, In from, Out to) {
  cudaMemcpyAsync(as<void>(to), as<void>(from), from.size_bytes(), cudaMemcpyDeviceToDevice,
                  stream);
  return status();
}

inline ffi::Error add(cudaStream_t stream, In a, In b, Out sum) {
  if (a.element_count() % 4) return unfit();
  const int count = a.element_count() / 4;
  add_packs<<<blocks_for(count), kBlock, 0, stream>>>(as<Four>(a), as<Four>(b), as<Four>(sum),
                                                      count);
  return status();
}

inline ffi::Error kepler(cudaStream_t stream, In mean, In ecc, Out anomaly) {
  const int count = mean.element_count();
  solve_kepler<<<blocks_for(count), kBlock, 0, stream>>>(as<float>(mean), as<float>(ecc),
                                                         as<float>(anomaly), count);
  return status();
}

inline ffi::Error dot(cudaStream_t stream, In a, In b, Out total) {
  if (a.element_count() % 4) return unfit();
  const int count = a.element_count() / 4;
  cudaMemsetAsync(as<float>(total), 0, sizeof(float), stream);
  add_products<<<std::min(blocks_for(count), 8 * processors()), kBlock, 0, stream>>>(
      as<Four>(a), as<Four>(b), as<float>(total), count);
  return status();
}

}  // namespace others

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_OTHERS_CUH_
