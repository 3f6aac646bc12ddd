// The device's queries: CUDA's, and those of `ferrule.check`.

#include "cudasim/device.h"

#include <pthread.h>

#include <memory>

#include "cudasim/findings.h"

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

namespace {

#define FERRULE_TEXT(name, value, text) \
  case name:                            \
    return described ? (text) : #name;

const char* text_of(cudaError_t error, bool described) {
  switch (error) { FERRULE_CUDASIM_ERRORS(FERRULE_TEXT) }
  return "unrecognized error code";
}

template <class T>
cudaError_t answer(T* out, T value, int ordinal = 0) {
  return api([&] {
    require(ordinal == 0, cudaErrorInvalidDevice);
    require(out != nullptr);
    *out = value;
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

const char* cudaGetErrorName(cudaError_t error) { return text_of(error, false); }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error, true); }

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }

cudaError_t cudaSetDevice(int device) {
  return api([&] { require(device == 0, cudaErrorInvalidDevice); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
#define FERRULE_VALUE(name, field, value) (value),
  static constexpr int kValues[] = {FERRULE_CUDASIM_ATTRIBUTES(FERRULE_VALUE)};
  const bool is_known = static_cast<std::size_t>(which) < std::size(kValues);
  return answer(is_known ? value : nullptr, is_known ? kValues[which] : 0, device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return answer(properties, kDevice, device);
}

FERRULE_EXPORT void ferrule_cudasim_observe() { observing = true; }

/// The next field, which lasts until this thread asks again. After the last comes null.
FERRULE_EXPORT const char* ferrule_cudasim_take_field() {
  thread_local std::string taken;
  const Lock lock(device().mutex);
  reported.clear();
  if (fields.empty()) return nullptr;
  taken = fields.front();
  fields.pop_front();
  return taken.c_str();
}
