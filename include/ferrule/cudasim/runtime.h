// The part of CUDA's runtime API that the simulator has.
//
// The functions have C++ linkage, so they never meet those of a real runtime in the same process.

#pragma once

#include <stddef.h>

#include <utility>

#include "ferrule/cudasim/vectors.h"

#define FERRULE_CUDASIM_ERRORS(X)                                                    \
  X(cudaSuccess, 0, "no error")                                                      \
  X(cudaErrorInvalidValue, 1, "invalid argument")                                    \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                   \
  X(cudaErrorInitializationError, 3, "initialization error")                         \
  X(cudaErrorCudartUnloading, 4, "driver shutting down")                             \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")              \
  X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                        \
  X(cudaErrorInvalidSymbol, 13, "invalid device symbol")                             \
  X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")                     \
  X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")        \
  X(cudaErrorMissingConfiguration, 52, "__global__ function call is not configured") \
  X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                   \
  X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")                    \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                           \
  X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                  \
  X(cudaErrorNotReady, 600, "device not ready")                                      \
  X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")        \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")   \
  X(cudaErrorAssert, 710, "device-side assert triggered")                            \
  X(cudaErrorMisalignedAddress, 716, "misaligned address")                           \
  X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                       \
  X(cudaErrorNotPermitted, 800, "operation not permitted")                           \
  X(cudaErrorNotSupported, 801, "operation not supported")                           \
  X(cudaErrorUnknown, 999, "unknown error")

/// The simulated device: each attribute's name, field of `cudaDeviceProp` and value.
#define FERRULE_CUDASIM_ATTRIBUTES(X)                                        \
  X(MaxThreadsPerBlock, maxThreadsPerBlock, 1024)                            \
  X(MaxBlockDimX, maxThreadsDim[0], 1024)                                    \
  X(MaxBlockDimY, maxThreadsDim[1], 1024)                                    \
  X(MaxBlockDimZ, maxThreadsDim[2], 64)                                      \
  X(MaxGridDimX, maxGridSize[0], 2147483647)                                 \
  X(MaxGridDimY, maxGridSize[1], 65535)                                      \
  X(MaxGridDimZ, maxGridSize[2], 65535)                                      \
  X(MaxSharedMemoryPerBlock, sharedMemPerBlock, 48 << 10)                    \
  X(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin, 163 << 10)         \
  X(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor, 164 << 10) \
  X(TotalConstantMemory, totalConstMem, 64 << 10)                            \
  X(WarpSize, warpSize, 32)                                                  \
  X(MaxRegistersPerBlock, regsPerBlock, 65536)                               \
  X(MaxRegistersPerMultiprocessor, regsPerMultiprocessor, 65536)             \
  X(MultiProcessorCount, multiProcessorCount, 4)                             \
  X(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor, 2048)          \
  X(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor, 32)              \
  X(ComputeCapabilityMajor, major, 8)                                        \
  X(ComputeCapabilityMinor, minor, 0)                                        \
  X(L2CacheSize, l2CacheSize, 4 << 20)                                       \
  X(ClockRate, clockRate, 1000000)                                           \
  X(MemoryClockRate, memoryClockRate, 1000000)                               \
  X(GlobalMemoryBusWidth, memoryBusWidth, 256)                               \
  X(ConcurrentKernels, concurrentKernels, 1)                                 \
  X(UnifiedAddressing, unifiedAddressing, 1)                                 \
  X(CanMapHostMemory, canMapHostMemory, 1)                                   \
  X(ManagedMemory, managedMemory, 1)                                         \
  X(ConcurrentManagedAccess, concurrentManagedAccess, 1)                     \
  X(MemoryPoolsSupported, memoryPoolsSupported, 1)                           \
  X(Integrated, integrated, 0)                                               \
  X(CooperativeLaunch, cooperativeLaunch, 0)

#define FERRULE_ENUMERATOR(name, value, text) name = (value),
enum cudaError { FERRULE_CUDASIM_ERRORS(FERRULE_ENUMERATOR) };
#undef FERRULE_ENUMERATOR
#define FERRULE_ENUMERATOR(name, field, value) cudaDevAttr##name,
enum cudaDeviceAttr { FERRULE_CUDASIM_ATTRIBUTES(FERRULE_ENUMERATOR) };
#undef FERRULE_ENUMERATOR

using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using CUstream = cudaStream_t;
using CUevent = cudaEvent_t;
using cudaHostFn_t = void (*)(void*);
using cudaStreamCallback_t = void (*)(cudaStream_t, cudaError_t, void*);

#define cudaStreamLegacy (reinterpret_cast<cudaStream_t>(1))
#define cudaStreamPerThread (reinterpret_cast<cudaStream_t>(2))

inline constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1,
                          cudaEventDisableTiming = 2, cudaEventWaitDefault = 0,
                          cudaEventRecordDefault = 0;
inline constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1,
                          cudaHostAllocMapped = 2, cudaHostAllocWriteCombined = 4;
inline constexpr unsigned cudaMemAttachGlobal = 1, cudaMemAttachHost = 2;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};
enum cudaMemoryType {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged
};
enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive,
  cudaStreamCaptureStatusInvalidated
};
enum cudaStreamCaptureMode {
  cudaStreamCaptureModeGlobal,
  cudaStreamCaptureModeThreadLocal,
  cudaStreamCaptureModeRelaxed
};
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout
};
enum cudaSharedCarveout {
  cudaSharedmemCarveoutDefault = -1,
  cudaSharedmemCarveoutMaxL1 = 0,
  cudaSharedmemCarveoutMaxShared = 100
};
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  void* devicePointer;
  void* hostPointer;
};

struct cudaFuncAttributes {
  int maxThreadsPerBlock;
};

struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
      sharedMemPerMultiprocessor;
  int major, minor, warpSize, multiProcessorCount, maxThreadsPerBlock, maxThreadsDim[3],
      maxGridSize[3], maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor, regsPerBlock,
      regsPerMultiprocessor, l2CacheSize, concurrentKernels, unifiedAddressing, canMapHostMemory,
      managedMemory, integrated, cooperativeLaunch, clockRate, memoryClockRate, memoryBusWidth,
      concurrentManagedAccess, memoryPoolsSupported;
};

namespace ferrule::cudasim {

/// A device variable, which CUDA's functions take as itself or by its address.
struct Symbol {
  Symbol(const void* address) : address(address) {}
  template <class T>
  Symbol(const T& variable) : address((const void*)__builtin_addressof(variable)) {}

  const void* address;
};

/// A copy or fill, as rows with a pitch.
struct Transfer {
  struct Side {
    const void* data;
    size_t pitch;
    /// If `data` must be a device variable: how far into it the side starts.
    const size_t* offset;
  };
  const char* function;
  /// Null for the functions that take no stream.
  const cudaStream_t* stream;
  Side to, from;
  size_t width, height;
  cudaMemcpyKind kind;
  /// For a fill, which has no `from`.
  const int* value;
};

}  // namespace ferrule::cudasim

#pragma GCC visibility push(default)

cudaError_t ferrule_transfer(ferrule::cudasim::Transfer transfer);

cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);

cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data);
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

cudaError_t ferrule_allocate(const char* function, void** pointer, size_t bytes,
                             cudaMemoryType type, const cudaStream_t* stream = nullptr);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream);
cudaError_t cudaFreeHost(void* pointer);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer);

cudaError_t cudaGetSymbolAddress(void** pointer, ferrule::cudasim::Symbol symbol);
cudaError_t cudaGetSymbolSize(size_t* bytes, ferrule::cudasim::Symbol symbol);

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr);
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value);

#pragma GCC visibility pop

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, 0);
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags = 0) {
  return cudaEventCreateWithFlags(event, flags);
}

#define FERRULE_CUDASIM_LIST(...) __VA_ARGS__

#define FERRULE_ALLOCATOR(name, parameters, ...)                     \
  template <class T>                                                 \
  cudaError_t name(T** pointer, FERRULE_CUDASIM_LIST parameters) {   \
    return ferrule_allocate(__func__, (void**)pointer, __VA_ARGS__); \
  }
FERRULE_ALLOCATOR(cudaMalloc, (size_t bytes), bytes, cudaMemoryTypeDevice)
FERRULE_ALLOCATOR(cudaMallocAsync, (size_t bytes, cudaStream_t on), bytes, cudaMemoryTypeDevice,
                  &on)
FERRULE_ALLOCATOR(cudaMallocPitch, (size_t * pitch, size_t width, size_t height),
                  (*pitch = (width + 511) / 512 * 512) * height, cudaMemoryTypeDevice)
FERRULE_ALLOCATOR(cudaMallocManaged, (size_t bytes, unsigned = 1), bytes, cudaMemoryTypeManaged)
FERRULE_ALLOCATOR(cudaMallocHost, (size_t bytes, unsigned = 0), bytes, cudaMemoryTypeHost)
FERRULE_ALLOCATOR(cudaHostAlloc, (size_t bytes, unsigned), bytes, cudaMemoryTypeHost)
#undef FERRULE_ALLOCATOR

/// A copy or fill, and its `Async` form. The rest is its `Transfer`.
#define FERRULE_TRANSFER(name, parameters, ...)                                                    \
  inline cudaError_t name parameters {                                                             \
    return ferrule_transfer({__func__, nullptr, __VA_ARGS__});                                     \
  }                                                                                                \
  inline cudaError_t name##Async(FERRULE_CUDASIM_LIST parameters, cudaStream_t stream = nullptr) { \
    return ferrule_transfer({__func__, &stream, __VA_ARGS__});                                     \
  }
FERRULE_TRANSFER(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), {to},
                 {from}, bytes, 1, kind)
FERRULE_TRANSFER(cudaMemcpy2D,
                 (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                  size_t height, cudaMemcpyKind kind),
                 {to, to_pitch}, {from, from_pitch}, width, height, kind)
FERRULE_TRANSFER(cudaMemset, (void* to, int value, size_t bytes), {to}, {}, bytes, 1,
                 cudaMemcpyDeviceToDevice, &value)
FERRULE_TRANSFER(cudaMemset2D, (void* to, size_t pitch, int value, size_t width, size_t height),
                 {to, pitch}, {}, width, height, cudaMemcpyDeviceToDevice, &value)
FERRULE_TRANSFER(cudaMemcpyToSymbol,
                 (ferrule::cudasim::Symbol to, const void* from, size_t bytes, size_t offset = 0,
                  cudaMemcpyKind kind = cudaMemcpyHostToDevice),
                 {to.address, 0, &offset}, {from}, bytes, 1, kind)
FERRULE_TRANSFER(cudaMemcpyFromSymbol,
                 (void* to, ferrule::cudasim::Symbol from, size_t bytes, size_t offset = 0,
                  cudaMemcpyKind kind = cudaMemcpyDeviceToHost),
                 {to}, {from.address, 0, &offset}, bytes, 1, kind)
#undef FERRULE_TRANSFER

/// Nothing is ever captured here.
inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  std::swap(current, *mode);
  return cudaSuccess;
}

/// No kernel is short of registers here.
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel /*kernel*/) {
  return cudaDeviceGetAttribute(&attributes->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock, 0);
}
