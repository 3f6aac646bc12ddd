// SwiGLU, with 16 bytes of each array for a thread.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_ELEMENTWISE_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_ELEMENTWISE_CUH_

#include <cuda_bf16.h>

#include "common.cuh"

namespace elementwise {

template <class T>
using Wide = Pack<T, 16 / sizeof(T)>;

__device__ __forceinline__ float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

template <class T>
__device__ __forceinline__ void forward(const Wide<T>* __restrict__ gates,
                                        const Wide<T>* __restrict__ ups, Wide<T>* __restrict__ ys) {
  const int i = thread_number();
  const Wide<T> gate = gates[i], up = ups[i];
  Wide<T> y;
#pragma unroll
  for (int k = 0; k < y.kCount; ++k) {
    const float x = gate.at[k];
    y.at[k] = x * sigmoid(x) * float(up.at[k]);
  }
  ys[i] = y;
}

template <class T>
__device__ __forceinline__ void backward(const Wide<T>* __restrict__ gates,
                                         const Wide<T>* __restrict__ ups,
                                         const Wide<T>* __restrict__ dys,
                                         Wide<T>* __restrict__ dgates, Wide<T>* __restrict__ dups) {
  const int i = thread_number();
  const Wide<T> gate = gates[i], up = ups[i], dy = dys[i];
  Wide<T> dgate, dup;
#pragma unroll
  for (int k = 0; k < dy.kCount; ++k) {
    const float x = gate.at[k], share = sigmoid(x), passed = float(dy.at[k]) * share;
    dgate.at[k] = passed * float(up.at[k]) * (1 + x - x * share);
    dup.at[k] = passed * x;
  }
  dgates[i] = dgate;
  dups[i] = dup;
}

using Eight = Wide<__nv_bfloat16>;

__global__ void swiglu_f32(const Four* gate, const Four* up, Four* y) {
  forward<float>(gate, up, y);
}

__global__ void swiglu_bf16(const Eight* gate, const Eight* up, Eight* y) {
  forward<__nv_bfloat16>(gate, up, y);
}

__global__ void swiglu_f32_vjp(const Four* gate, const Four* up, const Four* dy, Four* dgate,
                               Four* dup) {
  backward<float>(gate, up, dy, dgate, dup);
}

__global__ void swiglu_bf16_vjp(const Eight* gate, const Eight* up, const Eight* dy, Eight* dgate,
                                Eight* dup) {
  backward<__nv_bfloat16>(gate, up, dy, dgate, dup);
}

constexpr int kBlockBytes = 16 * kBlock;

inline ffi::Error value(cudaStream_t stream, In gate, In up, Out y) {
  if (gate.size_bytes() % kBlockBytes) return unfit();
  const int blocks = gate.size_bytes() / kBlockBytes;
  if (gate.element_type() == ffi::F32) {
    swiglu_f32<<<blocks, kBlock, 0, stream>>>(as<Four>(gate), as<Four>(up), as<Four>(y));
  } else {
    swiglu_bf16<<<blocks, kBlock, 0, stream>>>(as<Eight>(gate), as<Eight>(up), as<Eight>(y));
  }
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In gate, In up, In dy, Out dgate, Out dup) {
  if (gate.size_bytes() % kBlockBytes) return unfit();
  const int blocks = gate.size_bytes() / kBlockBytes;
  if (gate.element_type() == ffi::F32) {
    swiglu_f32_vjp<<<blocks, kBlock, 0, stream>>>(as<Four>(gate), as<Four>(up), as<Four>(dy),
                                                  as<Four>(dgate), as<Four>(dup));
  } else {
    swiglu_bf16_vjp<<<blocks, kBlock, 0, stream>>>(as<Eight>(gate), as<Eight>(up), as<Eight>(dy),
                                                   as<Eight>(dgate), as<Eight>(dup));
  }
  return status();
}

}  // namespace elementwise

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_ELEMENTWISE_CUH_
