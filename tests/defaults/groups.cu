// Kernels that only the toolkit's own headers declare enough for.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <ferrule/ferrule.h>
#include <mma.h>

using namespace ferrule;

FERRULE_KERNEL void in_range(Team team, In<float, "n"> x, In<int32_t> k, Out<float> y) {
#if defined(__CUDA_ARCH__)
  namespace groups = cooperative_groups;
  __shared__ float parts[32];
  const auto warp = groups::tiled_partition<32>(groups::this_thread_block());
  parts[warp.thread_rank()] = groups::reduce(warp, x(k), groups::plus<float>());
  team.once([&] { y = parts[0]; });
#endif
}

FERRULE_KERNEL void races(Team team, In<float, "n"> x, In<int32_t> k, Out<float> y) {
#if defined(__CUDA_ARCH__)
  float sum = 0;
  team.for_each(x.size(), [&](int64_t i) { sum += x(i); });  // races
  cooperative_groups::this_thread_block().sync();
  team.once([&] { y = sum * float(k); });
#endif
}

FERRULE_KERNEL void strays(In<float, "n"> x, In<int32_t> k, Out<float> y) {
#if defined(__CUDA_ARCH__)
  namespace wmma = nvcuda::wmma;
  __shared__ float tile[256];
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> part;
  wmma::fill_fragment(part, 1);
  wmma::store_matrix_sync(tile, part, 16, wmma::mem_row_major);
  y = tile[0] * x.data()[k];  // strays
#endif
}
