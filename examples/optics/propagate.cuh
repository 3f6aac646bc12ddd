// The steps of the propagator on CUDA that are the same whichever library transforms the grid.

#ifndef EXAMPLES_OPTICS_PROPAGATE_CUH_
#define EXAMPLES_OPTICS_PROPAGATE_CUH_

#include <ferrule/ferrule.h>

using Amplitude = ferrule::Complex<float>;
using Given = ferrule::In<Amplitude, "rows,columns">;
using Grid = ferrule::Out<Amplitude, "rows,columns">;

__device__ inline int64_t element() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

/// Pads with zeros, or crops.
__global__ void resize(Given from, Grid to) {
  if (element() >= to.size()) return;
  const int64_t i = element() / to.shape(1), j = element() % to.shape(1);
  to(i, j) = i < from.shape(0) && j < from.shape(1) ? from(i, j) : Amplitude();
}

__global__ void filter(Grid grid, Given transfer, float scale) {
  if (element() < grid.size()) grid.data()[element()] *= transfer.data()[element()] * scale;
}

/// `transform(forward)` queues an unscaled Fourier transform of `grid`, in place, on `stream`.
template <class Transform>
void propagate_through(Grid grid, Given field, Given transfer, Grid result, bool transposed,
                       cudaStream_t stream, Transform transform) {
  const auto blocks = [](Grid array) { return unsigned((array.size() + 255) / 256); };
  resize<<<blocks(grid), 256, 0, stream>>>(field, grid);
  transform(!transposed);
  filter<<<blocks(grid), 256, 0, stream>>>(grid, transfer, 1.0f / float(grid.size()));
  transform(transposed);
  resize<<<blocks(result), 256, 0, stream>>>(grid, result);
}

#endif  // EXAMPLES_OPTICS_PROPAGATE_CUH_
