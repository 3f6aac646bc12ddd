// The ways to write kernels, launches and device variables.

#include <cooperative_groups.h>
#include <cuda_pipeline_primitives.h>

#include <cuda/std/type_traits>

#include "harness.h"

// ---- Launches: each adds a power of two to y[0], so that the sum shows which ran.

namespace outer::inner {
template <class T, int kAmount>
__global__ void Add(T* y) {
  *y += kAmount;
}
}  // namespace outer::inner

template <class T>
struct Box {
  T value;
};
struct Pair {
  int a, b;
};

template <class T>
__global__ void Deduced(int* y, Box<T> box) {
  *y += box.value;
}
__global__ void Overloaded(int* y, int amount) { *y += amount; }
__global__ void Overloaded(int* y, const int* absent, Pair pair, int more = 8) {
  *y += (absent ? 0 : pair.a + pair.b) + more;
}
void __global__ __launch_bounds__(64, 2) Bounded(int* y, int amount) {
  amount += threadIdx.x;  // Each thread has its own copy.
  if (threadIdx.x == 3) *y += amount - 3;
}
template <class Function, class... Rest>
__global__ void Apply(Function function, Rest... rest) {
  function(rest...);
}
extern "C" __global__ void Plain(int* y, int amount);

template <class T>
int operator<<(Box<T> box, int shift) {
  return box.value << shift;
}

struct Launcher {
  void (*kernels[1])(int*, int);
  void Run(const Call& c) const { this->kernels[0]<<<1, 1, 0, c.stream>>>(c.out<int>(), 128); }
};

#define ONCE(...) __VA_ARGS__<<<1, 1, 0, c.stream>>>

static int same(int n) { return n; }

HANDLER(Launches) {
  int* y = c.out<int>();
  void* not_a_kernel = (void*)same;
  if (reinterpret_cast<int (*)(int)>(not_a_kernel)(1) != 1) return;
  cudaMemsetAsync(y, 0, sizeof(int), c.stream);
  ONCE(::outer::inner::Add<int, 1>)(y);
  // clang-format off
  if (y) Deduced<<<dim3{1, 1}, Box<Box<int>>{{2}}.value.value >> 1, 0, c.stream>>>(y, Box<int>{2});
  // clang-format on
  Overloaded<<<1, 1, 0, c.stream>>>(y, 4.5);
  // NOLINTNEXTLINE(modernize-use-nullptr): a literal 0 must still convert to a pointer.
  Overloaded<<<1, 1, 0, c.stream>>>(y, 0, {7, 9});
  int evaluations = 32;
  Bounded<<<1, 64, 0, c.stream>>>(y, evaluations++);
  const int amount = 2 * (evaluations - 1);
  Apply<<<1, 1, 0, c.stream>>>([=] __device__(int* to) { *to += amount; }, y);
  Launcher{{Plain}}.Run(c);
  void (*pointer)(int*, int) = Plain;
  // clang-format off
  if (y) (*pointer) << <1, 1, 0,
      c.stream >> > (y,
                     operator<<<int>(Box<int>{1}, 8));
  // clang-format on
  const char* text = "Plain<<<1, 1>>>(y) __shared__";
  int next = text[5] == '<' ? 512 : 0;
  void* arguments[] = {&y, &next};
  cudaLaunchKernel((void*)Plain, 1, 1, arguments, 0, c.stream);
  cudaLaunchKernel(reinterpret_cast<const void*>(&outer::inner::Add<int, 1024>), 1, 1, arguments, 0,
                   c.stream);
  cudaLaunchKernel(outer::inner::Add<int, 2048>, 1, 1, arguments, 0, c.stream);
  const cudaLaunchConfig_t config{1, 1, 0, c.stream};
  cudaLaunchKernelEx(&config, Plain, y, 4096);
}

extern "C" __global__ void Plain(int* y, int amount) { *y += amount; }

// ---- Grids

__global__ void Coordinates(int* y) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  __syncthreads();
  int* own = y + std::size_t{6} * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  own[0] = blockIdx.z, own[1] = blockIdx.y, own[2] = blockIdx.x;
  own[3] = threadIdx.z, own[4] = threadIdx.y, own[5] = threadIdx.x;
}

HANDLER(Grid) {
  const dim3 gridDim(4, 3, 2), blockDim(7, 5, 3);
  Coordinates<<<gridDim, blockDim, 0, c.stream>>>(c.out<int>());
}

HANDLER(Doubles) { MAP(Twice, c.in(), c.out(), c.n); }

// ---- Shared memory

template <int kTile>
__global__ void Square(const float* x, float* y, int side) {
  __shared__ float a[kTile][kTile], b[kTile][kTile + 1];
  const int row = blockIdx.y * kTile + threadIdx.y, column = blockIdx.x * kTile + threadIdx.x;
  const auto product = [](int k) { return a[threadIdx.y][k] * b[k][threadIdx.x]; };
  float sum = 0;
  for (int start = 0; start < side; start += kTile) {
    a[threadIdx.y][threadIdx.x] = x[row * side + start + threadIdx.x];
    b[threadIdx.y][threadIdx.x] = x[(start + threadIdx.y) * side + column];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kTile; ++k) sum += product(k);
    __syncthreads();
  }
  y[row * side + column] = sum;
}

HANDLER(MatrixSquare) { Square<8><<<dim3(4, 4), dim3(8, 8), 0, c.stream>>>(c.in(), c.out(), 32); }

extern __shared__ __align__(16) unsigned char pool[];
__shared__ int everywhere;

template <class T>
__global__ void Flip(const T* x, T* y, int n) {
  extern __shared__ float alias[];
  static __shared__ union {
    Box<int> box;
    float other;
  } last;
  if (threadIdx.x == 0) last.box.value = n, everywhere = 1;
  for (int i = threadIdx.x; i < n; i += blockDim.x) reinterpret_cast<T*>(pool)[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = alias[last.box.value - everywhere - i];
}

HANDLER(Reverse) {
  cudaFuncSetAttribute(Flip<float>, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10);
  Flip<<<1, 1024, c.bytes(), c.stream>>>(c.in(), c.out(), c.n);
}

__global__ void Fresh(float* y) {
  __shared__ float left_over;
  y[blockIdx.x] = left_over;
  left_over = 1;
}

HANDLER(Uninitialised) { Fresh<<<2, 1, 0, c.stream>>>(c.out()); }

template <class T>
struct Tile {
  T* rows;
  template <int kZeros>
  __device__ void load(const T* from) {
    __pipeline_memcpy_async(rows + threadIdx.x, from + threadIdx.x, sizeof(T), kZeros);
    __pipeline_commit();
  }
};
struct Loads {
  int load;
};

template <class T>
__global__ void Stage(const T* x, T* y, Loads most) {
  __shared__ cuda::std::remove_const_t<T> rows[32];
  Tile<T> tile{rows};
  // Only nvcc takes the call without `template`. The comparisons look much the same.
  if (most.load < 2 && blockDim.x > (1)) tile.load<4>(x);
  __pipeline_wait_prior(0);
  if (syncthreads_or(threadIdx.x == 3)) y[threadIdx.x] = rows[31 - threadIdx.x];
}

HANDLER(Staged) { Stage<<<1, 32, 0, c.stream>>>(c.in<float4>(), c.out<float4>(), Loads{1}); }

// ---- Device variables

__constant__ float coefficients[3], offset = 0.5F;
namespace counters {
static __device__ unsigned calls{0};
}
__device__ __noinline__ float Negate(float x) { return -x; }
__device__ float (*finish)(float) = Negate;

__global__ void Horner(const float* x, float* y, int n) {
  if (flat() >= n) return;
  const float v = x[flat()];
  y[flat()] = finish((coefficients[2] * v + coefficients[1]) * v + coefficients[0] + offset);
  atomicAdd(&counters::calls, 1);
}

HANDLER(Polynomial) {
  const float low[2] = {1, 2};
  cudaMemcpyToSymbolAsync(coefficients, low, sizeof(low), 0, cudaMemcpyHostToDevice, c.stream);
  cudaMemcpyToSymbolAsync(coefficients, c.in(), 4, 8, cudaMemcpyDeviceToDevice, c.stream);
  void* calls = nullptr;
  cudaGetSymbolAddress(&calls, counters::calls);
  cudaMemsetAsync(calls, 0, sizeof(unsigned), c.stream);
  MAP(Horner, c.in(), c.out(), c.n);
  cudaMemcpyFromSymbolAsync(c.out(1), counters::calls, 4, 0, cudaMemcpyDeviceToDevice, c.stream);
}

__global__ void Say(const float* x) { printf("thread %d has %.1f\n", flat(), x[flat()]); }

HANDLER(Print) {
  Say<<<2, 1, 0, c.stream>>>(c.in());
  fflush(stdout);
}
