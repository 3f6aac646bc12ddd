// Adds rows of 32 into a table, and gathers them for the gradient.
//
// A warp takes 32 rows, and reads their indices in one request.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_INDEX_ADD_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_INDEX_ADD_CUH_

#include "common.cuh"

namespace index_add {

constexpr int kWidth = 32;

/// A lane for each column, so that a row's atomics are one request.
__global__ void scatter_rows(const float* __restrict__ rows, const int* __restrict__ indices,
                             float* __restrict__ table) {
  const int lane = threadIdx.x % 32, own = indices[thread_number()];
  rows += (thread_number() - lane) * kWidth + lane;
#pragma unroll 8
  for (int row = 0; row < 32; ++row) {
    atomicAdd(table + __shfl_sync(kAllLanes, own, row) * kWidth + lane, rows[row * kWidth]);
  }
}

__global__ void gather_rows(const int* __restrict__ indices, const Four* __restrict__ dtable,
                            Four* __restrict__ drows) {
  constexpr int kPacks = kWidth / 4;
  const int lane = threadIdx.x % 32, own = indices[thread_number()];
  drows += (thread_number() - lane) * kPacks;
#pragma unroll
  for (int step = 0; step < kPacks; ++step) {
    const int pack = 32 * step + lane;
    drows[pack] = dtable[__shfl_sync(kAllLanes, own, pack / kPacks) * kPacks + pack % kPacks];
  }
}

inline bool fits(In rows) { return length(rows, 1) == kWidth && length(rows, 0) % kBlock == 0; }

inline ffi::Error value(cudaStream_t stream, In rows, In indices, Out table) {
  if (!fits(rows)) return unfit();
  cudaMemsetAsync(as<float>(table), 0, table->size_bytes(), stream);
  scatter_rows<<<length(rows, 0) / kBlock, kBlock, 0, stream>>>(as<float>(rows), as<int>(indices),
                                                                as<float>(table));
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In rows, In indices, In dtable, Out drows) {
  if (!fits(rows)) return unfit();
  gather_rows<<<length(rows, 0) / kBlock, kBlock, 0, stream>>>(as<int>(indices), as<Four>(dtable),
                                                               as<Four>(drows));
  return status();
}

}  // namespace index_add

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_INDEX_ADD_CUH_
