// CUB's device calls, used well and badly. nvcc compiles this file with the real CUB.

#include <cub/cub.cuh>

#include "harness.h"

/// Asks for the size of the storage, and then makes the call.
#define TWO_PHASE(call, ...)                          \
  {                                                   \
    size_t bytes = 0;                                 \
    call(nullptr, bytes, __VA_ARGS__);                \
    call(c.scratch<char>(bytes), bytes, __VA_ARGS__); \
  }

struct IsPositive {
  __device__ bool operator()(float x) const { return x > 0; }
};
struct IsNearer {
  __device__ bool operator()(float a, float b) const { return fabsf(a) < fabsf(b); }
};

HANDLER(CubReduces) {
  TWO_PHASE(cub::DeviceReduce::Sum, c.in(), c.out(), c.n, c.stream)
  TWO_PHASE(cub::DeviceReduce::Min, c.in(), c.out() + 1, c.n, c.stream)
  TWO_PHASE(cub::DeviceReduce::Max, c.in(), c.out() + 2, c.n, c.stream)
  TWO_PHASE(cub::DeviceReduce::Reduce, c.in(), c.out() + 3, c.n, cuda::std::plus<>(), 5.F, c.stream)
  TWO_PHASE(cub::DeviceReduce::Max, c.in(), c.out() + 4, 0, c.stream)
  size_t bytes = 0;
  const float error = cub::DeviceScan::InclusiveSum(c.out(), bytes, c.in(), c.out(), c.n, c.stream);
  cudaMemcpyAsync(c.out() + 5, &error, 4, cudaMemcpyHostToDevice, c.stream);
}

HANDLER(CubScans){
    TWO_PHASE(cub::DeviceScan::InclusiveScan, c.in(), c.out(), cuda::maximum<>(), c.n, c.stream)
        TWO_PHASE(cub::DeviceScan::InclusiveSum, c.out(), c.n, c.stream)
            TWO_PHASE(cub::DeviceScan::ExclusiveSum, c.in(), c.out(1), c.n, c.stream)
                TWO_PHASE(cub::DeviceScan::ExclusiveScan, c.out(1), cuda::minimum<>(), -2.F, c.n,
                          c.stream)}

// The second result holds three counts, and then what is flagged.
HANDLER(CubSelects) {
  int* counts = c.out<int>(1);
  TWO_PHASE(cub::DeviceSelect::If, c.in(), c.out(), counts, c.n / 2, IsPositive(), c.stream)
  TWO_PHASE(cub::DeviceSelect::Unique, c.in(), c.out() + c.n / 2, counts + 1, c.n / 2, c.stream)
  TWO_PHASE(cub::DeviceSelect::Flagged, c.in(), c.in() + 1, c.out(1) + 3, counts + 2, 9, c.stream)
}

__global__ void Count(int* y, int n) {
  if (flat() < n) y[flat()] = flat();
}

HANDLER(CubSortsPairs) {
  int* order = c.scratch<int>(c.n);
  MAP(Count, order, c.n);
  TWO_PHASE(cub::DeviceRadixSort::SortPairsDescending, c.in(), c.out(), order, c.out<int>(1), c.n,
            0, 32, c.stream)
}

HANDLER(CubSortsKeys) {
  cudaMemcpyAsync(c.out(), c.in(), c.bytes(), cudaMemcpyDeviceToDevice, c.stream);
  cub::DoubleBuffer<int> keys(c.out<int>(), c.scratch<int>(c.n));
  TWO_PHASE(cub::DeviceRadixSort::SortKeys, keys, c.n, 28, 32, c.stream)
  cudaMemcpyAsync(c.out(1), keys.Current(), c.bytes(), cudaMemcpyDeviceToDevice, c.stream);
  cudaMemcpyAsync(c.out(), c.in(), c.bytes(), cudaMemcpyDeviceToDevice, c.stream);
  TWO_PHASE(cub::DeviceMergeSort::SortKeys, c.out(), c.n, IsNearer(), c.stream)
}

HANDLER(CubNoStream){
    TWO_PHASE(cub::DeviceReduce::Sum, c.in(), c.out(), c.n)  // CubNoStream: wrong-stream
}

HANDLER(CubTooMany) {
  const int n = c.n + 1;
  TWO_PHASE(cub::DeviceReduce::Max, c.in(), c.out(), n, c.stream)  // CubTooMany: out-of-bounds
}

HANDLER(CubCramped) {
  using cub::DeviceScan;
  size_t bytes = 0;
  DeviceScan::InclusiveSum(nullptr, bytes, c.out(), c.n, c.stream);
  char* room = c.scratch<char>(bytes / 2);
  DeviceScan::InclusiveSum(room, bytes, c.in(), c.out(), 9, c.stream);  // CubCramped: out-of-bounds
}
