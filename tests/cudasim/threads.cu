// How threads meet: barriers, warp operations and atomics, and the ways that they fail.

#include "harness.h"

constexpr unsigned kAll = 0xffffffff;

__global__ void Exchange(const int* x, int* y) {
  const int v = x[flat()], lane = threadIdx.x % 32;
  const auto put = [&](int row, int value) { y[row * 64 + flat()] = value; };
  put(0, __shfl_sync(kAll, v, 5));
  put(1, __shfl_sync(kAll, v, lane + 1, 8));
  put(2, __shfl_up_sync(kAll, v, 3, 16));
  put(3, static_cast<int>(__shfl_down_sync(kAll, static_cast<double>(v), 3, 16)));
  put(4, static_cast<int>(__shfl_xor_sync(kAll, static_cast<long long>(v) << 32, 6) >> 32));
  put(5, __ballot_sync(kAll, v % 2));
  put(6, __any_sync(kAll, v == x[0]) + 2 * __all_sync(kAll, flat() != 3));
  put(7, __match_any_sync(kAll, v % 3));
  put(8, __reduce_add_sync(kAll, v));
  put(9, __reduce_min_sync(kAll, -v));
  // Two halves of a warp, each on its own path.
  if (lane < 16) {
    put(10, __shfl_sync(0x0000ffff, v, 0));
  } else {
    put(10, __reduce_max_sync(0xffff0000, v));
  }
  put(11, lane % 4 == 0 ? __activemask() : 0);
  put(12, __syncthreads_count(v % 2));
  put(13, __syncthreads_and(flat() != 3) + 2 * __syncthreads_or(flat() == 3));
}

HANDLER(Warps) { Exchange<<<1, 64, 0, c.stream>>>(c.in<int>(), c.out<int>()); }

__global__ void SumOfLive(const float* x, float* y, int n) {
  __shared__ float values[128];
  if (threadIdx.x >= n) return;
  values[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += values[i];
  y[threadIdx.x] = sum + __popc(__ballot_sync(kAll, 1));
}

HANDLER(EarlyExit) { SumOfLive<<<1, 128, 0, c.stream>>>(c.in(), c.out(), c.n); }

__global__ void Updates(const int* x, int* y, float* sums) {
  const int v = x[flat()];
  auto* unsigned_y = reinterpret_cast<unsigned*>(y);
  atomicAdd(y, v), atomicSub(y + 1, v), atomicMin(y + 2, -v), atomicMax(y + 3, v);
  atomicOr(y + 4, v), atomicXor(y + 5, v), atomicInc(unsigned_y + 6, 9);
  atomicDec(unsigned_y + 7, 9);
  atomicAdd(y + 9, atomicExch(y + 8, v));
  for (int old = y[10], seen = -1; seen != old;) old = atomicCAS(y + 10, seen = old, old + 2 * v);
  atomicAdd_block(sums + blockIdx.x, 0.5F * v);
}

HANDLER(Atomics) {
  cudaMemsetAsync(c.out(), 0, 11 * sizeof(int), c.stream);
  cudaMemsetAsync(c.out(1), 0, 2 * sizeof(float), c.stream);
  Updates<<<2, 32, 0, c.stream>>>(c.in<int>(), c.out<int>(), c.out(1));
}

// Each thread waits for the one after it, which has not yet started when it first looks.
__global__ void Relay(int* y) {
  __shared__ int turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  while (atomicAdd(&turn, 0) != threadIdx.x) {
  }
  y[threadIdx.x] = atomicSub(&turn, 1);
}

HANDLER(Spin) { Relay<<<1, 40, 0, c.stream>>>(c.out<int>()); }

__global__ void Fail(int how, int* y) {
  // clang-format off
  if (how == 0 && threadIdx.x < 16) __syncthreads();  // skipped barrier
  if (how == 1) { if (threadIdx.x % 2) __syncthreads(); else __syncthreads(); }  // NOLINT: two barriers
  // clang-format on
  if (how == 2) {
    for (int i = threadIdx.x; i < 100; i += blockDim.x) __syncthreads();  // uneven loop
  }
  if (how == 3 && threadIdx.x < 16) __syncwarp();  // absent lanes
  if (how == 4) __shfl_sync(1, 0, 0);              // own lane
  assert(how != 5 || threadIdx.x != 7);            // assertion
  if (how == 6) __trap();                          // trap
  if (how == 3) __syncthreads();
  y[threadIdx.x] = how;
}

HANDLER(Fails) { Fail<<<2, 64, 0, c.stream>>>(c.n, c.out<int>()); }

__global__ void AwaitAllBlocks(int* count) {
  atomicAdd(count, 1);
  while (atomicAdd(count, 0) < gridDim.x) {
  }
}

HANDLER(GridBarrier) {
  cudaMemsetAsync(c.out(), 0, sizeof(int), c.stream);
  AwaitAllBlocks<<<2, 1, 0, c.stream>>>(c.out<int>());
}
