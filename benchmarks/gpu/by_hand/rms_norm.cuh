// RMS normalisation of rows of 4,096, with a block for each, and of 128, with eight lanes.
//
// A row is read once, into registers. Blocks stay for many rows, and keep the weight and their
// part of its gradient in registers too.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_RMS_NORM_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_RMS_NORM_CUH_

#include "common.cuh"

namespace rms_norm {

constexpr int kPacks = 4;                  // For each thread.
constexpr int kPass = kPacks * kBlock;     // The packs that a block takes at a time.
constexpr int kLong = kBlock, kShort = 8;  // The threads of a row.
constexpr int kResident = 4, kResidentInVjp = 2;
constexpr float kEps = 1e-6f;

/// Totals over the threads of a row. Calls alternate in `turn`, so that one barrier is enough.
template <int Threads, int Count>
__device__ __forceinline__ void add_up(float (&values)[Count], int turn) {
#pragma unroll
  for (int lanes = (Threads < 32 ? Threads : 32) / 2; lanes > 0; lanes /= 2) {
    for (float& value : values) value += __shfl_xor_sync(kAllLanes, value, lanes);
  }
  if constexpr (Threads > 32) {
    using Parts = Pack<float, Threads / 32>;
    __shared__ Parts parts[2][Count];
    if (threadIdx.x % 32 == 0) {
      for (int k = 0; k < Count; ++k) parts[turn][k].at[threadIdx.x / 32] = values[k];
    }
    __syncthreads();
    for (int k = 0; k < Count; ++k) {
      values[k] = 0;
      for (const float part : parts[turn][k].at) values[k] += part;
    }
  }
}

template <int Threads>
__device__ __forceinline__ void load(Four (&own)[kPacks], const Four* __restrict__ first) {
#pragma unroll
  for (int p = 0; p < kPacks; ++p) own[p] = first[p * Threads];
}

/// Of a thread's first pack, within a pass.
template <int Threads>
__device__ __forceinline__ int offset() {
  return threadIdx.x / Threads * Threads * kPacks + threadIdx.x % Threads;
}

template <int Threads>
__device__ __forceinline__ void forward(const Four* __restrict__ xs,
                                        const Four* __restrict__ weights, Four* __restrict__ ys,
                                        int passes) {
  Four weight[kPacks], x[kPacks];
  load<Threads>(weight, weights + threadIdx.x % Threads);
  for (int pass = blockIdx.x, turn = 0; pass < passes; pass += gridDim.x, turn ^= 1) {
    const int first = pass * kPass + offset<Threads>();
    load<Threads>(x, xs + first);
    float squares[1] = {};
    for (const Four& pack : x) {
      for (const float each : pack.at) squares[0] += each * each;
    }
    add_up<Threads>(squares, turn);
    const float scale = rsqrtf(squares[0] / (4 * kPacks * Threads) + kEps);
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      Four y;
      for (int k = 0; k < 4; ++k) y.at[k] = x[p].at[k] * scale * weight[p].at[k];
      ys[first + p * Threads] = y;
    }
  }
}

template <int Threads>
__device__ __forceinline__ void backward(const Four* __restrict__ xs,
                                         const Four* __restrict__ weights,
                                         const Four* __restrict__ dys, Four* __restrict__ dxs,
                                         float* __restrict__ dweights, int passes) {
  constexpr int kLength = 4 * kPacks * Threads;
  Four weight[kPacks], x[kPacks], dy[kPacks], dweight[kPacks] = {};
  load<Threads>(weight, weights + threadIdx.x % Threads);
  for (int pass = blockIdx.x, turn = 0; pass < passes; pass += gridDim.x, turn ^= 1) {
    const int first = pass * kPass + offset<Threads>();
    load<Threads>(x, xs + first);
    load<Threads>(dy, dys + first);
    float sums[2] = {};
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      for (int k = 0; k < 4; ++k) {
        sums[0] += x[p].at[k] * x[p].at[k];
        sums[1] += x[p].at[k] * dy[p].at[k] * weight[p].at[k];
      }
    }
    add_up<Threads>(sums, turn);
    const float scale = rsqrtf(sums[0] / kLength + kEps), pull = sums[1] / kLength * scale * scale;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      Four dx;
      for (int k = 0; k < 4; ++k) {
        dx.at[k] = scale * (dy[p].at[k] * weight[p].at[k] - pull * x[p].at[k]);
        dweight[p].at[k] += dy[p].at[k] * x[p].at[k] * scale;
      }
      dxs[first + p * Threads] = dx;
    }
  }
  // This adds up the block's rows, and gives neighbouring lanes neighbouring atomics.
  __shared__ Four parts[kPass];
#pragma unroll
  for (int p = 0; p < kPacks; ++p) parts[offset<Threads>() + p * Threads] = dweight[p];
  __syncthreads();
  for (int column = threadIdx.x; column < kLength; column += kBlock) {
    float total = 0;
    for (int i = column; i < 4 * kPass; i += kLength) total += parts[i / 4].at[i % 4];
    atomicAdd(dweights + column, total);
  }
}

__global__ void __launch_bounds__(kBlock, kResident)
    long_rows(const Four* x, const Four* weight, Four* y, int passes) {
  forward<kLong>(x, weight, y, passes);
}

__global__ void __launch_bounds__(kBlock, kResident)
    short_rows(const Four* x, const Four* weight, Four* y, int passes) {
  forward<kShort>(x, weight, y, passes);
}

__global__ void __launch_bounds__(kBlock, kResidentInVjp)
    long_rows_vjp(const Four* x, const Four* weight, const Four* dy, Four* dx, float* dweight,
                  int passes) {
  backward<kLong>(x, weight, dy, dx, dweight, passes);
}

__global__ void __launch_bounds__(kBlock, kResidentInVjp)
    short_rows_vjp(const Four* x, const Four* weight, const Four* dy, Four* dx, float* dweight,
                   int passes) {
  backward<kShort>(x, weight, dy, dx, dweight, passes);
}

inline bool has(In x, int threads) {
  return length(x, 1) == 4 * kPacks * threads && x.element_count() % (4 * kPass) == 0;
}

inline ffi::Error value(cudaStream_t stream, In x, In weight, Out y) {
  if (!has(x, kLong) && !has(x, kShort)) return unfit();
  const int passes = x.element_count() / (4 * kPass);
  const auto kernel = has(x, kLong) ? long_rows : short_rows;
  kernel<<<std::min(passes, kResident * processors()), kBlock, 0, stream>>>(
      as<Four>(x), as<Four>(weight), as<Four>(y), passes);
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In x, In weight, In dy, Out dx, Out dweight) {
  if (!has(x, kLong) && !has(x, kShort)) return unfit();
  const int passes = x.element_count() / (4 * kPass);
  const auto kernel = has(x, kLong) ? long_rows_vjp : short_rows_vjp;
  cudaMemsetAsync(as<float>(dweight), 0, dweight->size_bytes(), stream);
  kernel<<<std::min(passes, kResidentInVjp * processors()), kBlock, 0, stream>>>(
      as<Four>(x), as<Four>(weight), as<Four>(dy), as<Four>(dx), as<float>(dweight), passes);
  return status();
}

}  // namespace rms_norm

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_RMS_NORM_CUH_
