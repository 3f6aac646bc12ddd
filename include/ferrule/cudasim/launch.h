// Kernels and their launches: the targets of the source rewriter, and the API that takes kernels.
//
// A `__global__` function keeps its signature, and its body becomes a lambda that it hands to
// `run_kernel`. A launch is then a plain call, so C++ itself resolves overloads, and converts and
// evaluates each argument once.

#pragma once

#include <type_traits>

#include "ferrule/cudasim/abi.h"

inline constexpr const uint3& threadIdx = ferrule::cudasim::position.thread;
inline constexpr const uint3& blockIdx = ferrule::cudasim::position.block;
inline constexpr const dim3& blockDim = ferrule::cudasim::position.block_size;
inline constexpr const dim3& gridDim = ferrule::cudasim::position.grid_size;
inline constexpr int warpSize = 32;

namespace ferrule::cudasim {

/// As a default argument, the caller's site.
constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return {file, line};
}

constexpr unsigned launch_bounds(unsigned threads = 1024, unsigned = 0, unsigned = 0) {
  return threads > 0 ? threads : 1024;
}

template <class Body>
inline void run_thread(const void* parameters) {
  // Each thread may change its parameters. CUDA copies their bytes and runs no constructor.
  alignas(Body) unsigned char copy[sizeof(Body)];
  __builtin_memcpy(copy, parameters, sizeof(Body));
  (*__builtin_launder(reinterpret_cast<Body*>(copy)))();
}

#ifdef FERRULE_CUDASIM_OBSERVED
inline constexpr bool kInstrumented = true;
#else
inline constexpr bool kInstrumented = false;
#endif

template <class Body>
__attribute__((always_inline)) inline void run_kernel(const char* name, unsigned max_threads,
                                                      const Body& body) {
  static_assert(sizeof(Body) <= 32764, "a kernel's parameters take at most 32764 bytes");
  launch({name, run_thread<Body>, &body, sizeof(Body), max_threads, kInstrumented});
}

template <class T>
Region* declare_shared(const char* name) {
  static_assert(sizeof(T) <= (48 << 10), "a block has at most 48 KiB of static shared memory");
  return declare_shared(sizeof(T), name);
}

constexpr void returning() {
  if (!__builtin_is_constant_evaluated()) note_return();
}

/// Wraps the state that XLA's header releases, so that its type needs no registration.
template <class State>
State* adopt(State* state) {
  note_deleter([](void* erased) { delete static_cast<State*>(erased); });
  return state;
}

template <class... Parameters>
void unpack(const void* kernel, [[maybe_unused]] void** arguments) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    reinterpret_cast<void (*)(Parameters...)>(const_cast<void*>(kernel))(
        *static_cast<Parameters*>(arguments[I])...);
  }
  (std::index_sequence_for<Parameters...>());
}

/// Stands inside a cast to `void*`, and notes the signature if what is cast could be a kernel.
struct Erased {
  template <class... Parameters>
  explicit Erased(void (*kernel)(Parameters...)) : address(reinterpret_cast<void*>(kernel)) {
    if constexpr (((std::is_copy_constructible_v<Parameters> &&
                    std::is_object_v<Parameters>)&&...)) {
      declare_kernel(address, unpack<Parameters...>);
    }
  }
  explicit Erased(const auto& other) : address((void*)other) {}
  operator void*() const { return address; }

  void* address;
};

}  // namespace ferrule::cudasim

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  const void* address = ferrule::cudasim::Erased(kernel);
  return cudaLaunchKernel(address, grid, block, arguments, shared_bytes, stream);
}

struct cudaLaunchAttribute;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  ferrule::cudasim::Configuration launch({}, config->gridDim, config->blockDim,
                                         config->dynamicSmemBytes, config->stream);
  kernel(std::forward<Arguments>(arguments)...);
  return launch.status;
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute,
                                 int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}

/// A hint, which changes no result.
cudaError_t cudaFuncSetCacheConfig(auto /*kernel*/, cudaFuncCache /*choice*/) {
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, auto /*kernel*/, int threads,
                                                          std::size_t shared_bytes) {
  if (threads <= 0) return cudaErrorInvalidValue;
  const int by_threads = threads > 1024 ? 0 : 2048 / (threads < 64 ? 64 : threads);
  const int by_memory = static_cast<int>((164 << 10) / (shared_bytes + 1024));
  *blocks = by_threads < by_memory ? by_threads : by_memory;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, auto kernel,
                                               std::size_t shared_bytes = 0, int limit = 0) {
  *threads = limit > 0 && limit < 256 ? limit : 256;
  int processors = 0;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, *threads, shared_bytes);
  *blocks *= processors;
  return cudaSuccess;
}
