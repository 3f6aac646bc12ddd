// What XLA does around a handler on a GPU: lends it buffers, a stream and scratch memory.

#pragma once

#include <span>

#include "cudasim/device.h"
#include "xla/ffi/api/c_api.h"

namespace ferrule::cudasim {

/// Waits for any other thread's call. The first `operands` buffers are the operands and the rest
/// the results, whose `data` may change. Close the call on the same thread, whatever happens.
void open_call(Call& call, std::span<XLA_FFI_Buffer> buffers, int operands) noexcept;

/// Device memory that lasts until the call closes, or null.
void* scratch(std::size_t bytes) noexcept;

/// Why the call must fail, if a kernel faulted or nobody collected the error of dropped work.
std::string close_call() noexcept;

}  // namespace ferrule::cudasim
