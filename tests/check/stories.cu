// Mistakes that people make in CUDA handlers, each with its fix. The `fixed` attribute chooses.

#include <cuda_runtime.h>

#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

using Floats = ffi::Buffer<ffi::F32>;

static auto Binding() {
  return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Attr<bool>("fixed");
}

__global__ void AddMoments(const float* x, float* sum, float* squares) {
  atomicAdd(sum, x[threadIdx.x]);
  atomicAdd(squares, x[threadIdx.x] * x[threadIdx.x]);
}

static ffi::Error MomentsImpl(cudaStream_t stream, bool fixed, Floats x, ffi::Result<Floats> sum,
                              ffi::Result<Floats> squares) {
  static const float zero = 0;
  float *first = sum->typed_data(), *second = squares->typed_data();
  if (fixed) {
    cudaMemsetAsync(first, 0, sizeof(float), stream);
    cudaMemsetAsync(second, 0, sizeof(float), stream);
  } else {
    cudaMemset(first, 0, sizeof(float));                               // moments: memset
    cudaMemcpy(second, &zero, sizeof(float), cudaMemcpyHostToDevice);  // moments: memcpy
  }
  AddMoments<<<1, x.element_count(), 0, stream>>>(x.typed_data(), first, second);
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Moments, MomentsImpl,
                              Binding().Arg<Floats>().Ret<Floats>().Ret<Floats>());

__global__ void Square(const float* x, float* y) {
  y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x];
}

struct Plan {
  explicit Plan(cudaStream_t stream) : stream(stream) { cudaMalloc(&temporary, 4096); }
  cudaStream_t stream;
  float* temporary = nullptr;
};

static ffi::Error FourthPowerImpl(cudaStream_t stream, bool fixed, Floats x,
                                  ffi::Result<Floats> y) {
  static Plan plan(stream);
  if (fixed) plan.stream = stream;
  Square<<<1, x.element_count(), 0, plan.stream>>>(x.typed_data(), plan.temporary);  // plan
  Square<<<1, x.element_count(), 0, plan.stream>>>(plan.temporary, y->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(FourthPower, FourthPowerImpl, Binding().Arg<Floats>().Ret<Floats>());

__global__ void AddOnes(const int32_t* ids, float* table) {
  atomicAdd(&table[ids[threadIdx.x]], 1.0f);  // scatter: add
}

static ffi::Error CountIntoImpl(cudaStream_t stream, bool fixed, Floats table,
                                ffi::Buffer<ffi::S32> ids, ffi::Result<Floats> result) {
  float *old = table.typed_data(), *updated = result->typed_data();
  if (fixed) {
    cudaMemcpyAsync(updated, old, table.size_bytes(), cudaMemcpyDeviceToDevice, stream);
    AddOnes<<<1, ids.element_count(), 0, stream>>>(ids.typed_data(), updated);
  } else {
    AddOnes<<<1, ids.element_count()>>>(ids.typed_data(), old);  // scatter: launch
    cudaDeviceSynchronize();                                     // scatter: sync
    cudaMemcpyAsync(updated, old, table.size_bytes(), cudaMemcpyDeviceToDevice, stream);
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(CountInto, CountIntoImpl,
                              Binding().Arg<Floats>().Arg<ffi::Buffer<ffi::S32>>().Ret<Floats>());

__global__ void Accumulate(const float* x, float* y) {
  y[threadIdx.x] += x[threadIdx.x];  // accumulate
}

static ffi::Error AccumulatedImpl(cudaStream_t stream, bool fixed, Floats x,
                                  ffi::Result<Floats> y) {
  if (fixed) cudaMemsetAsync(y->typed_data(), 0, y->size_bytes(), stream);
  Accumulate<<<1, x.element_count(), 0, stream>>>(x.typed_data(), y->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Accumulated, AccumulatedImpl, Binding().Arg<Floats>().Ret<Floats>());
