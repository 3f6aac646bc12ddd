// The benchmark's work as one would write it by hand: float32 alone, dense, and unchecked.

#include <cuda_runtime.h>

#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

namespace {

constexpr int kBlock = 256;

unsigned blocks(int64_t threads) { return static_cast<unsigned>((threads + kBlock - 1) / kBlock); }
__device__ int64_t thread_number() { return int64_t{blockIdx.x} * kBlock + threadIdx.x; }

ffi::Error status() {
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
}

__device__ float block_sum(float value) {
  __shared__ float parts[kBlock / 32];
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0U, value, lanes);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
  __syncthreads();
  value = 0;
  for (const float part : parts) value += part;
  return value;
}

__global__ void add(const float4* __restrict__ a, const float4* __restrict__ b,
                    float4* __restrict__ sum, int64_t count) {
  const int64_t i = thread_number();
  if (i >= count) return;
  const float4 x = a[i], y = b[i];
  sum[i] = {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
}

__global__ void kepler(const float* __restrict__ means, const float* __restrict__ eccs,
                       float* __restrict__ anomaly, int64_t count) {
  const int64_t i = thread_number();
  if (i >= count) return;
  const float mean = means[i], ecc = eccs[i];
  float e = mean;
  for (int step = 0; step < 8; ++step) e -= (e - ecc * sinf(e) - mean) / (1 - ecc * cosf(e));
  anomaly[i] = e;
}

__global__ void rms_norm(const float* __restrict__ x, const float* __restrict__ weight,
                         float* __restrict__ y, int n) {
  x += int64_t{blockIdx.x} * n;
  y += int64_t{blockIdx.x} * n;
  float squares = 0;
  for (int i = threadIdx.x; i < n; i += kBlock) squares += x[i] * x[i];
  const float scale = rsqrtf(block_sum(squares) / n + 1e-6f);
  for (int i = threadIdx.x; i < n; i += kBlock) y[i] = x[i] * scale * weight[i];
}

// A thread for each element, so that a warp adds into one row.
__global__ void index_add(const float* __restrict__ rows, const int* __restrict__ index,
                          float* table, unsigned count, unsigned width) {
  const auto i = static_cast<unsigned>(thread_number());
  if (i < count) atomicAdd(table + index[i / width] * width + i % width, rows[i]);
}

__global__ void slope(const float* __restrict__ height, float* __restrict__ rise, int width) {
  const int64_t i = blockIdx.y, j = thread_number();
  if (j < width - 1) rise[i * (width - 1) + j] = height[i * width + j + 1] - height[i * width + j];
}

__global__ void dot(const float* __restrict__ a, const float* __restrict__ b, float* total,
                    int64_t count) {
  float part = 0;
  for (int64_t i = thread_number(); i < count; i += int64_t{gridDim.x} * kBlock)
    part += a[i] * b[i];
  part = block_sum(part);
  if (threadIdx.x == 0) atomicAdd(total, part);
}

ffi::Error run_copy(cudaStream_t stream, In from, Out to) {
  cudaMemcpyAsync(to->typed_data(), from.typed_data(), from.size_bytes(), cudaMemcpyDeviceToDevice,
                  stream);
  return status();
}

ffi::Error run_add(cudaStream_t stream, In a, In b, Out sum) {
  if (a.element_count() % 4) return ffi::Error::InvalidArgument("expected whole groups of four");
  const int64_t count = a.element_count() / 4;
  add<<<blocks(count), kBlock, 0, stream>>>(static_cast<const float4*>(a.untyped_data()),
                                            static_cast<const float4*>(b.untyped_data()),
                                            static_cast<float4*>(sum->untyped_data()), count);
  return status();
}

ffi::Error run_kepler(cudaStream_t stream, In mean, In ecc, Out anomaly) {
  const int64_t count = mean.element_count();
  kepler<<<blocks(count), kBlock, 0, stream>>>(mean.typed_data(), ecc.typed_data(),
                                               anomaly->typed_data(), count);
  return status();
}

ffi::Error run_rms_norm(cudaStream_t stream, In x, In weight, Out y) {
  rms_norm<<<x.dimensions()[0], kBlock, 0, stream>>>(x.typed_data(), weight.typed_data(),
                                                     y->typed_data(), x.dimensions()[1]);
  return status();
}

ffi::Error run_index_add(cudaStream_t stream, In rows, ffi::Buffer<ffi::S32> index, Out table) {
  const int64_t count = rows.element_count();
  cudaMemsetAsync(table->typed_data(), 0, table->size_bytes(), stream);
  index_add<<<blocks(count), kBlock, 0, stream>>>(rows.typed_data(), index.typed_data(),
                                                  table->typed_data(), count, rows.dimensions()[1]);
  return status();
}

ffi::Error run_slope(cudaStream_t stream, In height, Out rise) {
  const dim3 grid(blocks(height.dimensions()[1]), height.dimensions()[0]);
  slope<<<grid, kBlock, 0, stream>>>(height.typed_data(), rise->typed_data(),
                                     height.dimensions()[1]);
  return status();
}

ffi::Error run_dot(cudaStream_t stream, In a, In b, Out total) {
  const int64_t count = a.element_count();
  cudaMemsetAsync(total->typed_data(), 0, sizeof(float), stream);
  dot<<<blocks(count) < 2048 ? blocks(count) : 2048, kBlock, 0, stream>>>(
      a.typed_data(), b.typed_data(), total->typed_data(), count);
  return status();
}

auto first() { return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<In>(); }

constexpr auto kRecordable = ffi::Traits::kCmdBufferCompatible;

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(HandCopy, run_copy, first().Ret<In>(), {kRecordable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(HandAdd, run_add, first().Arg<In>().Ret<In>(), {kRecordable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(HandKepler, run_kepler, first().Arg<In>().Ret<In>(), {kRecordable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(HandRmsNorm, run_rms_norm, first().Arg<In>().Ret<In>(),
                              {kRecordable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(HandIndexAdd, run_index_add,
                              first().Arg<ffi::Buffer<ffi::S32>>().Ret<In>(), {kRecordable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(HandSlope, run_slope, first().Ret<In>(), {kRecordable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(HandDot, run_dot, first().Arg<In>().Ret<In>(), {kRecordable});
