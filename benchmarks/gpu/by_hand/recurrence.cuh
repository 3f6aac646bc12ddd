// h = tanh(h / 2 + x) along each row, which no parallel scan can do.
//
// A lane has a row. A warp moves 32 steps of its rows at a time, in whole lines, and transposes
// them in shared memory. The gradient keeps one state for each such tile, and recomputes the rest.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_RECURRENCE_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_RECURRENCE_CUH_

#include "common.cuh"

namespace recurrence {

constexpr int kWarps = 2, kSteps = 32, kPacks = kSteps / 4;

using Tile = float[32][kSteps + 1];  // The spare column keeps lanes in different banks.

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
__device__ __forceinline__ int first_row() { return 32 * (blockIdx.x * kWarps + threadIdx.x / 32); }

/// Of the lane's pack `p` of a tile, as it is loaded and stored.
__device__ __forceinline__ int row_of(int p) { return (32 * p + lane()) / kPacks; }
__device__ __forceinline__ int step_of() { return 4 * (lane() % kPacks); }

__device__ __forceinline__ float advance(float h, float x) {
  return 1 - __fdividef(2, 1 + __expf(h + 2 * x));
}

__device__ __forceinline__ void fetch(Four (&packs)[kPacks], const float* __restrict__ corner,
                                      int length) {
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    packs[p] = *reinterpret_cast<const Four*>(corner + row_of(p) * length + step_of());
  }
}

__device__ __forceinline__ void unpack(Tile& tile, const Four (&packs)[kPacks]) {
  __syncwarp();
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    for (int k = 0; k < 4; ++k) tile[row_of(p)][step_of() + k] = packs[p].at[k];
  }
  __syncwarp();
}

__device__ __forceinline__ void store(const Tile& tile, float* corner, int length) {
  __syncwarp();
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    Four pack;
    for (int k = 0; k < 4; ++k) pack.at[k] = tile[row_of(p)][step_of() + k];
    *reinterpret_cast<Four*>(corner + row_of(p) * length + step_of()) = pack;
  }
}

__global__ void recur_rows(const float* __restrict__ x, float* __restrict__ y, int length) {
  __shared__ Tile tiles[kWarps];
  Tile& tile = tiles[threadIdx.x / 32];
  x += first_row() * length;
  y += first_row() * length;
  Four next[kPacks];
  fetch(next, x, length);
  float h = 0;
  for (int start = 0; start < length; start += kSteps) {
    unpack(tile, next);
    if (start + kSteps < length) fetch(next, x + start + kSteps, length);
#pragma unroll
    for (int t = 0; t < kSteps; ++t) tile[lane()][t] = h = advance(h, tile[lane()][t]);
    store(tile, y + start, length);
  }
}

/// A tile's checkpoints wait in the first row of its own part of `dx`.
__global__ void recur_rows_vjp(const float* __restrict__ x, const float* __restrict__ dy, float* dx,
                               int length) {
  __shared__ Tile states[kWarps], seeds[kWarps];
  Tile &state = states[threadIdx.x / 32], &seed = seeds[threadIdx.x / 32];
  x += first_row() * length;
  dy += first_row() * length;
  dx += first_row() * length;
  const int last = length - kSteps;
  Four next[kPacks], next_seed[kPacks];
  fetch(next, x, length);
  float h = 0;
  for (int start = 0; start < last; start += kSteps) {
    dx[start + lane()] = h;
    unpack(state, next);
    fetch(next, x + start + kSteps, length);
#pragma unroll
    for (int t = 0; t < kSteps; ++t) h = advance(h, state[lane()][t]);
  }
  fetch(next_seed, dy + last, length);
  float carried = 0, checkpoint = h;
  for (int start = last; start >= 0; start -= kSteps) {
    unpack(state, next);
    unpack(seed, next_seed);
    h = checkpoint;
    if (start > 0) {
      fetch(next, x + start - kSteps, length);
      fetch(next_seed, dy + start - kSteps, length);
      checkpoint = dx[start - kSteps + lane()];
    }
#pragma unroll
    for (int t = 0; t < kSteps; ++t) state[lane()][t] = h = advance(h, state[lane()][t]);
#pragma unroll
    for (int t = kSteps - 1; t >= 0; --t) {
      h = state[lane()][t];
      seed[lane()][t] = carried = (seed[lane()][t] + carried / 2) * (1 - h * h);
    }
    store(seed, dx + start, length);
  }
}

constexpr int kRows = 32 * kWarps;

inline bool fits(In x) { return length(x, 0) % kRows == 0 && length(x, 1) % kSteps == 0; }

inline ffi::Error value(cudaStream_t stream, In x, Out y) {
  if (!fits(x)) return unfit();
  recur_rows<<<length(x, 0) / kRows, kRows, 0, stream>>>(as<float>(x), as<float>(y), length(x, 1));
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In x, In dy, Out dx) {
  if (!fits(x)) return unfit();
  recur_rows_vjp<<<length(x, 0) / kRows, kRows, 0, stream>>>(as<float>(x), as<float>(dy),
                                                             as<float>(dx), length(x, 1));
  return status();
}

}  // namespace recurrence

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_RECURRENCE_CUH_
