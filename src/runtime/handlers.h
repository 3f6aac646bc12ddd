// The XLA handlers through which every op is called.

#pragma once

#include <string_view>

#include "xla/ffi/api/c_api.h"

namespace ferrule::runtime {

/// What JAX needs to register one target.
struct Target {
  XLA_FFI_Handler* instantiate;
  XLA_FFI_Handler* initialize;  // Null on the CPU.
  XLA_FFI_Handler* execute;
  XLA_FFI_TypeId* state_id;
  XLA_FFI_TypeInfo* state_info;
};

/// `platform` is "cpu", "cuda" or "cudasim", whose handlers are for the simulator to call.
/// If `recordable`, XLA may record calls into a CUDA graph, and replay that without the handler.
Target target_for(std::string_view platform, bool recordable);

}  // namespace ferrule::runtime
