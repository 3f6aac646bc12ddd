// `PlainAdd` as a CUDA kernel with a thread for each element, for the simulator.

#include <cuda_runtime.h>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

__global__ void add_elements(const float* a, const float* b, float* sum, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

ffi::Error add(cudaStream_t stream, Floats a, Floats b, ffi::Result<Floats> sum) {
  const int count = a.element_count();
  add_elements<<<count / 256 + 1, 256, 0, stream>>>(a.typed_data(), b.typed_data(),
                                                    sum->typed_data(), count);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(SimulatedAdd, add,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>());
