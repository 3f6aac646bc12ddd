// The five-point Laplacian, and its gradient as a gather.
//
// A thread walks down four columns with three rows in registers, and gets the columns beside its
// own from the next lanes. The result's width is a multiple of four and the field's is two more,
// so the field's odd rows are aligned to 16 bytes from their third column on.

#ifndef FERRULE_BENCHMARKS_GPU_BY_HAND_LAPLACE_CUH_
#define FERRULE_BENCHMARKS_GPU_BY_HAND_LAPLACE_CUH_

#include "common.cuh"

namespace laplace {

constexpr int kRows = 32;  // For each thread.

template <int Count>
struct Window {
  float at[Count];
};

template <class P>
__device__ __forceinline__ P load(const float* __restrict__ first) {
  return *reinterpret_cast<const P*>(first);
}

/// Six columns of the field.
__device__ __forceinline__ Window<6> field_window(const float* __restrict__ first, bool is_odd) {
  const Four own = load<Four>(first + 2 * is_odd);
  const bool is_edge = threadIdx.x % 32 == (is_odd ? 0 : 31);
  Two more{};
  if (is_edge) more = load<Two>(first + 4 * !is_odd);
  for (int k = 0; k < 2; ++k) {
    const float beside = is_odd ? __shfl_up_sync(kAllLanes, own.at[2 + k], 1)
                                : __shfl_down_sync(kAllLanes, own.at[k], 1);
    if (!is_edge) more.at[k] = beside;
  }
  if (is_odd) return {more.at[0], more.at[1], own.at[0], own.at[1], own.at[2], own.at[3]};
  return {own.at[0], own.at[1], own.at[2], own.at[3], more.at[0], more.at[1]};
}

/// `width` is the result's.
__global__ void laplace_strips(const float* __restrict__ field, Four* __restrict__ result,
                               int width) {
  const int top = blockIdx.y * kRows, pitch = width + 2;
  field += top * pitch + 4 * thread_number();
  result += top * (width / 4) + thread_number();
  Window<6> above = field_window(field, false), middle = field_window(field + pitch, true);
#pragma unroll 4
  for (int i = 0; i < kRows; ++i) {
    const Window<6> below = field_window(field + (i + 2) * pitch, i % 2);
    Four sum;
    for (int k = 0; k < 4; ++k) {
      sum.at[k] = above.at[k + 1] + below.at[k + 1] + middle.at[k] + middle.at[k + 2] -
                  4 * middle.at[k + 1];
    }
    result[i * (width / 4)] = sum;
    above = middle;
    middle = below;
  }
}

/// Eight columns of the cotangent, from two before `column`. It is zero beyond its edges.
__device__ __forceinline__ Window<8> cotangent_window(const float* __restrict__ dy, int row,
                                                      int column, int height, int width) {
  const int lane = threadIdx.x % 32, outer = lane == 0 ? column - 2 : column + 4;
  const bool has_row = row >= 0 && row < height;
  Four own{};
  Two more{};
  if (has_row) own = load<Four>(dy + row * width + column);
  if (has_row && (lane == 0 || lane == 31) && outer >= 0 && outer < width) {
    more = load<Two>(dy + row * width + outer);
  }
  Window<8> window{0, 0, own.at[0], own.at[1], own.at[2], own.at[3]};
  for (int k = 0; k < 2; ++k) {
    const float left = __shfl_up_sync(kAllLanes, own.at[2 + k], 1);
    const float right = __shfl_down_sync(kAllLanes, own.at[k], 1);
    window.at[k] = lane == 0 ? more.at[k] : left;
    window.at[6 + k] = lane == 31 ? more.at[k] : right;
  }
  return window;
}

/// `height` and `width` are the cotangent's.
__global__ void laplace_strips_vjp(const float* __restrict__ dy, float* __restrict__ dfield,
                                   int height, int width) {
  const int top = blockIdx.y * kRows, column = 4 * thread_number();
  const int pairs = (blockIdx.y + 1 == gridDim.y ? kRows + 2 : kRows) / 2;
  Window<8> above = cotangent_window(dy, top - 2, column, height, width);
  Window<8> middle = cotangent_window(dy, top - 1, column, height, width);
#pragma unroll 2
  for (int pair = 0; pair < pairs; ++pair) {
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      const int row = top + 2 * pair + odd;
      const Window<8> below = cotangent_window(dy, row, column, height, width);
      const auto sum = [&](int k) {
        return above.at[k + 1] + below.at[k + 1] + middle.at[k] + middle.at[k + 2] -
               4 * middle.at[k + 1];
      };
      float* const first = dfield + row * (width + 2) + column;
      const int own = 2 * odd, rest = 4 * !odd;
      const Four four{sum(own), sum(own + 1), sum(own + 2), sum(own + 3)};
      *reinterpret_cast<Four*>(first + own) = four;
      if (column == (odd ? 0 : width - 4)) {
        const Two two{sum(rest), sum(rest + 1)};
        *reinterpret_cast<Two*>(first + rest) = two;
      }
      above = middle;
      middle = below;
    }
  }
}

inline bool fits(In y) { return length(y, 0) % kRows == 0 && length(y, 1) % (4 * kBlock) == 0; }
inline dim3 grid(In y) { return dim3(length(y, 1) / (4 * kBlock), length(y, 0) / kRows); }

inline ffi::Error value(cudaStream_t stream, In field, Out y) {
  if (!fits(*y)) return unfit();
  laplace_strips<<<grid(*y), kBlock, 0, stream>>>(as<float>(field), as<Four>(y), length(*y, 1));
  return status();
}

inline ffi::Error vjp(cudaStream_t stream, In /*field*/, In dy, Out dfield) {
  if (!fits(dy)) return unfit();
  laplace_strips_vjp<<<grid(dy), kBlock, 0, stream>>>(as<float>(dy), as<float>(dfield),
                                                      length(dy, 0), length(dy, 1));
  return status();
}

}  // namespace laplace

#endif  // FERRULE_BENCHMARKS_GPU_BY_HAND_LAPLACE_CUH_
