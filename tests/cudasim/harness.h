// Defines XLA handlers on the C API alone, which compiles in a fraction of the time of `ffi.h`.

#ifndef TESTS_CUDASIM_HARNESS_H_
#define TESTS_CUDASIM_HARNESS_H_

#include <cuda_runtime.h>

#include <cstddef>

#include "xla/ffi/api/c_api.h"

struct Call {
  XLA_FFI_CallFrame* frame;
  cudaStream_t stream;
  /// The size of the first operand.
  int n;

  template <class T = float>
  T* in(int i = 0) const {
    return static_cast<T*>(static_cast<XLA_FFI_Buffer*>(frame->args.args[i])->data);
  }
  template <class T = float>
  T* out(int i = 0) const {
    return static_cast<T*>(static_cast<XLA_FFI_Buffer*>(frame->rets.rets[i])->data);
  }
  std::size_t bytes() const { return n * sizeof(float); }
  int blocks() const { return (n + 127) / 128; }

  template <class T = float>
  T* scratch(int count, std::size_t alignment = 16) const {
    XLA_FFI_DeviceMemory_Allocate_Args args{sizeof(args), nullptr, frame->ctx, count * sizeof(T),
                                            alignment};
    if (XLA_FFI_Error* error = frame->api->XLA_FFI_DeviceMemory_Allocate(&args)) {
      XLA_FFI_Error_Destroy_Args destroy{sizeof(destroy), nullptr, error};
      frame->api->XLA_FFI_Error_Destroy(&destroy);
    }
    return static_cast<T*>(args.data);
  }
};

inline XLA_FFI_Error* serve(XLA_FFI_CallFrame* frame, void (*body)(const Call&), unsigned traits) {
  if (frame->extension_start) {
    auto* metadata =
        reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
    metadata->api_version = {sizeof(XLA_FFI_Api_Version), nullptr, 0, XLA_FFI_API_MINOR};
    metadata->traits = traits;
    return nullptr;
  }
  XLA_FFI_Stream_Get_Args args{sizeof(args), nullptr, frame->ctx, nullptr};
  frame->api->XLA_FFI_Stream_Get(&args);
  const auto& first = *static_cast<XLA_FFI_Buffer*>(frame->args.args[0]);
  int n = 1;
  for (int axis = 0; axis < first.rank; ++axis) n *= static_cast<int>(first.dims[axis]);
  body({frame, static_cast<cudaStream_t>(args.stream), n});
  return nullptr;
}

/// The prefix keeps these targets apart from those of other tests.
#define HANDLER_WITH(name, traits)                                \
  static void name##Body(const Call& c);                          \
  extern "C" XLA_FFI_Error* Sim##name(XLA_FFI_CallFrame* frame) { \
    return serve(frame, name##Body, traits);                      \
  }                                                               \
  static void name##Body([[maybe_unused]] const Call& c)
#define HANDLER(name) HANDLER_WITH(name, 0)
#define CAPTURABLE_HANDLER(name) \
  HANDLER_WITH(name, XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE)

/// Launches `kernel` with a thread for each element, on XLA's stream.
#define MAP(kernel, ...) kernel<<<c.blocks(), 128, 0, c.stream>>>(__VA_ARGS__)

__device__ inline int flat() { return blockIdx.x * blockDim.x + threadIdx.x; }

static __global__ void Twice(const float* x, float* y, int n) {
  if (flat() < n) y[flat()] = 2 * x[flat()];
}

#endif  // TESTS_CUDASIM_HARNESS_H_
