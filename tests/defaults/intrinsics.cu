// Kernels that reach CUDA's intrinsics.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_KERNEL void bits(In<uint32_t> x, In<int32_t> by, Out<int32_t> y) {
#if defined(__CUDA_ARCH__)
  const int powers[] = {1, 2, 4, 8};
  y = powers[__popc(x)] / by;
#endif
}

FERRULE_KERNEL void histogram(Index<"n"> i, In<float, "n"> x, Out<float, "4"> y, int width = 1) {
#if defined(__CUDA_ARCH__)
  atomicAdd(y.data() + __float2int_rd(x(i)) / width, __saturatef(x(i)));
#endif
}

FERRULE_KERNEL void captures(Team team, In<float, "n"> x, Out<float> y) {
#if defined(__CUDA_ARCH__)
  float sum = 0;
  team.for_each(x.size(), [&](int64_t i) { sum += __saturatef(x(i)); });
  team.once([&] { y = sum; });
#endif
}

FERRULE_KERNEL void shuffles(Team team, In<float, "n"> x, Out<float> y) {
#if defined(__CUDA_ARCH__)
  __shared__ float parts[32];
  float sum = 0;
  for (int64_t i = threadIdx.x; i < x.size(); i += blockDim.x) sum += x(i);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
  __syncthreads();
  team.once([&] {
    for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) y += parts[warp];
  });
#endif
}

FERRULE_KERNEL void counts(Team team, In<int32_t, "n"> x, Out<int32_t, "4"> y) {
#if defined(__CUDA_ARCH__)
  team.for_each(x.size(), [&](int64_t i) { atomicAdd(&y(x(i)), blockDim.x > 0); });
#endif
}

FERRULE_KERNEL void races(Team team, In<float, "n"> x, Out<float> y) {
#if defined(__CUDA_ARCH__)
  float sum = 0;
  team.for_each(x.size(), [&](int64_t i) { sum += x(i); });
  __syncthreads();
  team.once([&] { y = sum; });
#endif
}

FERRULE_KERNEL void divides(In<int32_t> by, Out<int32_t> y) {
#if defined(__CUDA_ARCH__)
  y = (blockIdx.y + 12) / by;
#endif
}

FERRULE_KERNEL void guarded(In<int32_t> by, Out<int32_t> y) {
#if defined(__CUDA_ARCH__)
  require(by > 0, "by must be positive");
  y = int(blockIdx.y + 12) / by;
#endif
}

struct Pair {
  int first, second;
};

template <int kLength>
FERRULE_KERNEL void forgets(In<uint32_t, "n"> x, Out<int32_t, "4"> y) {
#if defined(__CUDA_ARCH__)
  int one = 1, sum, counts[kLength][2];
  Pair pair /* unset */;
  const Pair ones{one, one}, copy = ones;
  for (int64_t i = 0; i < x.size(); ++i) {
    sum += __popc(x(i));
    counts[x(i) % kLength][blockIdx.y % 2] += copy.second;
    pair.second += int(x(i));
  }
  y(0) = sum, y(1) = counts[3][0], y(2) = pair.second;
  switch (x(0)) {
    case 3:
      int passed;
      passed = 7;
      y(3) = passed;
      break;
    default:
      y(3) = 8;
  }
#endif
}

#include <cub/warp/warp_reduce.cuh>

FERRULE_KERNEL void races_into_cub(Team team, In<float, "n"> x, Out<float> y) {
#if defined(__CUDA_ARCH__)
  __shared__ cub::WarpReduce<float>::TempStorage storage;
  float sum = 0;
  team.for_each(x.size(), [&](int64_t i) { sum += x(i); });
  sum = cub::WarpReduce<float>(storage).Sum(sum);
  team.once([&] { y = sum; });
#endif
}
