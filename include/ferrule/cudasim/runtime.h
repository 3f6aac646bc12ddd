// The part of CUDA's runtime API that the simulator has.
//
// The functions have C++ linkage, so they never meet those of a real runtime in the same process.

#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "ferrule/cudasim/vectors.h"

#define FERRULE_CUDASIM_ERRORS(X)                                                              \
  X(cudaSuccess, 0, "no error")                                                                \
  X(cudaErrorInvalidValue, 1, "invalid argument")                                              \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                             \
  X(cudaErrorInitializationError, 3, "initialization error")                                   \
  X(cudaErrorCudartUnloading, 4, "driver shutting down")                                       \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")                        \
  X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                                  \
  X(cudaErrorInvalidSymbol, 13, "invalid device symbol")                                       \
  X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")                               \
  X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                  \
  X(cudaErrorMissingConfiguration, 52, "__global__ function call is not configured")           \
  X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                             \
  X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")                              \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                                     \
  X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                            \
  X(cudaErrorNotReady, 600, "device not ready")                                                \
  X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")                  \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")             \
  X(cudaErrorAssert, 710, "device-side assert triggered")                                      \
  X(cudaErrorHostMemoryAlreadyRegistered, 712, "the memory range is already mapped")           \
  X(cudaErrorHostMemoryNotRegistered, 713, "the pointer is not in a registered memory region") \
  X(cudaErrorMisalignedAddress, 716, "misaligned address")                                     \
  X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                                 \
  X(cudaErrorNotPermitted, 800, "operation not permitted")                                     \
  X(cudaErrorNotSupported, 801, "operation not supported")                                     \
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
inline constexpr unsigned cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1,
                          cudaHostRegisterMapped = 2;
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
  std::size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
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
    std::size_t pitch;
    /// If `data` must be a device variable: how far into it the side starts.
    const std::size_t* offset;
  };
  const char* function;
  Side to, from;
  std::size_t width, height;
  cudaMemcpyKind kind;
  /// Null for the functions that take no stream.
  const cudaStream_t* stream;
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
cudaError_t cudaRuntimeGetVersion(int* version);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags);
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id);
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

cudaError_t cudaMalloc(void** pointer, std::size_t bytes);
cudaError_t cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width,
                            std::size_t height);
cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t stream);
cudaError_t cudaMallocManaged(void** pointer, std::size_t bytes, unsigned flags = 1);
cudaError_t cudaMallocHost(void** pointer, std::size_t bytes, unsigned flags = 0);
cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned flags);
cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags);
cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* pointer);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream);
cudaError_t cudaFreeHost(void* pointer);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer);

cudaError_t cudaGetSymbolAddress(void** pointer, ferrule::cudasim::Symbol symbol);
cudaError_t cudaGetSymbolSize(std::size_t* bytes, ferrule::cudasim::Symbol symbol);

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes = 0, cudaStream_t stream = nullptr);
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value);

#pragma GCC visibility pop

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, 0);
}
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags,
                                                int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}
inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags = 0) {
  return cudaEventCreateWithFlags(event, flags);
}

inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return ferrule_transfer({__func__, {to}, {from}, bytes, 1, kind});
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes,
                                   cudaMemcpyKind kind, cudaStream_t stream = nullptr) {
  return ferrule_transfer({__func__, {to}, {from}, bytes, 1, kind, &stream});
}
inline cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from,
                                std::size_t from_pitch, std::size_t width, std::size_t height,
                                cudaMemcpyKind kind) {
  return ferrule_transfer({__func__, {to, to_pitch}, {from, from_pitch}, width, height, kind});
}
inline cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                                     std::size_t from_pitch, std::size_t width, std::size_t height,
                                     cudaMemcpyKind kind, cudaStream_t stream = nullptr) {
  return ferrule_transfer(
      {__func__, {to, to_pitch}, {from, from_pitch}, width, height, kind, &stream});
}
inline cudaError_t cudaMemset(void* to, int value, std::size_t bytes) {
  return ferrule_transfer(
      {__func__, {to}, {}, bytes, 1, cudaMemcpyDeviceToDevice, nullptr, &value});
}
inline cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes,
                                   cudaStream_t stream = nullptr) {
  return ferrule_transfer(
      {__func__, {to}, {}, bytes, 1, cudaMemcpyDeviceToDevice, &stream, &value});
}
inline cudaError_t cudaMemset2D(void* to, std::size_t pitch, int value, std::size_t width,
                                std::size_t height) {
  return ferrule_transfer(
      {__func__, {to, pitch}, {}, width, height, cudaMemcpyDeviceToDevice, nullptr, &value});
}
inline cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width,
                                     std::size_t height, cudaStream_t stream = nullptr) {
  return ferrule_transfer(
      {__func__, {to, pitch}, {}, width, height, cudaMemcpyDeviceToDevice, &stream, &value});
}
inline cudaError_t cudaMemcpyToSymbol(ferrule::cudasim::Symbol symbol, const void* from,
                                      std::size_t bytes, std::size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return ferrule_transfer({__func__, {symbol.address, 0, &offset}, {from}, bytes, 1, kind});
}
inline cudaError_t cudaMemcpyToSymbolAsync(ferrule::cudasim::Symbol symbol, const void* from,
                                           std::size_t bytes, std::size_t offset = 0,
                                           cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                           cudaStream_t stream = nullptr) {
  return ferrule_transfer(
      {__func__, {symbol.address, 0, &offset}, {from}, bytes, 1, kind, &stream});
}
inline cudaError_t cudaMemcpyFromSymbol(void* to, ferrule::cudasim::Symbol symbol,
                                        std::size_t bytes, std::size_t offset = 0,
                                        cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return ferrule_transfer({__func__, {to}, {symbol.address, 0, &offset}, bytes, 1, kind});
}
inline cudaError_t cudaMemcpyFromSymbolAsync(void* to, ferrule::cudasim::Symbol symbol,
                                             std::size_t bytes, std::size_t offset = 0,
                                             cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                             cudaStream_t stream = nullptr) {
  return ferrule_transfer({__func__, {to}, {symbol.address, 0, &offset}, bytes, 1, kind, &stream});
}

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

// CUDA's C++ overloads, which take a pointer of any type.

#define FERRULE_ANY_POINTER(name)                                                  \
  template <class T, class... Rest>                                                \
  cudaError_t name(T** pointer, Rest... rest) requires(!std::is_same_v<T, void>) { \
    return name(static_cast<void**>(static_cast<void*>(pointer)), rest...);        \
  }
FERRULE_ANY_POINTER(cudaMalloc)
FERRULE_ANY_POINTER(cudaMallocPitch)
FERRULE_ANY_POINTER(cudaMallocManaged)
FERRULE_ANY_POINTER(cudaMallocHost)
FERRULE_ANY_POINTER(cudaHostAlloc)
FERRULE_ANY_POINTER(cudaHostGetDevicePointer)
#undef FERRULE_ANY_POINTER

template <class T>
cudaError_t cudaMallocAsync(T** pointer, std::size_t bytes, cudaStream_t stream) {
  return cudaMallocAsync(static_cast<void**>(static_cast<void*>(pointer)), bytes, stream);
}
