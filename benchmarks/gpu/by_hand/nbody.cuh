// Softened gravity between all pairs, and its gradient as a gather, which needs no atomics.
//
// A block has 64 bodies, two for each lane. The others pass through shared memory in tiles, of
// which each warp takes an eighth, so that a few thousand bodies fill the device.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_NBODY_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_NBODY_CUH_

#include "common.cuh"

namespace nbody {

constexpr int kOwn = 2, kBodies = 32 * kOwn, kWarps = kBlock / 32, kTile = 2 * kBlock;
constexpr float kSoftening = 0.01f;

/// Fills the first three floats of each pack.
__device__ __forceinline__ void stage(Four* tile, const float* __restrict__ vectors, int first,
                                      int count) {
  for (int i = threadIdx.x; i < 3 * count; i += kBlock)
    tile[i / 3].at[i % 3] = vectors[3 * first + i];
}

/// Fills the fourth.
__device__ __forceinline__ void stage_masses(Four* tile, const float* __restrict__ mass, int first,
                                             int count) {
  for (int i = threadIdx.x; i < count; i += kBlock) tile[i].at[3] = mass[first + i];
}

/// Adds up the warps' parts. Fourth floats go to `scalars`, if there are any.
__device__ __forceinline__ void finish(Four* tile, const Four (&parts)[kOwn],
                                       float* __restrict__ vectors, float* __restrict__ scalars) {
  static_assert(kWarps * kBodies <= kTile && 4 * kBodies == kBlock);
  const int i = threadIdx.x;
  __syncthreads();
  for (int b = 0; b < kOwn; ++b) tile[i / 32 * kBodies + 32 * b + i % 32] = parts[b];
  __syncthreads();
  const bool is_vector = i < 3 * kBodies;
  const int body = is_vector ? i / 3 : i - 3 * kBodies;
  float total = 0;
  for (int warp = 0; warp < kWarps; ++warp) {
    total += tile[warp * kBodies + body].at[is_vector ? i % 3 : 3];
  }
  if (is_vector) {
    vectors[3 * kBodies * blockIdx.x + i] = total;
  } else if (scalars) {
    scalars[kBodies * blockIdx.x + body] = total;
  }
}

__global__ void attract(const float* __restrict__ pos, const float* __restrict__ mass,
                        float* __restrict__ acc, int count) {
  __shared__ Four bodies[kTile];
  Four here[kOwn], pull[kOwn] = {};
  stage(bodies, pos, kBodies * blockIdx.x, kBodies);
  __syncthreads();
  for (int b = 0; b < kOwn; ++b) here[b] = bodies[32 * b + threadIdx.x % 32];
  for (int first = 0; first < count; first += kTile) {
    __syncthreads();
    stage(bodies, pos, first, kTile);
    stage_masses(bodies, mass, first, kTile);
    __syncthreads();
#pragma unroll 8
    for (int step = 0; step < kTile / kWarps; ++step) {
      const Four there = bodies[step * kWarps + threadIdx.x / 32];
      for (int b = 0; b < kOwn; ++b) {
        float d[3], r2 = kSoftening;
        for (int k = 0; k < 3; ++k) {
          d[k] = there.at[k] - here[b].at[k];
          r2 += d[k] * d[k];
        }
        const float inverse = rsqrtf(r2), strength = there.at[3] * inverse * inverse * inverse;
        for (int k = 0; k < 3; ++k) pull[b].at[k] += d[k] * strength;
      }
    }
  }
  finish(bodies, pull, acc, nullptr);
}

/// A pair's Jacobian is symmetric and the same both ways, so one product serves both its terms.
__global__ void attract_vjp(const float* __restrict__ pos, const float* __restrict__ mass,
                            const float* __restrict__ dacc, float* __restrict__ dpos,
                            float* __restrict__ dmass, int count) {
  __shared__ Four bodies[kTile], seeds[kTile];
  Four here[kOwn], own_seed[kOwn], sum[kOwn] = {};
  const auto stage_all = [&](int first, int length) {
    stage(bodies, pos, first, length);
    stage_masses(bodies, mass, first, length);
    stage(seeds, dacc, first, length);
    __syncthreads();
  };
  stage_all(kBodies * blockIdx.x, kBodies);
  for (int b = 0; b < kOwn; ++b) {
    here[b] = bodies[32 * b + threadIdx.x % 32];
    own_seed[b] = seeds[32 * b + threadIdx.x % 32];
  }
  for (int first = 0; first < count; first += kTile) {
    __syncthreads();
    stage_all(first, kTile);
#pragma unroll 4
    for (int step = 0; step < kTile / kWarps; ++step) {
      const int j = step * kWarps + threadIdx.x / 32;
      const Four there = bodies[j], seed = seeds[j];
      for (int b = 0; b < kOwn; ++b) {
        float d[3], net[3], r2 = kSoftening, along = 0, seen = 0;
        for (int k = 0; k < 3; ++k) {
          d[k] = there.at[k] - here[b].at[k];
          net[k] = here[b].at[3] * seed.at[k] - there.at[3] * own_seed[b].at[k];
          r2 += d[k] * d[k];
          along += d[k] * net[k];
          seen += d[k] * seed.at[k];
        }
        const float inverse = rsqrtf(r2), square = inverse * inverse, cube = square * inverse;
        along *= 3 * square;
        for (int k = 0; k < 3; ++k) sum[b].at[k] += cube * (net[k] - along * d[k]);
        sum[b].at[3] -= cube * seen;
      }
    }
  }
  finish(bodies, sum, dpos, dmass);
}

inline ffi::Error value(cudaStream_t stream, In pos, In mass, Out acc) {
  const int count = length(mass, 0);
  if (count % kTile) return unfit();
  attract<<<count / kBodies, kBlock, 0, stream>>>(as<float>(pos), as<float>(mass), as<float>(acc),
                                                  count);
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In pos, In mass, In dacc, Out dpos, Out dmass) {
  const int count = length(mass, 0);
  if (count % kTile) return unfit();
  attract_vjp<<<count / kBodies, kBlock, 0, stream>>>(
      as<float>(pos), as<float>(mass), as<float>(dacc), as<float>(dpos), as<float>(dmass), count);
  return status();
}

}  // namespace nbody

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_NBODY_CUH_
