// Kernels beside all manner of code that only nvcc takes.

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <ferrule/ferrule.h>

#if defined(WITH_LIBRARIES)
#include <cublas_v2.h>
#include <cufft.h>
#include <thrust/device_vector.h>

#include <cub/cub.cuh>

static cufftHandle plan;
static thrust::device_vector<float> pool;
using Reduce = cub::BlockReduce<float, 32>;

cublasStatus_t norm(cublasHandle_t handle, Reduce::TempStorage& room, float* x) {
  return cublasSnrm2(handle, 1, x, 1, x);
}

__global__ void total(float* x) {
  __shared__ Reduce::TempStorage room;
  *x = Reduce(room).Sum(*x);
}
#endif

using namespace ferrule;

__device__ int calls;
__constant__ float weights[2] = {3, 5};
extern __shared__ float staged[];
static cudaStream_t last_stream = nullptr;

#define DEFINE_FILL(name, value) \
  __global__ void name(Out<float, "n"> y) { y(threadIdx.x) = value; }
DEFINE_FILL(fill, __half2float(__float2half(1)))

namespace shapes {
template <class T, int N = 2>
struct Scaler {
  __device__ explicit Scaler(int) : factor{T(threadIdx.x)} {}
  FERRULE_INLINE Scaler() : factor{N} {}
  __device__ bool operator<(const Scaler& other) const { return __any_sync(~0u, other.factor); }
  FERRULE_INLINE T operator()(T x) const { return factor * x; }
  T factor;
};
}  // namespace shapes

FERRULE_FUNCTION void ones(Context& ctx, In<float, "n"> x, Out<float, "n"> y) {
#define POWER 3
  last_stream = ctx.stream();
  fill<<<1, x.size(), 0, last_stream>>>(y);
}

template <class T>
FERRULE_KERNEL void cube(In<T> x, Out<T> y) {
  const float2 pair = make_float2(x, 2);
  y = shapes::Scaler<T>()(pow(pair.x, POWER)) / pair.y;
#if defined(__CUDA_ARCH__)
  y += GAIN * weights[x > 0] * x;
#endif
}

// If the overload that Clang cannot read were gone, the other would take its calls.
FERRULE_INLINE float count(double) { return -1; }
FERRULE_INLINE float count(float x) {
#if defined(__CUDA_ARCH__)
  x *= __popc(7);
#endif
  return x;
}

FERRULE_KERNEL void thrice(In<float> x, Out<float> y) { y = count(x); }
