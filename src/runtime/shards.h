// Has all CPU devices of a program fail together, at its end.
//
// A device that stopped at its failure would leave the others waiting at the next collective, until
// XLA ended the process. python/ferrule/_jax/sharding/failures.py puts these handlers in.

#pragma once

#include "xla/ffi/api/c_api.h"

namespace ferrule::runtime {

/// A handler that runs `execute`. If that fails, it keeps the error for `end_run`, and gives NaN
/// for floats and zero for the rest. Null if there are too many.
XLA_FFI_Handler* deferring(XLA_FFI_Handler* execute);

/// Gives 1 as an `int32` if a call of this run has failed in this process, and else 0.
XLA_FFI_Error* run_status(XLA_FFI_CallFrame* frame);

/// Waits for the others of this process's `devices`, and raises the failure of any. With the
/// attribute `agreed`, its operand is the greatest `run_status` of all processes.
XLA_FFI_Error* end_run(XLA_FFI_CallFrame* frame);

}  // namespace ferrule::runtime
