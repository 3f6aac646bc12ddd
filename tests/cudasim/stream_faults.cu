// Handlers whose host code has a fault, and correct ones that resemble them. A comment of the form
// `Name: kind` marks each line that the simulator must report. It must report nothing else.

#include <algorithm>
#include <vector>

#include "harness.h"

static cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, flags);
  return stream;
}

static void wait_for(cudaStream_t waiter, cudaStream_t source) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, source);
  cudaStreamWaitEvent(waiter, event);
  cudaEventDestroy(event);
}

static float* allocate(std::size_t bytes) {
  float* memory = nullptr;
  cudaMalloc(&memory, bytes);
  return memory;
}

#define ON(stream, ...) Twice<<<c.blocks(), 128, 0, stream>>>(__VA_ARGS__, c.n)

__global__ void Accumulate(const float* x, float* y, int n) {
  if (flat() < n) atomicAdd(y + flat() / 2, x[flat()]);
}

// ---- Streams

HANDLER(ZeroesOnDefault) {
  const std::vector<float> none(c.n);
  const float* zeros = none.data();
  cudaMemset(c.out(), 0, c.bytes());                          // ZeroesOnDefault: wrong-stream
  cudaMemcpy(c.out(1), zeros, c.bytes(), cudaMemcpyDefault);  // ZeroesOnDefault: wrong-stream
  MAP(Accumulate, c.in(), c.out(), c.n);
  MAP(Accumulate, c.in(), c.out(1), c.n);
}

HANDLER(ZeroesOnStream) {
  const std::vector<float> zeros(c.n);
  cudaMemsetAsync(c.out(), 0, c.bytes(), c.stream);
  cudaMemcpyAsync(c.out(1), zeros.data(), c.bytes(), cudaMemcpyDefault, c.stream);
  MAP(Accumulate, c.in(), c.out(), c.n);
  MAP(Accumulate, c.in(), c.out(1), c.n);
}

__global__ void AddInto(float* x) {
  atomicAdd(x, 1);  // Scatter: input-modified
}

HANDLER(Scatter) {
  AddInto<<<1, 8>>>(c.in());  // Scatter: wrong-stream
  cudaDeviceSynchronize();    // Scatter: host-sync
}

HANDLER(ScatterFixed) {
  cudaMemcpyAsync(c.out(), c.in(), c.bytes(), cudaMemcpyDeviceToDevice, c.stream);
  AddInto<<<1, 8, 0, c.stream>>>(c.out());
}

HANDLER(Unjoined) {
  static cudaStream_t side = new_stream();
  wait_for(side, c.stream);
  ON(side, c.in(), c.out());  // Unjoined: wrong-stream
}

HANDLER(Unforked) {
  static cudaStream_t side = new_stream();
  ON(side, c.in(), c.out());  // Unforked: wrong-stream
  wait_for(c.stream, side);
}

HANDLER(JoinedTooEarly) {
  cudaStream_t side = new_stream();
  wait_for(side, c.stream);
  wait_for(c.stream, side);
  ON(side, c.in(), c.out());  // JoinedTooEarly: wrong-stream
  cudaStreamDestroy(side);
}

HANDLER(ForkedTooEarly) {
  float* middle = c.scratch(c.n);
  cudaStream_t side = new_stream();
  wait_for(side, c.stream);
  ON(c.stream, c.in(), middle);
  ON(side, middle, c.out());  // ForkedTooEarly: wrong-stream
  wait_for(c.stream, side);
}

HANDLER(PerThread) {
  ON(cudaStreamPerThread, c.in(), c.out());  // PerThread: wrong-stream
  cudaStreamSynchronize(cudaStreamPerThread);
}

HANDLER(PrivateClearedOnDefault) {
  static float* sums = allocate(c.bytes());
  cudaMemset(sums, 0, c.bytes());  // PrivateClearedOnDefault: wrong-stream
  MAP(Accumulate, c.in(), sums, c.n);
  ON(c.stream, sums, c.out());
}

__constant__ float gain;
__global__ void Amplify(float* y) { *y = gain; }

// The second call's copy can overtake the first call's kernel.
HANDLER(SymbolOnDefault) {
  const float value = 2;
  cudaMemcpyToSymbol(gain, &value, sizeof(value));  // SymbolOnDefault: wrong-stream
  Amplify<<<1, 1, 0, c.stream>>>(c.out());
}

__global__ void EveryOther(const float* x, float* y, int first) {
  y[2 * flat() + first] = x[2 * flat() + first];
}

HANDLER(TwoStreamsInterleave) {
  static cudaStream_t side = new_stream();
  wait_for(side, c.stream);
  EveryOther<<<1, c.n / 2, 0, side>>>(c.in(), c.out(), 0);
  EveryOther<<<1, c.n / 2, 0, c.stream>>>(c.in(), c.out(), 1);
  wait_for(c.stream, side);
}

HANDLER(TableSetUpOnce) {
  static float* const table = [&] {
    float* memory = allocate(c.bytes());
    const std::vector<float> ones(c.n, 1);
    cudaMemset(memory, 0, c.bytes());
    cudaMemcpy(memory, ones.data(), c.bytes() / 2, cudaMemcpyHostToDevice);
    return memory;
  }();
  ON(c.stream, table, c.out());
}

HANDLER(KeptWorkspace) {
  static float* workspace = allocate(c.bytes());
  ON(c.stream, c.in(), workspace);
  ON(c.stream, workspace, c.out());
}

// A blocking stream takes turns with the legacy default stream.
HANDLER(OrderedThroughLegacy) {
  cudaStream_t blocking = new_stream(cudaStreamDefault);
  float* middle = c.scratch(c.n);
  wait_for(blocking, c.stream);
  ON(nullptr, c.in(), middle);
  ON(blocking, middle, c.out());
  wait_for(c.stream, nullptr);
  cudaStreamDestroy(blocking);
}

// ---- The host

HANDLER(WaitsThenCopies) {
  float first = 0;
  cudaStreamSynchronize(c.stream);
  cudaMemcpy(&first, c.in(), sizeof(first), cudaMemcpyDeviceToHost);
  cudaMemcpyAsync(c.out(), &first, sizeof(first), cudaMemcpyHostToDevice, c.stream);
}

CAPTURABLE_HANDLER(Captured) {
  float* memory = nullptr;
  float first = 0;
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaMalloc(&memory, 4);                                           // Captured: host-sync
  cudaMemcpyAsync(&first, c.in(), 4, cudaMemcpyDefault, c.stream);  // Captured: host-sync
  cudaEventRecord(event, c.stream);
  cudaEventSynchronize(event);  // Captured: host-sync
  cudaFree(memory);             // Captured: host-sync
}

CAPTURABLE_HANDLER(CapturedPool) {
  float* middle = nullptr;
  cudaMallocAsync(&middle, c.bytes(), c.stream);
  ON(c.stream, c.in(), middle);
  ON(c.stream, middle, c.out());
  cudaFreeAsync(middle, c.stream);
}

HANDLER(HostCopies) {
  std::vector<float> copy(c.n);
  std::copy_n(c.in(), c.n, copy.begin());  // HostCopies: host-access
  memset(c.out(), 0, 8);                   // HostCopies: host-access
}

HANDLER(PinnedReadEarly) {
  float* pinned = nullptr;
  cudaMallocHost(&pinned, 4);
  cudaMemcpyAsync(pinned, c.in(), 4, cudaMemcpyDeviceToHost, c.stream);
  const float first = *pinned;  // PinnedReadEarly: host-access
  cudaStreamSynchronize(c.stream);
  const float both = first + *pinned;
  cudaMemcpyAsync(c.out(), &both, 4, cudaMemcpyHostToDevice, c.stream);
}

__global__ void Fetch(const float* x, float* y) {
  *y = *x;  // HeapPointer: host-access, StaticPointer: host-access, Freed: stale-pointer
}

HANDLER(HeapPointer) {
  const std::vector<float> weights(4);
  Fetch<<<1, 1, 0, c.stream>>>(weights.data(), c.out());
}

HANDLER(StaticPointer) {
  static const float kWeights[] = {1, 2};
  Fetch<<<1, 1, 0, c.stream>>>(kWeights, c.out());
}

HANDLER(NoBlocks) {
  Fetch<<<c.n / 1000, 128, 0, c.stream>>>(c.in(), c.out());  // NoBlocks: launch-config
  cudaGetLastError();
}

HANDLER(LongCopy) {
  cudaMemsetAsync(c.out(), 0, 2 * c.bytes(), c.stream);  // LongCopy: out-of-bounds
}

// ---- Lifetimes

HANDLER(Freed) {
  float* memory = allocate(4);
  cudaFree(memory);
  Fetch<<<1, 1, 0, c.stream>>>(memory, c.out());
}

__global__ void Store(float* y) {
  *y = 1;  // KeptResult: stale-pointer, KeptScratch: stale-pointer
}

HANDLER(KeptResult) {
  static float* kept = c.out();
  Store<<<1, 1, 0, c.stream>>>(kept);
}

HANDLER(KeptScratch) {
  static float* kept = c.scratch(1);
  Store<<<1, 1, 0, c.stream>>>(kept);
}
