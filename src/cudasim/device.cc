// CUDA's error and device queries.

#include "cudasim/device.h"

#include <pthread.h>

#include <memory>
#include <utility>

namespace ferrule::cudasim {

Device& device() {
  static auto* const only = [] {
    // The checker forks. Its child has no thread to finish another's call or release its locks.
    pthread_atfork([] { device().mutex.lock(); }, [] { device().mutex.unlock(); },
                   [] { std::construct_at(&device()); });
    return new Device;
  }();
  return *only;
}

cudaError_t drop(cudaError_t error, const std::string& why) {
  if (self.call && self.call->dropped.empty()) {
    self.call->dropped = why + " (" + cudaGetErrorName(error) + "), and nothing checked the error";
  }
  return error;
}

int attribute(cudaDeviceAttr which) {
#define FERRULE_VALUE(name, value) (value),
  static constexpr int kValues[] = {FERRULE_CUDASIM_ATTRIBUTES(FERRULE_VALUE)};
#undef FERRULE_VALUE
  return static_cast<std::size_t>(which) < std::size(kValues) ? kValues[which] : -1;
}

namespace {

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* description;
};

ErrorText text_of(cudaError_t error) {
#define FERRULE_TEXT(name, value, text) {name, #name, text},
  static constexpr ErrorText kTexts[] = {FERRULE_CUDASIM_ERRORS(FERRULE_TEXT)};
#undef FERRULE_TEXT
  for (const ErrorText& text : kTexts) {
    if (text.code == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

template <class T>
cudaError_t answer(T* out, T value, int ordinal = 0) {
  return api([&] {
    if (ordinal != 0) return cudaErrorInvalidDevice;
    if (!out) return cudaErrorInvalidValue;
    *out = value;
    return cudaSuccess;
  });
}

}  // namespace
}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t cudaPeekAtLastError() {
  const Lock lock(device().mutex);
  if (self.call) self.call->dropped.clear();
  return device().sticky ? device().sticky : self.last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  self.last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, 13000); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, 13000); }

cudaError_t cudaSetDevice(int device) {
  return api([&] { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const cudaError_t status = answer(free, kDeviceBytes);
  return status ? status : answer(total, kDeviceBytes);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return answer(attribute(which) < 0 ? nullptr : value, attribute(which), device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  cudaDeviceProp all{"Ferrule's CUDA simulator", kDeviceBytes};
  all.totalConstMem = attribute(cudaDevAttrTotalConstantMemory);
  all.sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  all.sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  all.sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  for (const auto& [field, which] : {
           std::pair{&all.major, cudaDevAttrComputeCapabilityMajor},
           {&all.minor, cudaDevAttrComputeCapabilityMinor},
           {&all.warpSize, cudaDevAttrWarpSize},
           {&all.multiProcessorCount, cudaDevAttrMultiProcessorCount},
           {&all.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
           {&all.maxThreadsDim[0], cudaDevAttrMaxBlockDimX},
           {&all.maxThreadsDim[1], cudaDevAttrMaxBlockDimY},
           {&all.maxThreadsDim[2], cudaDevAttrMaxBlockDimZ},
           {&all.maxGridSize[0], cudaDevAttrMaxGridDimX},
           {&all.maxGridSize[1], cudaDevAttrMaxGridDimY},
           {&all.maxGridSize[2], cudaDevAttrMaxGridDimZ},
           {&all.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor},
           {&all.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor},
           {&all.regsPerBlock, cudaDevAttrMaxRegistersPerBlock},
           {&all.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor},
           {&all.l2CacheSize, cudaDevAttrL2CacheSize},
           {&all.concurrentKernels, cudaDevAttrConcurrentKernels},
           {&all.unifiedAddressing, cudaDevAttrUnifiedAddressing},
           {&all.canMapHostMemory, cudaDevAttrCanMapHostMemory},
           {&all.managedMemory, cudaDevAttrManagedMemory},
       }) {
    *field = attribute(which);
  }
  return answer(properties, all, device);
}
