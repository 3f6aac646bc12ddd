// CUB's warp and block calls, used well and badly. nvcc compiles this file with the real CUB.

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/functional>

#include "harness.h"

/// The map x -> a x + b. Composing two depends on their order.
struct Affine {
  unsigned a, b;
  double padding;
};
struct Compose {
  __device__ Affine operator()(const Affine& f, const Affine& g) const {
    return {g.a * f.a, g.a * f.b + g.b};
  }
};

struct Running {
  int total;
  __device__ int operator()(int more) { return (total += more) - more; }
};

// A block of 20 x 4 threads, whose last warp is not full. Each writes a column of y.
__global__ void InBlock(const int* x, int (*y)[80]) {
  using Reduce = cub::BlockReduce<int, 20, cub::BLOCK_REDUCE_RAKING, 4>;
  using Scan = cub::BlockScan<int, 20, cub::BLOCK_SCAN_WARP_SCANS, 4>;
  __shared__ union {
    Reduce::TempStorage reduce;
    Scan::TempStorage scan;
  } storage;
  const int t = threadIdx.y * 20 + threadIdx.x;
  int pair[2] = {x[2 * t], x[2 * t + 1]};
  const auto first = [&](int value) { return __syncthreads(), t ? 0 : value; };
  y[0][t] = first(Reduce(storage.reduce).Sum(pair));
  y[1][t] = first(Reduce(storage.reduce).Reduce(x[t], cuda::maximum<>(), 41));
  Scan(storage.scan).ExclusiveSum(x[t], y[2][t], y[3][t]);
  __syncthreads();
  Scan(storage.scan).ExclusiveScan(x[t], y[4][t], 300, cuda::minimum<>());
  __syncthreads();
  Scan(storage.scan).InclusiveSum(pair, pair);
  y[5][t] = pair[0], y[6][t] = pair[1];
  Running running{7};
  for (int tile = 0; tile < 2; ++tile) {
    __syncthreads();
    Scan(storage.scan).ExclusiveSum(x[80 * tile + t], y[7 + tile][t], running);
  }
  Affine map{3, unsigned(x[t])};
  cub::BlockScan<Affine, 20, cub::BLOCK_SCAN_RAKING, 4>().InclusiveScan(map, map, Compose());
  y[9][t] = map.b;
}
HANDLER(CubBlock) { InBlock<<<1, dim3(20, 4), 0, c.stream>>>(c.in<int>(), c.out<int[80]>()); }

__global__ void InWarps(const int* x, int (*y)[64]) {
  using Reduce = cub::WarpReduce<int>;
  using Scan = cub::WarpScan<int, 8>;
  using Odd = cub::WarpReduce<int, 5>;
  __shared__ Reduce::TempStorage reduce[2];
  __shared__ Scan::TempStorage scan[8];
  __shared__ Odd::TempStorage odd[2];
  const int t = threadIdx.x, lane = t % 32;
  const int sum = Reduce(reduce[t / 32]).Sum(x[t], 20);
  y[0][t] = lane ? 0 : sum;
  y[1][t] = y[2][t] = y[3][t] = 0;
  if (t / 8 != 2) Scan(scan[t / 8]).InclusiveSum(x[t], y[1][t], y[2][t]);
  if (lane >= 5) return;
  const int most = Odd(odd[t / 32]).Reduce(x[t], cuda::maximum<>());
  if (lane == 0) y[3][t] = most;
}
HANDLER(CubWarps) { InWarps<<<1, 64, 0, c.stream>>>(c.in<int>(), c.out<int[64]>()); }

using Total = cub::BlockReduce<float, 128>;

__global__ void EveryThreadReads(const float* x, float* y) {
  __shared__ Total::TempStorage storage;
  y[flat()] = Total(storage).Sum(x[flat()]);
}
HANDLER(CubEveryThread) { MAP(EveryThreadReads, c.in(), c.out()); }

// Taking turns between two is safe, as each call has a barrier.
__global__ void Alternate(const float* x, float* y) {
  __shared__ Total::TempStorage storage[2];
  float sum = 0;
  for (int i = 0; i < 4; ++i) sum += Total(storage[i % 2]).Sum(x[flat()] * i);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
HANDLER(CubAlternates) { MAP(Alternate, c.in(), c.out()); }

__global__ void Reuse(const float* x, float* y) {
  __shared__ Total::TempStorage storage;
  float sum = 0;
  for (int i = 0; i < 2; ++i) sum += Total(storage).Sum(x[flat()] + i);  // CubReuses: data-race
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
HANDLER(CubReuses) { MAP(Reuse, c.in(), c.out()); }

__global__ void SomeThreads(const float* x, float* y) {
  __shared__ Total::TempStorage storage;
  if (threadIdx.x < 64) y[flat()] = Total(storage).Sum(x[flat()]);  // CubDiverges: crash
}
HANDLER(CubDiverges) { MAP(SomeThreads, c.in(), c.out()); }
