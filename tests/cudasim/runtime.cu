// The runtime's memory, stream, event and error calls.

#include <vector>

#include "harness.h"

/// Gives the host's list as the first result.
static void answer(const Call& c, const std::vector<int>& values) {
  cudaMemcpyAsync(c.out(), values.data(), values.size() * sizeof(int), cudaMemcpyDefault, c.stream);
}

// Doubles its operand four times, each in another kind of memory.
HANDLER(Memories) {
  float *plain = nullptr, *pooled = nullptr, *pinned = nullptr, *managed = nullptr;
  cudaMalloc(&plain, c.bytes());
  cudaMallocAsync(&pooled, c.bytes(), c.stream);
  cudaMallocHost(&pinned, c.bytes());
  cudaMallocManaged(&managed, c.bytes());
  MAP(Twice, c.in(), plain, c.n);
  MAP(Twice, plain, pooled, c.n);
  cudaMemcpyAsync(pinned, pooled, c.bytes(), cudaMemcpyDeviceToHost, c.stream);
  cudaFreeAsync(pooled, c.stream);
  struct Job {
    float *from, *to;
    int n;
  } job{pinned, managed, c.n};
  const cudaHostFn_t twice = [](void* data) {
    const Job& job = *static_cast<Job*>(data);
    for (int i = 0; i < job.n; ++i) job.to[i] = 2 * job.from[i];
  };
  cudaLaunchHostFunc(c.stream, twice, &job);
  MAP(Twice, managed, c.out(), c.n);
  cudaStreamSynchronize(c.stream);
  cudaFree(plain), cudaFree(managed), cudaFreeHost(pinned);
}

// Moves columns 1 and 2 of a 4 x 6 matrix to columns 3 and 4, and clears the rest.
HANDLER(Pitched) {
  float* staged = nullptr;
  std::size_t pitch = 0;
  cudaMallocPitch(&staged, &pitch, 8, 4);
  cudaMemset2DAsync(c.out(), 24, 0, 24, 4, c.stream);
  cudaMemcpy2DAsync(staged, pitch, c.in() + 1, 24, 8, 4, cudaMemcpyDeviceToDevice, c.stream);
  cudaMemcpy2DAsync(c.out() + 3, 24, staged, pitch, 8, 4, cudaMemcpyDeviceToDevice, c.stream);
  cudaFree(staged);
}

__global__ void Nothing() {}
__global__ __launch_bounds__(32) void Narrow() {}

HANDLER(Limits) {
  std::vector<int> errors;
  const auto attempt = [&](dim3 grid, dim3 block, std::size_t shared = 0) {
    Nothing<<<grid, block, shared, c.stream>>>();
    errors.push_back(cudaGetLastError());
  };
  attempt(dim3(1, 65535), 1), attempt(1, dim3(4, 4, 64), 48 << 10);
  attempt(0, 1), attempt(1, 0), attempt(1, 1025), attempt(1, dim3(32, 33));
  attempt(1, dim3(1, 1, 65)), attempt(dim3(1, 65536), 1), attempt(dim3(1, 1, 65536), 1);
  attempt(1, 1, (48 << 10) + 1);
  Narrow<<<1, 33, 0, c.stream>>>();
  errors.push_back(cudaGetLastError());
  answer(c, errors);
}

HANDLER(Errors) {
  std::vector<int> seen;
  void* memory = nullptr;
  seen.push_back(cudaMalloc(&memory, std::size_t{1} << 50));
  seen.push_back(cudaStreamSynchronize(c.stream));
  seen.push_back(cudaPeekAtLastError());
  seen.push_back(cudaGetLastError());
  seen.push_back(cudaGetLastError());
  seen.push_back(cudaSetDevice(1));
  seen.push_back(cudaFree(&seen));
  cudaStream_t gone = nullptr;
  cudaStreamCreate(&gone), cudaStreamDestroy(gone);
  seen.push_back(cudaMemsetAsync(c.out(), 0, 4, gone));
  seen.push_back(cudaMemsetAsync(c.out(), 0, 1 << 20, c.stream));
  cudaGetLastError();
  seen.push_back(c.scratch(1, 16) != nullptr);
  seen.push_back(c.scratch(1, 32) != nullptr || c.scratch(1, 12) != nullptr);
  answer(c, seen);
}

__global__ void Trap() { __trap(); }

HANDLER(Sticky) {
  Trap<<<1, 1, 0, c.stream>>>();
  const cudaError_t first = cudaStreamSynchronize(c.stream);
  cudaGetLastError();
  printf("%s, %s\n", cudaGetErrorName(first), cudaGetErrorName(cudaMemset(c.out(), 0, 4)));
  fflush(stdout);
}

HANDLER(Queries) {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  int warp = 0;
  cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, 0);
  unsigned flags = 0;
  cudaStreamGetFlags(c.stream, &flags);
  cudaPointerAttributes operand, host;
  cudaPointerGetAttributes(&operand, c.in());
  cudaPointerGetAttributes(&host, &warp);
  cudaEvent_t start = nullptr, end = nullptr;
  cudaEventCreate(&start), cudaEventCreate(&end);
  cudaEventRecord(start, c.stream), cudaEventRecord(end, c.stream), cudaEventSynchronize(end);
  float elapsed = -1;
  cudaEventElapsedTime(&elapsed, start, end);
  cudaEventDestroy(start), cudaEventDestroy(end);
  answer(c, {properties.maxThreadsPerBlock, warp, flags == cudaStreamNonBlocking,
             operand.type == cudaMemoryTypeDevice, host.type == cudaMemoryTypeUnregistered,
             elapsed >= 0});
}

HANDLER(Unchecked) { Twice<<<1, 2000, 0, c.stream>>>(c.in(), c.out(), c.n); }
